"""The kinds of decision. docs/architecture.md says how to add one."""

from importlib import import_module
from types import ModuleType
from typing import Any

from recovery.points.base import Point
from recovery.points.grounding import GroundingPoint
from recovery.points.planned import PlannedPoint
from recovery.points.recovery import RecoveryPoint
from recovery.protocol.messages import GROUNDING, RECOVERY

KINDS: dict[str, type[Point[Any]]] = {
    RECOVERY: RecoveryPoint,
    GROUNDING: GroundingPoint,
}
"""By the name of the point. Every other point is a planned one."""


def kind_of(point: str) -> type[Point[Any]]:
    """Gives the kind of a point, even one that has left the config."""
    return KINDS.get(point, PlannedPoint)


def every_kind() -> list[type[Point[Any]]]:
    """Gives each kind once."""
    return [*KINDS.values(), PlannedPoint]


def module_of(kind: type[Point[Any]], package: str) -> ModuleType:
    """Imports a kind's module in one of the packages that have one for every kind."""
    return import_module(f"{package}.{kind.kind}")
