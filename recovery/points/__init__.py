"""The kinds of decision. They differ in how they value an action; rules, selection and the log are common."""

from typing import Any

from recovery.events import GROUNDING, RECOVERY
from recovery.model import Version
from recovery.points.grounding import GroundingPoint
from recovery.points.planned import PlannedPoint
from recovery.points.point import Point
from recovery.points.recovery import RecoveryPoint
from recovery.renames import renamed
from recovery.setup import Setup


class Policies:
    """Every point of one config under one model version. Immutable, so one assignment replaces them all."""

    def __init__(self, setup: Setup, version: Version | None) -> None:
        version = version and renamed(version, setup.renames)
        self.setup, self.version = setup, version
        self.number = version.number if version else None
        self.recovery = RecoveryPoint(setup, version.recovery if version else None)
        self.points: dict[str, Point[Any, Any]] = {RECOVERY: self.recovery}
        if grounding := setup.config.grounding:
            self.points[GROUNDING] = GroundingPoint(setup, grounding, version.grounding if version else None)
        for name in setup.config.points:
            self.points[name] = PlannedPoint(setup, name, version.plans.get(name) if version else None)
