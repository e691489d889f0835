"""What to do for the sake of an episode's reward: the action of highest planned value."""

from collections.abc import Collection, Sequence
from random import Random
from typing import Any, NamedTuple

import numpy as np

from recovery import config
from recovery.events import Decided, Features
from recovery.features import level
from recovery.history import History
from recovery.messages import Choice, Reason
from recovery.model import Axis, Plan
from recovery.points.point import Point
from recovery.selector import Pick, select
from recovery.setup import Setup
from recovery.terms import Array

MIN_VISITS = 5.0  # of an action in a state, for its value to be trusted
WIDTH = 0.7  # of a radial basis function, in distances between centres


class Outlook(NamedTuple):
    """Each action's value in one state, and the visits behind it."""

    values: dict[str, float]
    visits: dict[str, float]


def radial(axes: Sequence[Axis], values: Array) -> Array:
    """Normalised Gaussian bumps on a grid: (rows, axes) to (rows, centres). With no axes, a column of ones."""
    grid = np.ones((len(values), 1))
    for axis, column in zip(axes, values.T, strict=True):
        place = (column.clip(axis.low, axis.high) - axis.low) * ((axis.centres - 1) / (axis.high - axis.low))
        bumps = np.exp((place[:, None] - np.arange(axis.centres)) ** 2 * (-0.5 / WIDTH**2))
        grid = (grid[:, :, None] * bumps[:, None, :]).reshape(len(values), -1)
    grid /= grid.sum(1, keepdims=True)
    return grid


def contenders(point: config.Point, allowed: Sequence[str], trusted: Collection[str]) -> list[str]:
    """Another action may beat the default only where both have been tried often enough to compare."""
    default = point.default if point.default and point.default in allowed else allowed[0]
    return [action for action in allowed if action in trusted] if default in trusted else [default]


class PlanScorer:
    def __init__(self, plan: Plan, actions: list[str]) -> None:
        self._plan = plan
        self._zeros = [0.0] * int(np.prod([axis.centres for axis in plan.axes]))
        self._cells = {
            tuple(cell.levels): np.array(
                [[table.get(a, self._zeros) for a in actions] for table in (cell.weights, cell.visits)]
            )
            for cell in plan.cells
        }
        self._unseen = np.zeros((2, len(actions), len(self._zeros)))

    def score(self, features: Features) -> Array:
        """Each action's value and the visits behind it: (2, actions)."""
        key = tuple(level(features[name]) if name in features else None for name in self._plan.discrete)
        cell = self._cells.get(key, self._unseen)
        if not (axes := self._plan.axes):
            return cell[..., 0]
        given = [features.get(axis.feature) for axis in axes]
        point = [v if isinstance(v, int | float) else axis.if_missing for v, axis in zip(given, axes, strict=True)]
        return np.asarray(cell.dot(radial(axes, np.array([point], float))[0]))


class PlannedPoint(Point[Outlook | None, Choice]):
    def __init__(self, setup: Setup, name: str, plan: Plan | None) -> None:
        point = self._point = setup.config.points[name]
        self.menu = setup.menus[name]
        self._explore = setup.config.policy.explore if point.explore is None else point.explore
        current = plan and {*plan.discrete, *(axis.feature for axis in plan.axes)} == {*point.state}
        self.plan = plan if current else None
        self._scorer = PlanScorer(self.plan, point.actions) if self.plan else None

    def enter(self, history: History, turn: int | None) -> int:
        return history.last_turn + 1 if turn is None else turn

    def assess(self, features: Features) -> Outlook | None:
        """None before there is a plan."""
        if not self._scorer:
            return None
        values, visits = self._scorer.score(features).tolist()
        return Outlook(*(dict(zip(self._point.actions, row, strict=True)) for row in (values, visits)))

    def pick(self, decided: Decided, view: Outlook | None, rng: Random) -> Pick:
        if view is None:
            return select(decided.allowed, {}, 1.0, rng, weights=self._point.start)
        best, reason = self.best(view, decided.allowed)
        preference = {action: float(action == best) for action in decided.allowed}
        return select(decided.allowed, preference, self._explore, rng, reason, self._point.start)

    def best(self, view: Outlook, allowed: Sequence[str]) -> tuple[str, Reason]:
        """A default that the config names yields only to a lead of one standard error."""
        values, visits = view
        rivals = contenders(self._point, allowed, [action for action in allowed if visits[action] >= MIN_VISITS])
        best, default = max(rivals, key=values.__getitem__), self._point.default
        if self.plan and default and default in rivals and best != default:
            error = self.plan.noise * (1 / visits[best] + 1 / visits[default]) ** 0.5
            if values[best] - values[default] < error:
                return default, "default"
        return best, "value" if len(rivals) > 1 or len(allowed) == 1 else "default"

    def answer(self, decided: Decided, view: Outlook | None, common: dict[str, Any]) -> Choice:
        values = {a: view.values[a] for a in decided.allowed if view.visits.get(a, 0) >= MIN_VISITS} if view else {}
        return Choice(action=decided.action, values=values, **common)

    def wording(self, action: str | None, language: str | None, rng: Random) -> str | None:
        return None
