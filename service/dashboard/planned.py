"""A planned point's policy: a table of its discrete states, and a map of its continuous ones."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from flask import (
    Blueprint,
)

from nightly.analysis.findings import Findings
from recovery.config.compiled import Config
from recovery.engine import Engine
from recovery.errors import NotFound
from recovery.events import Features
from recovery.models.format import Axis, Cell, Plan
from recovery.points.planned import PlannedPoint
from service.dashboard import charts
from service.dashboard.charts import Figure
from service.dashboard.pages import Context, SummaryPage, times_chosen, values_in_hindsight
from service.http.service import current_service

ROWS = 300  # most visited states that are listed
MAPS = 2  # most visited states that are mapped
GRID = 28  # points along each side of a map
TRIED = 1e-3  # visits, above which an action was allowed near a state

blueprint = Blueprint("planned", __name__)
explain_decision = values_in_hindsight


class Advice(NamedTuple):
    """What the plan does in one state, and why."""

    best: str
    thin: bool
    """Too little data to leave the default."""
    values: dict[str, float]
    visits: dict[str, float]


@blueprint.get("/points/<name>")
def page(name: str) -> str:
    """Shows one planned point."""
    engine = current_service().engine
    if not isinstance(engine.policies.points.get(name), PlannedPoint):
        raise NotFound(f"There is no planned point `{name}` in the config.")
    [summary] = summaries(engine.config, name)
    return summary.render()


def summaries(config: Config, point: str) -> list[SummaryPage]:
    """Gives the point's one summary."""
    context = partial(_context, point)
    endpoint = "dashboard.planned.page"
    return [SummaryPage(point, "Planned points", endpoint, {"name": point}, "point.html", context)]


def _context(name: str, engine: Engine, findings: Findings | None) -> Context:
    point = engine.policies.points[name]
    assert isinstance(point, PlannedPoint)
    plan = point.plan
    rows = []
    maps = []
    for cell, state in _most_visited(plan) if plan else ():
        if plan and plan.axes:
            visits = {action: sum(counts) for action, counts in cell.visits.items()}
            maps.append((state, _map(point, plan, state), visits))
        else:
            rows.append((cell.levels, _advice(point, state)))
    return {
        "name": name,
        "point": engine.config.points[name],
        "plan": plan,
        "rows": rows,
        "maps": maps,
        "chosen": times_chosen(findings, name),
    }


def _most_visited(plan: Plan) -> Iterator[tuple[Cell, Features]]:
    cells = sorted(plan.cells, key=_visits, reverse=True)[: MAPS if plan.axes else ROWS]
    for cell in sorted(cells, key=lambda cell: [level or "" for level in cell.levels]):
        levels = zip(plan.discrete, cell.levels, strict=True)
        yield cell, {name: level for name, level in levels if level is not None}


def _advice(point: PlannedPoint, features: Features) -> Advice:
    """Rules cannot test levels stored as text, so what was never tried counts as blocked."""
    outlook = point.assess(features)
    assert outlook
    actions = point.menu.actions
    allowed = [
        name for name in actions if outlook.visits[name] > TRIED or actions[name].when is None
    ]
    best, reason = point.best(outlook, allowed or [*actions])
    return Advice(best, reason == "default", *outlook)


def _map(point: PlannedPoint, plan: Plan, state: Features) -> Figure:
    grids = [*map(_grid, plan.axes), ("", [0.0])][:2]
    (x_name, xs), (y_name, ys) = grids
    actions = [*point.menu.actions]
    found = [[_advice(point, {**state, x_name: x, y_name: y}) for x in xs] for y in ys]
    best = [[actions.index(advice.best) for advice in row] for row in found]
    return charts.policy_map(grids, best, [[*map(_note, row)] for row in found], actions)


def _visits(cell: Cell) -> float:
    return sum(map(sum, cell.visits.values()))


def _grid(axis: Axis) -> tuple[str, Sequence[float]]:
    return axis.feature, np.linspace(axis.low, axis.high, GRID).tolist()


def _note(advice: Advice) -> str:
    lines = [
        f"{action}: {value:.3g} ({advice.visits[action]:,.0f} visits)"
        for action, value in advice.values.items()
    ]
    return "\n".join([advice.best + (" (default: thin data)" if advice.thin else ""), *lines])
