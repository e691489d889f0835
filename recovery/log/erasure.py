"""Removes calls for good: from the log, from the store's files, and from every later import."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import msgspec

from recovery import events, limits
from recovery.errors import NotFound, StoreUnavailable
from recovery.events import Erased
from recovery.ids import fingerprint, new_id
from recovery.log import spans
from recovery.store.base import PAGE, UNPURGED, Entry, Store

TOMBSTONES = "tombstones".ljust(limits.NAME_LENGTH + 1)
"""Records that an import must heed are logged under this, which is too long for any call's id."""


class _Event(msgspec.Struct, gc=False):
    """What erasure needs to know of any event."""

    digest: str = ""
    batch: str | None = None


_decode = msgspec.json.Decoder(_Event).decode


@dataclass
class Tombstones:
    """What is remembered of erased calls, so that importing them again does not bring them back."""

    erased_at: dict[str, float] = field(default_factory=dict)
    """By the hash of the call's id."""
    row_digests: set[str] = field(default_factory=set)
    row_ids: set[str] = field(default_factory=set)
    """They name places in files, which hold however a file is read."""

    @classmethod
    def of(cls, store: Store) -> Self:
        """Gathers them from the log's records of erasure."""
        tombstones = cls()
        for entry in store.call(TOMBSTONES):
            record = msgspec.json.decode(entry.body, type=Erased)
            tombstones.erased_at |= dict.fromkeys(record.call_hashes, record.time)
            tombstones.row_digests.update(record.row_digests)
            tombstones.row_ids.update(record.row_ids)
        return tombstones

    def cover(self, digest: str, call_id: str | None, time: float | None) -> bool:
        """Says whether a row was erased.

        One that is dated after its call's erasure is a new call.
        """
        if digest in self.row_digests:
            return True
        erased_at = self.erased_at.get(_hash(call_id)) if call_id and self.erased_at else None
        return erased_at is not None and (time is None or time <= erased_at)


def erase_call(store: Store, call_id: str, now: float) -> None:
    """Erases one call, or finishes erasing it if an earlier try failed."""
    with store.lock(spans.LOCK):
        entries = [] if call_id in ("", TOMBSTONES) else store.call(call_id)
        if entries:
            record = Erased(id=new_id(), time=now, calls=1, call_hashes=[_hash(call_id)])
            by_id = {entry.id: _decode(entry.body) for entry in entries}
            record.row_digests = [*filter(None, map(_row_digest, by_id.values()))]
            record.row_ids = [id_ for id_, event in by_id.items() if event.batch]
            _remove(store, [entry.position for entry in entries], [record])
        elif _hash(call_id) not in _unfinished(store):
            raise NotFound(f"There is no call `{call_id[:200]}` in the log. Check the `call_id`.")
        _purge(store)


def erase_expired(store: Store, calls: int, entries: Sequence[Entry], now: float) -> None:
    """Removes the entries of that many calls. Call it with the lock held, and `finish` after it."""
    digests = [*filter(None, (_row_digest(_decode(entry.body)) for entry in entries))]
    records = [Erased(id=new_id(), time=now, calls=calls)]
    records += [
        Erased(id=new_id(), time=now, calls=0, row_digests=digests[start : start + PAGE])
        for start in range(0, len(digests), PAGE)
    ]
    _remove(store, [entry.position for entry in entries], records)


def is_unfinished(store: Store) -> bool:
    """Says whether the store's files may still hold something that was erased."""
    return store.get(UNPURGED) is not None


def finish(store: Store) -> None:
    """Clears the store's files of what was removed, if that is still to do."""
    with store.lock(spans.LOCK):
        if is_unfinished(store):
            _purge(store)


def remove_copies(store: Store, positions: Sequence[int]) -> None:
    """Removes from a copy of a log what was erased from the original. `finish` must follow."""
    with store.lock(spans.LOCK):
        store.shelf.remove(store.shelf.names())
        _remove(store, positions, [])


def _remove(store: Store, positions: Sequence[int], records: Sequence[Erased]) -> None:
    """The records come first, so that the log's last position is never removed and used again."""
    hashes = _unfinished(store) + [call for record in records for call in record.call_hashes]
    store.put(UNPURGED, events.encode(hashes))
    for record in records:
        # None goes under the empty call id, which every lookup reads.
        under = TOMBSTONES if record.call_hashes or record.row_digests else record.id
        store.append([Entry(record.id, under, events.encode(record))], urgent=True)
    spans.discard(store, positions)
    store.remove(positions)


def _purge(store: Store) -> None:
    try:
        store.purge()
    except StoreUnavailable as error:
        raise StoreUnavailable(
            "What was erased has left the log, but not yet the store's files. "
            f"{error} Then try again."
        ) from None
    store.put(UNPURGED, None)


def _unfinished(store: Store) -> list[str]:
    return msgspec.json.decode(store.get(UNPURGED) or b"[]", type=list[str])


def _row_digest(event: _Event) -> str | None:
    return (event.digest or None) if event.batch else None


def _hash(call_id: str) -> str:
    return fingerprint(f"erased {call_id}".encode())
