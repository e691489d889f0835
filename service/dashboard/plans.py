"""A planned point's policy: a table of its discrete states, and a map of its continuous ones."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nightly.findings import Findings
from recovery.engine import Engine
from recovery.errors import NotFound
from recovery.events import Features
from recovery.model import Axis, Cell
from recovery.points.planned import PlannedPoint
from service.dashboard import charts
from service.dashboard.models import Context

ROWS, MAPS = 300, 2  # most visited states that are listed, and that are mapped
GRID = 28


class Advice(NamedTuple):
    best: str
    thin: bool
    """Too little data to leave the default."""
    values: dict[str, float]
    visits: dict[str, float]


def point(engine: Engine, findings: Findings | None, name: str) -> Context:
    policies = engine.policies
    planned = policies.points.get(name)
    if not isinstance(planned, PlannedPoint):
        raise NotFound(f"There is no planned point `{name}` in the config.")
    config = policies.setup.config.points[name]
    plan = planned.plan
    chosen = findings.actions.get(name, {}) if findings else {}
    context: Context = {"name": name, "point": config, "plan": plan, "rows": [], "maps": [], "chosen": chosen}
    if not plan:
        return context

    def advice(features: Features) -> Advice:
        outlook = planned.assess(features)
        assert outlook
        # Levels are stored as text, so the rules cannot be asked; what was never tried here stands in for them.
        allowed = [action for action in config.actions if outlook.visits[action] > 1e-3 or action not in config.when]
        best, reason = planned.best(outlook, allowed or config.actions)
        return Advice(best, reason == "default", *outlook)

    cells = sorted(plan.cells, key=_visits, reverse=True)[: MAPS if plan.axes else ROWS]
    for cell in sorted(cells, key=lambda cell: [level or "" for level in cell.levels]):
        state: Features = {
            name: level for name, level in zip(plan.discrete, cell.levels, strict=True) if level is not None
        }
        if plan.axes:
            grids = [_grid(axis) for axis in plan.axes[:2]] + [("", [0.0])]
            (x_name, xs), (y_name, ys) = grids[:2]
            found = [[advice({**state, x_name: x, y_name: y}) for x in xs] for y in ys]
            best = [[config.actions.index(a.best) for a in row] for row in found]
            figure = charts.policy_map(grids[:2], best, [[*map(_note, row)] for row in found], config.actions)
            context["maps"].append((state, figure, {action: sum(counts) for action, counts in cell.visits.items()}))
        else:
            context["rows"].append((cell.levels, advice(state)))
    return context


def _visits(cell: Cell) -> float:
    return sum(map(sum, cell.visits.values()))


def _grid(axis: Axis) -> tuple[str, Sequence[float]]:
    return axis.feature, np.linspace(axis.low, axis.high, GRID).tolist()


def _note(advice: Advice) -> str:
    lines = [f"{action}: {value:.3g} ({advice.visits[action]:,.0f} visits)" for action, value in advice.values.items()]
    return "\n".join([advice.best + (" (default: thin data)" if advice.thin else ""), *lines])
