"""Which state an understood turn was really in, as the next turn or a person told."""

from collections.abc import Sequence

from nightly.labelling import replies
from nightly.labelling.call import Call
from nightly.labelling.labels import IMPORTED, IMPROVISED, UNCONFIRMED, Label, Source, reviewed
from nightly.labelling.outages import Outages
from nightly.labelling.rules import Labelled, Rules
from recovery.config.compiled import Config
from recovery.events import Corrected, Decided


class GroundingRules(Rules):
    """A label's `y` is the index of the state."""

    def __init__(self, config: Config, outages: Outages) -> None:
        super().__init__(config, outages)
        actions = config.grounding.actions if config.grounding else {}
        self._states = config.grounding.states if config.grounding else []
        self._revealing = {name for name, action in actions.items() if action.reveals}

    def settings(self) -> object:
        return self._states, sorted(self._revealing)

    def labels(self, decisions: Sequence[Decided], call: Call) -> Labelled:
        for decided in decisions:
            yield decided, self._label(decided, call)

    def _label(self, decided: Decided, call: Call) -> Label:
        """An accepted turn is heard of again only if it was wrong, so its denial is no label."""
        if decided.batch:
            return (
                IMPORTED[None]
                if decided.outcome is None
                else _state(not decided.outcome, "imported", "imported")
            )
        following = (decided.turn or 0) + 1
        reply = call.reports.get(following)
        if reply and reply.previous_state in self._states:
            return _state(self._states.index(reply.previous_state), "the bot reported the state")
        if call.improvised(decided.turn):
            return IMPROVISED
        if (
            decided.action not in self._revealing
            or following in call.missed
            or following not in call.understood
        ):
            return UNCONFIRMED
        if (evidence := replies.next_turn(decided, call, self._outages)).label == "unknown":
            return evidence
        if not (reply and reply.denies_previous):
            return _state(0, "the user confirmed it")
        return _state(1, "the user denied it") if len(self._states) == 2 else UNCONFIRMED

    def reviewed(self, decided: Decided, correction: Corrected) -> Label:
        if correction.state in self._states:
            return _state(self._states.index(correction.state), "labelled by a person", "reviewed")
        wrong = 1.0 if len(self._states) == 2 else None
        return reviewed(correction, {"success": 0.0, "failure": wrong}.get(correction.label))


def _state(index: int, why: str, source: Source = "automatic") -> Label:
    return Label("failure" if index else "success", why, float(index), source)


RULES = GroundingRules
