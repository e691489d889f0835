"""Reports and corrections as records of the log."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime, tzinfo
from typing import Self

import msgspec
from msgspec.structs import asdict

from constraints import suggestion
from recovery import events, limits
from recovery.config.compiled import Config
from recovery.errors import Conflict, InvalidInput, NotFound
from recovery.events import Corrected, Decided, Ended, Event, Imported, Rewarded, Turn
from recovery.history import History
from recovery.ids import fingerprint, new_id
from recovery.protocol.messages import Correction, EndReport, Report, Request, RewardReport
from recovery.store.base import WRITE_PAGE, Entry, Store


class Stamp(msgspec.Struct, gc=False):
    """The fields that every record has.

    An `event_id` fixes the id, which makes a retry harmless.
    """

    id: str
    time: float
    call_id: str
    digest: str = ""

    @classmethod
    def of(cls, subject: str, request: Request, zone: tzinfo, clock: Callable[[], float]) -> Self:
        """Stamps a request.

        `subject` tells apart equal bodies that were sent to different places.
        """
        time = _seconds(request.timestamp, zone) if request.timestamp else clock()
        if not request.event_id:
            return cls(new_id(), time, request.call_id)
        digest = fingerprint(msgspec.json.encode((subject, request), order="deterministic"))
        return cls(fingerprint(request.event_id.encode()), time, request.call_id, digest)

    @property
    def event_id(self) -> str | None:
        """It is the record's id, if an earlier request may have had the same."""
        return self.id if self.digest else None

    def require_same_request(self, earlier: Event | None) -> None:
        """Refuses a retry that differs from what was logged under its id."""
        if earlier is None or earlier.digest != self.digest:
            raise Conflict(
                "This `event_id` was used before with another body. "
                "Give each event an id of its own."
            )


def _seconds(moment: datetime, zone: tzinfo) -> float:
    if not 1971 <= moment.year < 3000:
        raise InvalidInput("`timestamp` is not between 1971 and 2999. Correct it, or leave it out.")
    return moment.replace(tzinfo=moment.tzinfo or zone).timestamp()


def notices(store: Store) -> list[Event]:
    """Reads the events that belong to no call."""
    return [events.decoder.decode(entry.body) for entry in store.call("")]


class FinishedImports:
    """Tells which decisions count: a row of an import does only once the whole import is there."""

    def __init__(self, notices: Iterable[Event]) -> None:
        self._batches = {event.batch for event in notices if isinstance(event, Imported)}

    def include(self, batch: str | None) -> bool:
        """Says whether a decision counts, given its `batch`."""
        return batch is None or batch in self._batches


def entry(event: Event) -> Entry:
    """Makes the entry for an event that does not touch its call's history."""
    return Entry(event.id, event.call_id, events.encode(event))


def of_report(report: Report, stamp: Stamp, history: History, keep_text: bool) -> Event:
    """Makes the event for a report, and notes it in the history."""
    if isinstance(report, RewardReport):
        return Rewarded(
            reward=report.reward,
            ends_episode=report.ends_episode,
            played_fallback=report.played_fallback,
            **asdict(stamp),
        )
    if isinstance(report, EndReport):
        return Ended(
            turns=report.turns,
            hung_up=report.hung_up,
            success=report.success,
            reward=report.reward,
            **asdict(stamp),
        )
    return Turn(
        turn=history.report(report.turn, report.understood),
        counted=report.turn is None,
        understood=report.understood,
        confidence=report.confidence,
        denies_previous=report.denies_previous,
        previous_state=report.previous_state,
        played_fallback=report.played_fallback,
        text=report.text if keep_text else None,
        **asdict(stamp),
    )


def find_decisions(store: Store, ids: Sequence[str]) -> dict[str, Decided]:
    """Gives, by id, those of the decisions that are in the log and count."""
    found: list[Event] = []
    for start in range(0, len(ids), WRITE_PAGE):
        found += map(events.decoder.decode, store.find(ids[start : start + WRITE_PAGE]).values())
    imports = FinishedImports(notices(store))
    return {e.id: e for e in found if isinstance(e, Decided) and imports.include(e.batch)}


def decisions(store: Store, ids: Sequence[str]) -> list[Decided]:
    """Gives those decisions, or says which is not there."""
    found = find_decisions(store, ids)
    for id_ in ids:
        if id_ not in found:
            shown = id_[: limits.NAME_LENGTH]
            raise NotFound(f"There is no decision with the `decision_id` `{shown}`. Check the id.")
    return [found[id_] for id_ in ids]


def correct(store: Store, config: Config, corrections: Sequence[Correction], now: float) -> None:
    """Checks every correction before it logs any."""
    for correction in corrections:
        if correction.state:
            require_state(config, "state", correction.state)
    corrected = decisions(store, [correction.decision_id for correction in corrections])
    entries = []
    for correction, decided in zip(corrections, corrected, strict=True):
        event = Corrected(id=new_id(), time=now, call_id=decided.call_id, **asdict(correction))
        entries.append(entry(event))
    for start in range(0, len(entries), WRITE_PAGE):
        store.append(entries[start : start + WRITE_PAGE])


def require_state(config: Config, field: str, state: str) -> None:
    """Refuses a field that names an unknown grounding state."""
    states = config.grounding.states if config.grounding else []
    if state not in states:
        remedy = suggestion(state, states) or " List it in `states` under [grounding]."
        raise InvalidInput(f"`{field}` names `{state}`, which is not a grounding state.{remedy}")
