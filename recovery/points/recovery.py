"""What to say about a non-understanding: the strategy with the highest upper bound."""

from random import Random
from typing import Any

from recovery.events import RECOVERY, Decided, Features, fingerprint
from recovery.history import History
from recovery.messages import Candidate, Decision
from recovery.model import Regressions
from recovery.points.point import Point
from recovery.prompts import every_wording
from recovery.scorer import Scorer, unknown
from recovery.selector import Pick, select
from recovery.setup import Setup

Scores = dict[str, Candidate]


class RecoveryPoint(Point[Scores, Decision]):
    def __init__(self, setup: Setup, model: Regressions | None) -> None:
        self.menu, self.fallback = setup.menus[RECOVERY], setup.config.fallback_prompt
        self._setup, self._policy = setup, setup.config.policy
        self._cap = self.menu.cap()
        self._scorer = Scorer(model) if model else None
        self._complete = model is not None and [*model.by_name] == setup.strategies
        fits = {name: fit for name, fit in model.by_name.items() if name in setup.strategies} if model else {}
        optimism = model.optimism if model else 0.0
        self._wording_bounds = {
            name: {text: w.mean + optimism * w.deviation for text, w in fit.wordings.items()}
            for name, fit in fits.items()
        }
        # A strategy whose every wording is new is as good as untried, whatever its model says.
        self._tried = {
            name
            for name, fit in fits.items()
            if not fit.wordings or every_wording(self.menu.actions[name].prompt) & fit.wordings.keys()
        }

    def enter(self, history: History, turn: int | None) -> int:
        return history.decide(turn, understood=False)

    def assess(self, features: Features) -> Scores:
        scores = self._scorer.score(features) if self._scorer else {}
        if self._complete:
            return scores
        return {name: scores.get(name) or unknown(name) for name in self._setup.strategies}

    def pick(self, decided: Decided, view: Scores, rng: Random) -> Pick:
        if self._held_out(decided.call_id):
            return Pick(self._setup.baseline.choose(decided.features, decided.allowed), 1.0, "holdout")
        bounds = {name: view[name].bound for name in decided.allowed if name in self._tried}
        return select(decided.allowed, bounds, self._policy.explore, rng)

    def choose_wording(self, action: str | None, options: list[str], rng: Random) -> str | None:
        return select(options, self._wording_bounds.get(action or "", {}), self._policy.explore, rng).action

    def settle(self, decided: Decided, view: Scores, history: History) -> None:
        history.play(decided.turn or 0, decided.action)
        decided.holdout = self._held_out(decided.call_id)
        if decided.action in self._tried:
            decided.estimate = round(view[decided.action].estimate, 4)

    def answer(self, decided: Decided, view: Scores, common: dict[str, Any]) -> Decision:
        candidates = [view[name] for name in decided.allowed if name in view]
        return Decision(strategy=decided.action, candidates=candidates, cap=self._cap, **common)

    def _held_out(self, call_id: str) -> bool:
        """By a hash of the id, so that every worker puts a whole call in the same group."""
        share = self._policy.holdout
        return share > 0 and int(fingerprint(call_id.encode())[:8], 16) < share * 16**8
