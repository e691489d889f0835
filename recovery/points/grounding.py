"""What to do about an understood turn: the action of highest expected utility, Σ P(state)·U(action, state)."""

from random import Random
from typing import Any, NamedTuple

from recovery import config
from recovery.events import GROUNDING, Decided, Features
from recovery.history import History
from recovery.messages import Grounding
from recovery.model import GroundingModel
from recovery.points.point import Point
from recovery.scorer import Scorer
from recovery.selector import Pick, select
from recovery.setup import Setup

Utilities = dict[str, dict[str, float]]


class Belief(NamedTuple):
    states: dict[str, float]
    values: dict[str, float]


def utilities(grounding: config.Grounding, model: GroundingModel | None) -> Utilities:
    learned = (model.utilities if model and grounding.learn_utilities else None) or {}
    return {
        name: {state: learned.get(name, {}).get(state, utility) for state, utility in action.utility.items()}
        for name, action in grounding.actions.items()
    }


class GroundingPoint(Point[Belief, Grounding]):
    def __init__(self, setup: Setup, grounding: config.Grounding, model: GroundingModel | None) -> None:
        self.menu = setup.menus[GROUNDING]
        self._states, self._actions = grounding.states, grounding.actions
        self._utilities = utilities(grounding, model)
        self._explore = setup.config.policy.explore if grounding.explore is None else grounding.explore
        fits = model.states if model else None
        self._scorer = Scorer(fits) if fits and [*fits.by_name] == modelled(self._states) else None
        # To learn the states it is enough to ask; to learn utilities, every action must be tried.
        asks = any(action.reveals for action in self._actions.values()) and not grounding.learn_utilities
        self._weights = {name: float(action.reveals or not asks) for name, action in self._actions.items()}

    def enter(self, history: History, turn: int | None) -> int:
        return history.decide(turn, understood=True)

    def assess(self, features: Features) -> Belief:
        states = dict(zip(self._states, self._chances(features), strict=True))
        return Belief(states, {a: sum([states[s] * u for s, u in row.items()]) for a, row in self._utilities.items()})

    def pick(self, decided: Decided, view: Belief, rng: Random) -> Pick:
        explore = self._explore if any(self._weights[action] for action in decided.allowed) else 0.0
        return select(decided.allowed, view.values, explore, rng, "value", self._weights if explore else None)

    def settle(self, decided: Decided, view: Belief, history: History) -> None:
        decided.estimate = round(view.states[self._states[0]], 4) if self._scorer else None
        if self.rejects(decided.action) and decided.turn == history.last_turn:
            history.awaiting = True

    def answer(self, decided: Decided, view: Belief, common: dict[str, Any]) -> Grounding:
        values = {action: view.values[action] for action in decided.allowed if action in view.values}
        probability = view.states[self._states[0]]
        return Grounding(action=decided.action, probability=probability, states=view.states, values=values, **common)

    def rejects(self, action: str | None) -> bool:
        return action in self._actions and self._actions[action].rejects

    def _chances(self, features: Features) -> list[float]:
        """Without a model, the first state has the bot's own `confidence`, and the others share the rest."""
        count = len(self._states)
        if self._scorer:
            chances = [score.estimate for score in self._scorer.score(features).values()]
        else:
            given = features.get("confidence")
            chances = [float(given) if isinstance(given, int | float) and 0 <= given <= 1 else 1 / count]
        if len(chances) == 1:
            return chances + [(1 - chances[0]) / (count - 1)] * (count - 1)
        total = sum(chances)
        return [chance / total for chance in chances]


def modelled(states: list[str]) -> list[str]:
    """Each state has a regression against the rest, but of two states one is enough."""
    return states if len(states) > 2 else states[:1]
