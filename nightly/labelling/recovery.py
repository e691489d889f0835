"""Whether a recovery worked: by the turn after it or, if so configured, by its call's outcome."""

from collections.abc import Sequence
from operator import attrgetter

from nightly.labelling.call import Call
from nightly.labelling.labels import (
    DENIED,
    HUNG_UP,
    IMPORTED,
    IMPROVISED,
    MISSED,
    NO_OUTCOME,
    NO_TURN,
    OUTAGE,
    PENDING,
    REPLACED,
    UNDERSTOOD,
    UNENDED,
    UNNUMBERED,
    WENT_ON,
    Label,
    reviewed,
)
from nightly.labelling.rules import Labelled, Rules
from recovery.events import Decided, Record


class RecoveryRules(Rules):
    """Follows the table in docs/labels.md."""

    def labels(self, decisions: Sequence[Decided], call: Call) -> Labelled:
        blind = _why_blind(call) if call.missed and not call.understood else None
        for decided in decisions:
            yield decided, self._label(decided, call, blind)

    def _label(self, decided: Decided, call: Call, blind: Label | None) -> Label:
        by_call = self._config.policy.success == "call"
        correction = call.corrections.get(decided.id)
        if decided.action is None or decided.final:
            return NO_TURN
        if correction and not (by_call and correction.label in ("success", "failure")):
            return reviewed(correction, {"success": 1.0, "failure": 0.0}.get(correction.label))
        if decided.batch:
            return NO_OUTCOME if by_call else IMPORTED[decided.outcome]
        if call.missed[decided.turn] is not decided:
            return REPLACED
        if call.improvised(decided.turn):
            return IMPROVISED
        if by_call:
            return _of_outcome(call)
        return blind or self._next_turn(decided, call)

    def _next_turn(self, decided: Decided, call: Call) -> Label:
        following = (decided.turn or 0) + 1
        if heard := call.missed.get(following) or call.understood.get(following):
            if (decided.counted or heard.counted) and self._outage_between(decided, heard):
                return OUTAGE
            return (
                MISSED
                if following in call.missed
                else self._understood(UNDERSTOOD, following, call)
            )
        later = [
            u
            for turns in (call.missed, call.understood)
            for n, u in turns.items()
            if (n or 0) > following
        ]
        end = call.end
        evidence: list[Record] = (
            [*later, end] if end and (end.turns or 0) >= following else [*later]
        )
        if not evidence:
            return HUNG_UP if end and end.hung_up else PENDING
        if self._outage_between(decided, min(evidence, key=attrgetter("time"))):
            return OUTAGE
        return self._understood(WENT_ON, following, call)

    def _understood(self, label: Label, turn: int, call: Call) -> Label:
        if self._config.policy.success == "correct":
            after = call.reports.get(turn + 1)
            return DENIED if after and after.denies_previous else label
        report = call.reports.get(turn)
        if self._config.policy.success == "confidence" and report and report.confidence is not None:
            return Label("success", label.why, report.confidence)
        return label

    def _outage_between(self, decided: Decided, evidence: Record) -> bool:
        return any(
            outage.since <= evidence.time and decided.time <= outage.time
            for outage in self._outages
        )


def _why_blind(call: Call) -> Label | None:
    """Says why a call with no understood turn on record may be hiding successes, if it may."""
    end = call.end
    last = max(turn or 0 for turn in call.missed)
    if end and end.turns is not None:
        numbered = not any(utterance.counted for utterance in call.missed.values())
        return None if numbered or end.turns <= last else UNNUMBERED
    skips_turns = last > len(call.missed)
    if call.reports and not skips_turns:  # The bot reports every turn, and they all failed.
        return None
    if end and not end.success and (end.hung_up or not skips_turns):
        # It ended at its last non-understanding.
        return None
    return UNENDED


def _of_outcome(call: Call) -> Label:
    if call.success is None:
        return NO_OUTCOME
    return Label(
        "success" if call.success else "failure", "the call's outcome", float(call.success)
    )


RULES = RecoveryRules
