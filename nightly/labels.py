"""What became of each decision, from the events of its call. docs/labels.md has the table.

Labels are never stored: they follow from the log, whatever the order in which it was written.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import attrgetter
from typing import Literal

from msgspec import Struct

from nightly import stretches
from recovery.config import Config
from recovery.events import (
    GROUNDING,
    RECOVERY,
    Corrected,
    Decided,
    Ended,
    Event,
    Outage,
    Record,
    Rewarded,
    Turn,
    Utterance,
)
from recovery.messages import Verdict

Source = Literal["automatic", "reviewed", "imported"]


class Label(Struct, frozen=True, gc=False):
    label: Verdict | Literal["unknown", "none", "set_aside"]
    why: str
    y: float | None = None
    """What is trained on: success from 0 to 1, the index of a grounding state, or a planned step's reward."""
    source: Source = "automatic"
    ends_episode: bool = False
    stretch: int | None = None
    """The number of the stretch with which it was set aside."""


UNDERSTOOD = Label("success", "the next turn was understood", 1.0)
WENT_ON = Label("success", "the call went on without a non-understanding", 1.0)
MISSED = Label("failure", "the next turn was not understood", 0.0)
HUNG_UP = Label("failure", "the caller hung up", 0.0)
DENIED = Label("failure", "the next turn was misunderstood", 0.0)
PENDING = Label("unknown", "nothing was reported after it")
UNENDED = Label("unknown", "the call reports only failures, and no end with `turns`")
UNNUMBERED = Label("unknown", "the call reports neither understood turns nor `turn` numbers")
OUTAGE = Label("unknown", "a turn may have been lost in an outage")
UNCONFIRMED = Label("unknown", "the turn was never confirmed")
NO_OUTCOME = Label("unknown", "the call's outcome was not reported")
REPLACED = Label("not_played", "a later decision was made for the same turn")
IMPROVISED = Label("not_played", "the bot played its own fallback")
SPOILT = Label("not_played", "a step of its episode was not played")
NO_TURN = Label("none", "no strategy was played, or it ended the call")
IMPORTED = {
    True: Label("success", "imported", 1.0, "imported"),
    False: Label("failure", "imported", 0.0, "imported"),
    None: Label("unknown", "imported without a label", None, "imported"),
}


class Call:
    """One call's events, by turn. A turn that was not understood stays so, whatever else is said of it."""

    __slots__ = ("corrections", "decisions", "end", "missed", "planned", "reports", "understood")

    def __init__(self, events: Iterable[Event]) -> None:
        self.decisions: list[Decided] = []
        self.planned: list[Decided | Rewarded] = []
        self.missed: dict[int | None, Utterance] = {}
        self.understood: dict[int | None, Utterance] = {}
        self.reports: dict[int | None, Turn] = {}
        self.corrections: dict[str, Corrected] = {}
        self.end: Ended | None = None
        for event in events:
            if isinstance(event, Decided):
                if event.point not in (RECOVERY, GROUNDING):
                    self.planned.append(event)
                    continue
                self.decisions.append(event)
                if not event.batch:
                    (self.missed if event.point == RECOVERY else self.understood)[event.turn] = event
            elif isinstance(event, Turn):
                self._hear(event)
            elif isinstance(event, Ended):
                self._finish(event)
            elif isinstance(event, Corrected):
                self.corrections[event.decision_id] = event
            elif isinstance(event, Rewarded):
                self.planned.append(event)

    @property
    def success(self) -> bool | None:
        """As the bot reported it. If it did not, a call that was abandoned has failed."""
        if self.end is None:
            return None
        return False if self.end.success is None and self.abandoned else self.end.success

    @property
    def reward(self) -> float | None:
        return self.end.reward if self.end else None

    @property
    def abandoned(self) -> bool | None:
        """The caller hung up right after a non-understanding. Callers hang up at the end of good calls too."""
        if self.end is None:
            return None
        last = max(turn or 0 for turn in (self.end.turns, *self.missed, *self.understood))
        return self.end.hung_up and (last in self.missed or last == 0)

    def improvised(self, turn: int | None) -> bool:
        return turn in self.reports and self.reports[turn].played_fallback

    def _hear(self, turn: Turn) -> None:
        (self.understood if turn.understood else self.missed).setdefault(turn.turn, turn)
        if first := self.reports.get(turn.turn):
            _merge(first, turn, ("confidence", "previous_state"), ("denies_previous", "played_fallback"))
        self.reports[turn.turn] = turn

    def _finish(self, end: Ended) -> None:
        if self.end:
            _merge(self.end, end, ("turns", "success", "reward"), ("hung_up",))
        self.end = end


def _merge(earlier: Record, later: Record, values: Iterable[str], flags: Iterable[str]) -> None:
    """Two parts of a bot may report one thing, each knowing something that the other does not."""
    for field in values:
        if getattr(later, field) is None:
            setattr(later, field, getattr(earlier, field))
    for field in flags:
        setattr(later, field, getattr(later, field) or getattr(earlier, field))


class Labeller:
    def __init__(self, config: Config, notices: Sequence[Event]) -> None:
        self._success = config.policy.success
        self._outages = [event for event in notices if isinstance(event, Outage)]
        self.stretches = stretches.in_force(notices)
        self._states = config.grounding.states if config.grounding else []
        self._revealing = {n for n, a in config.grounding.actions.items() if a.reveals} if config.grounding else ()

    def labels(self, call: Call, position_of: Callable[[Decided], int]) -> Iterator[tuple[Decided, Label]]:
        """Gives each of the call's decisions with its label."""
        labelled = self._as_reported(call)
        return self._setting_aside([*labelled], position_of) if self.stretches else labelled

    def _setting_aside(
        self, labelled: list[tuple[Decided, Label]], position_of: Callable[[Decided], int]
    ) -> Iterator[tuple[Decided, Label]]:
        """Planned steps are worth something only together, so a call's are set aside as one."""
        numbers = {
            decided.id if label.label != "none" else None: stretch.number
            for decided, label in labelled
            for stretch in reversed(self.stretches)
            if label.y is not None and stretches.covers(stretch, decided, position_of(decided), label.source)
        }
        for decided, label in labelled:
            number = numbers.get(decided.id if label.label != "none" else None)
            if number and label.y is not None:
                label = Label("set_aside", f"set aside with stretch {number}", None, label.source, stretch=number)
            yield decided, label

    def _as_reported(self, call: Call) -> Iterator[tuple[Decided, Label]]:
        doubt = _doubt(call) if call.missed and not call.understood else None
        for decided in call.decisions:
            correction = call.corrections.get(decided.id)
            if decided.point == RECOVERY:
                yield decided, self._recovery(decided, call, correction, doubt)
            else:
                yield decided, self._corrected(correction) if correction else self._grounding(decided, call)
        if call.planned:
            yield from _steps(call)

    def _recovery(self, decided: Decided, call: Call, correction: Corrected | None, doubt: Label | None) -> Label:
        if decided.action is None or decided.final:
            return NO_TURN
        if correction and (self._success != "call" or correction.label not in ("success", "failure")):
            return _reviewed(correction, {"success": 1.0, "failure": 0.0}.get(correction.label))
        if decided.batch:
            return NO_OUTCOME if self._success == "call" else IMPORTED[decided.outcome]
        if call.missed[decided.turn] is not decided:
            return REPLACED
        if call.improvised(decided.turn):
            return IMPROVISED
        if self._success == "call":
            if call.success is None:
                return NO_OUTCOME
            return Label("success" if call.success else "failure", "the call's outcome", float(call.success))
        return doubt or self._next_turn(decided, call)

    def _next_turn(self, decided: Decided, call: Call) -> Label:
        following = (decided.turn or 0) + 1
        if heard := call.missed.get(following) or call.understood.get(following):
            if (decided.counted or heard.counted) and self._outage_between(decided, heard):
                return OUTAGE
            return MISSED if following in call.missed else self._understood(UNDERSTOOD, following, call)
        later = [u for turns in (call.missed, call.understood) for n, u in turns.items() if (n or 0) > following]
        end = call.end
        evidence: list[Record] = [*later, end] if end and (end.turns or 0) >= following else [*later]
        if not evidence:
            return HUNG_UP if end and end.hung_up else PENDING
        if self._outage_between(decided, min(evidence, key=attrgetter("time"))):
            return OUTAGE
        return self._understood(WENT_ON, following, call)

    def _understood(self, label: Label, turn: int, call: Call) -> Label:
        if self._success == "correct":
            after = call.reports.get(turn + 1)
            return DENIED if after and after.denies_previous else label
        report = call.reports.get(turn)
        if self._success == "confidence" and report and report.confidence is not None:
            return Label("success", label.why, report.confidence)
        return label

    def _grounding(self, decided: Decided, call: Call) -> Label:
        """A turn that was accepted is heard of again only if it was wrong, so a denial after it is no label."""
        if decided.batch:
            return IMPORTED[None] if decided.outcome is None else _state(not decided.outcome, "imported", "imported")
        following = (decided.turn or 0) + 1
        reply = call.reports.get(following)
        if reply and reply.previous_state in self._states:
            return _state(self._states.index(reply.previous_state), "the bot reported the state")
        if call.improvised(decided.turn):
            return IMPROVISED
        if decided.action not in self._revealing or following in call.missed or following not in call.understood:
            return UNCONFIRMED
        if not (reply and reply.denies_previous):
            return _state(0, "the user confirmed it")
        return _state(1, "the user denied it") if len(self._states) == 2 else UNCONFIRMED

    def _corrected(self, correction: Corrected) -> Label:
        if correction.state in self._states:
            return _state(self._states.index(correction.state), "corrected by a person", "reviewed")
        wrong = 1.0 if len(self._states) == 2 else None
        return _reviewed(correction, {"success": 0.0, "failure": wrong}.get(correction.label))

    def _outage_between(self, decided: Decided, evidence: Record) -> bool:
        return any(outage.since <= evidence.time and decided.time <= outage.time for outage in self._outages)


def _doubt(call: Call) -> Label | None:
    """Why a call with no understood turn on record cannot be trusted to show its successes, if it cannot."""
    end, last = call.end, max(turn or 0 for turn in call.missed)
    if end and end.turns is not None:
        numbered = not any(utterance.counted for utterance in call.missed.values())
        return None if numbered or end.turns <= last else UNNUMBERED
    skips_turns = last > len(call.missed)
    if call.reports and not skips_turns:  # The bot reports every turn, and they all failed.
        return None
    if end and not end.success and (end.hung_up or not skips_turns):  # It ended at its last non-understanding.
        return None
    return UNENDED


def _reviewed(correction: Corrected, y: float | None) -> Label:
    return Label(correction.label, "corrected by a person", y, "reviewed")


def _state(index: int, why: str, source: Source = "automatic") -> Label:
    return Label("failure" if index else "success", why, float(index), source)


def _steps(call: Call) -> Iterator[tuple[Decided, Label]]:
    """A planned decision earns what is reported before the next one. An episode that never closes has no labels."""
    closing = call.success if call.reward is None else call.reward
    last = [] if closing is None else [Rewarded(id="", time=0, reward=float(closing), ends_episode=True)]
    episode: list[Decided | Rewarded] = []
    for event in [*sorted(call.planned, key=attrgetter("time")), *last]:
        episode.append(event)
        if isinstance(event, Rewarded) and event.ends_episode:
            yield from _episode(episode, call, closed=True)
            episode = []
    paid = any(isinstance(event, Rewarded) and event.reward for event in episode)
    yield from _episode(episode, call, closed=paid and call.end is not None)


def _episode(events: list[Decided | Rewarded], call: Call, closed: bool) -> Iterator[tuple[Decided, Label]]:
    steps: list[Decided] = []
    rewards, instead = [0.0], None if closed else NO_OUTCOME
    for event in events:
        if isinstance(event, Decided):
            steps.append(event)
            rewards.append(0.0)
            correction = call.corrections.get(event.id)
            instead = SPOILT if correction and correction.label in ("not_played", "not_user") else instead
        else:
            rewards[-1] += event.reward
            instead = SPOILT if event.played_fallback else instead
    for step, reward in zip(steps, rewards[1:], strict=True):
        yield step, instead or Label("none", "a step of an episode", reward, "automatic", step is steps[-1])
