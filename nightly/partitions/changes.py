"""Which calls a stretch of the log adds, changes or holds. It reads no other call."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import accumulate, chain, islice
from math import inf

import msgspec

from nightly.labelling.decision_table import RawDecided
from nightly.labelling.labeller import Labeller, batches
from nightly.labelling.turn_table import PlacedTurn
from nightly.partitions.catalog import Catalog
from recovery.calls import SILENCE
from recovery.errors import StoreRefused
from recovery.events import Corrected, Erased, Event, Notice, Sequel
from recovery.log import spans
from recovery.log.splitting import differences, stand_alone
from recovery.store.base import CALLS_PAGE, Store

_decode = msgspec.json.Decoder(RawDecided | PlacedTurn | Sequel | Erased | Notice).decode

_Placed = tuple[int, Event]
_ById = defaultdict[str, list[_Placed]]


@dataclass
class Change:
    """What is to become of one partition. Each call goes by the position of its first event."""

    gone: set[int] = field(default_factory=set)
    fresh: dict[int, list[Event]] = field(default_factory=dict)
    batches: set[str] = field(default_factory=set)
    """If one of these imports is finished or undone, the partition must be made again."""
    beside_imports: list[Event] = field(default_factory=list)
    """These lie in its span, and may become part of its calls then."""

    def times(self) -> list[float]:
        """Gives those of the requests. A correction may come months later, and is none."""
        events = chain(self.beside_imports, *self.fresh.values())
        requests = [event for event in events if not isinstance(event, Corrected)]
        return [e.time for e in requests] + [e.received for e in requests if e.received is not None]


def since(store: Store, labeller: Labeller, catalog: Catalog, through: int) -> dict[int, Change]:
    """Gives what the events up to a position do to the catalog's partitions, by their numbers."""
    changes: defaultdict[int, Change] = defaultdict(Change)
    for new in _pages(store, catalog.position, through):
        for call_id, earlier in _bearing_on(new, store, catalog).items():
            _note_changes(changes, earlier, new[call_id], labeller)
    return changes


def whole(store: Store, labeller: Labeller, number: int, end: int) -> Change:
    """Gives all that one partition holds of the log up to a position."""
    after, last = spans.bounds(number)
    change = Change()
    for inside in _pages(store, after, min(last, end)):
        changes = defaultdict(Change, {number: change})  # What is noted for others is dropped.
        earlier = _of_calls(store, inside, 0, after)
        later = _of_calls(store, inside, last, end)
        for call_id, own in inside.items():
            _note_changes(changes, [], earlier[call_id] + own + later[call_id], labeller)
    return change


def _note_changes(
    changes: defaultdict[int, Change],
    earlier: list[_Placed],
    new: list[_Placed],
    labeller: Labeller,
) -> None:
    """Takes the events of one `call_id`."""
    positions = {id(event): position for position, event in earlier + new}
    events = [event for _, event in earlier + new]
    gone: list[list[Event]] = []
    fresh = labeller.calls(events)
    if earlier:
        gone, fresh = differences(labeller.calls(events[: len(earlier)]), fresh)
    for first, *_ in gone:
        start = positions[id(first)]
        changes[spans.number_of(start)].gone.add(start)
    for call in fresh:
        start = positions[id(call[0])]
        changes[spans.number_of(start)].fresh[start] = call
    if imports := batches(events):
        for position, event in earlier + new:
            change = changes[spans.number_of(position)]
            change.batches |= imports
            change.beside_imports.append(event)


def _bearing_on(new: _ById, store: Store, catalog: Catalog) -> _ById:
    """Gives each id's earlier events, but for those that a silence parts from the new ones.

    So a chat user's thousandth call costs no more than the first.
    """
    began = min(placed[0][1].time for placed in new.values())
    settled_to, settled_at = catalog.settled_before(began - SILENCE)
    bearing = _of_calls(store, new, settled_to, catalog.position)
    unsettled = []
    for call_id, own in new.items():
        cut = _last_silence(bearing[call_id], own, settled_at)
        if cut is None:
            unsettled.append(call_id)
        else:
            del bearing[call_id][:cut]
    for call_id, older in _of_calls(store, unsettled, 0, settled_to).items():
        bearing[call_id][:0] = older
    return bearing


def _last_silence(recent: list[_Placed], new: list[_Placed], settled_at: float) -> int | None:
    """Gives the index in `recent` from which the events stand alone, if there is one."""
    if not recent and settled_at == -inf:
        return 0
    events = [event for _, event in recent + new]
    if batches(events):
        return None
    latest_before = [*accumulate((event.time for event in events), max, initial=settled_at)]
    earliest = min(event.time for _, event in new)
    for cut in range(len(recent), -1, -1):
        earliest = min(earliest, events[cut].time)
        if earliest > latest_before[cut] + SILENCE:
            before = events[cut : len(recent)]
            return cut if stand_alone(before) and stand_alone(events[cut:]) else None
    return None


def _pages(store: Store, after: int, through: int) -> Iterator[_ById]:
    """Gives the events between two positions, by `call_id` and for some ids at a time."""
    found = iter(_decoded(store.scan(after, through)).items())
    while page := defaultdict(list, islice(found, CALLS_PAGE)):
        yield page


def _of_calls(store: Store, call_ids: Collection[str], after: int, through: int) -> _ById:
    entries = store.calls(call_ids, after, through) if call_ids and after < through else []
    return _decoded((entry.position, entry.body) for entry in entries)


def _decoded(bodies: Iterable[tuple[int, bytes]]) -> _ById:
    by_id: _ById = defaultdict(list)
    for position, body in bodies:
        try:
            event = _decode(body)
        except msgspec.DecodeError as error:
            raise StoreRefused(
                f"The log is damaged at position {position}: {error}. Restore a backup."
            ) from None
        if isinstance(event, RawDecided):
            event.position = position
        if event.call_id:
            by_id[event.call_id].append((position, event))
    return by_id
