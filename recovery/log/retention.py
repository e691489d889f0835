"""Finds the calls that are too old to keep, and reads only the spans of the log that have some."""

from collections import defaultdict
from collections.abc import Iterator
from math import inf

import msgspec

from recovery import events
from recovery.config.schema import PrivacySection
from recovery.log import erasure, spans
from recovery.log.splitting import differences, split
from recovery.store.base import CALLS_PAGE, DERIVED, Entry, Store

_AGES = DERIVED + "ages"


class _Ages(msgspec.Struct):
    """The earliest time in each span, among the events of calls up to a position."""

    span: int
    position: int = 0
    earliest: dict[int, float] = {}


class _Dated(msgspec.Struct, gc=False):
    time: float
    call_id: str = ""
    batch: str | None = None


_decode = msgspec.json.Decoder(_Dated).decode


def expiry(privacy: PrivacySection, now: float) -> float:
    """Gives the time before which a call must not have begun, if it is to be kept."""
    return now - privacy.retention_days * 86_400 if privacy.retention_days else -inf


def expire(store: Store, privacy: PrivacySection, now: float) -> None:
    """Erases whole calls, by their first event, so that no call is left with half its history."""
    before = expiry(privacy, now)
    ages = _ages(store)
    for number in [number for number, time in ages.earliest.items() if time < before]:
        with store.lock(spans.LOCK):
            found = [event for _, event in _dated(store, *spans.bounds(number))]
            old = [*dict.fromkeys(event.call_id for event in found if event.time < before)]
            _expire_calls(store, old, before, now)
        del ages.earliest[number]
        if kept := [event.time for event in found if event.time >= before]:
            ages.earliest[number] = min(kept)
    store.put(_AGES, events.encode(ages))


def _ages(store: Store) -> _Ages:
    try:
        ages = msgspec.json.decode(store.get(_AGES) or b"", type=_Ages)
    except msgspec.DecodeError:
        ages = _Ages(0)
    if ages.span != spans.SPAN:
        ages = _Ages(spans.SPAN)
    end = store.position()
    for position, event in _dated(store, ages.position, end):
        number = spans.number_of(position)
        ages.earliest[number] = min(event.time, ages.earliest.get(number, inf))
    ages.position = end
    return ages


def _dated(store: Store, after: int, through: int) -> Iterator[tuple[int, _Dated]]:
    for position, body in store.scan(after, through):
        if (event := _decode(body)).call_id:
            yield position, event


def _expire_calls(store: Store, call_ids: list[str], before: float, now: float) -> None:
    calls: list[list[Entry]] = []
    shaken: list[Entry] = []
    for start in range(0, len(call_ids), CALLS_PAGE):
        by_id: defaultdict[str, list[Entry]] = defaultdict(list)
        for entry in store.calls(call_ids[start : start + CALLS_PAGE]):
            by_id[entry.call_id].append(entry)
        for entries in by_id.values():
            expired, others = _sorted_out(entries, before)
            calls += expired
            shaken += others
    spans.discard(store, [entry.position for entry in shaken])
    if calls:
        erasure.erase_expired(store, len(calls), [entry for call in calls for entry in call], now)


def _sorted_out(entries: list[Entry], before: float) -> tuple[list[list[Entry]], list[Entry]]:
    """Gives one id's expired calls, and the entries whose labels may change once those are gone."""
    dated = [_decode(entry.body) for entry in entries]
    if all(event.time < before for event in dated):
        return [entries], []
    found = [events.decoder.decode(entry.body) for entry in entries]
    entry_of = dict(zip(map(id, found), entries, strict=True))
    calls = split(found)
    expired = [call for call in calls if min(event.time for event in call) < before]
    doomed = {id(event) for call in expired for event in call}
    kept = [event for event in found if id(event) not in doomed]
    if any(event.batch for event in dated):  # Which rows of an import count is not known here.
        shaken = [kept]
    else:
        gone, fresh = differences(calls, split(kept))
        shaken = gone + fresh
    return (
        [[entry_of[id(event)] for event in call] for call in expired],
        [entry_of[id(event)] for call in shaken for event in call],
    )
