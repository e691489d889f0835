"""One call, put together from its events."""

from collections.abc import Iterable

from recovery.events import Corrected, Decided, Ended, Event, Record, Rewarded, Turn, Utterance
from recovery.points.kinds import kind_of


class Call:
    """One call's events, by turn.

    A turn that was not understood stays so, whatever else is said of it.
    """

    __slots__ = ("corrections", "decisions", "end", "missed", "reports", "steps", "understood")

    def __init__(self, events: Iterable[Event]) -> None:
        self.decisions: dict[str, list[Decided]] = {}
        """By their kind."""
        self.steps: list[Decided | Rewarded] = []
        """The decisions that are about no turn, and the rewards."""
        self.missed: dict[int | None, Utterance] = {}
        self.understood: dict[int | None, Utterance] = {}
        self.reports: dict[int | None, Turn] = {}
        self.corrections: dict[str, Corrected] = {}
        self.end: Ended | None = None
        for event in events:
            if isinstance(event, Decided):
                self._decide(event)
            elif isinstance(event, Turn):
                self._hear(event)
            elif isinstance(event, Ended):
                self._finish(event)
            elif isinstance(event, Corrected):
                self.corrections[event.decision_id] = event
            elif isinstance(event, Rewarded):
                self.steps.append(event)

    @property
    def success(self) -> bool | None:
        """It is as the bot reported it. If it did not, a call that was abandoned has failed."""
        if self.end is None:
            return None
        return False if self.end.success is None and self.abandoned else self.end.success

    @property
    def reward(self) -> float | None:
        """It is the reward that came with the call's end."""
        return self.end.reward if self.end else None

    @property
    def abandoned(self) -> bool | None:
        """It is true if the caller hung up right after a non-understanding."""
        if self.end is None:
            return None
        last = max(turn or 0 for turn in (self.end.turns, *self.missed, *self.understood))
        return self.end.hung_up and (last in self.missed or last == 0)

    def improvised(self, turn: int | None) -> bool:
        """Says whether the bot answered that turn with its own fallback."""
        return turn in self.reports and self.reports[turn].played_fallback

    def _decide(self, decided: Decided) -> None:
        kind = kind_of(decided.point)
        self.decisions.setdefault(kind.kind, []).append(decided)
        if kind.understood is None:
            self.steps.append(decided)
        elif not decided.batch:
            (self.understood if kind.understood else self.missed)[decided.turn] = decided

    def _hear(self, turn: Turn) -> None:
        (self.understood if turn.understood else self.missed).setdefault(turn.turn, turn)
        if first := self.reports.get(turn.turn):
            _merge(
                first,
                turn,
                ("confidence", "previous_state"),
                ("denies_previous", "played_fallback"),
            )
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
