"""Copies one store into another, which is also how to back up and restore."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from recovery.errors import NotFound, StoreRefused, StoreUnavailable
from recovery.ids import new_id
from recovery.log import erasure
from recovery.store import base
from recovery.store.base import (
    COPYING,
    DERIVED,
    HOLD,
    LATEST,
    UNPURGED,
    VERSION,
    WRITE_PAGE,
    Entry,
    Store,
)

_LOG_ID = "log-id"
"""The document that a log shares with its copies, even once no entry is left in common."""
_MARK = DERIVED + "mark"
_OWN = (COPYING, _LOG_ID, UNPURGED, DERIVED)
"""Documents whose names begin so are not simply copied."""


class Copied(NamedTuple):
    """What the target holds after a migration."""

    entries: int
    from_earlier_state: bool
    """The source's last update was cut short, so only what it held before was copied."""


def migrate(
    source: Store, target: Store, progress: Callable[[int, int], None] = lambda done, total: None
) -> Copied:
    """Fills an empty target, or brings an earlier copy up to date, erasures included.

    The target is marked as unfinished until all is there, so a run that is killed passes for
    nothing more.
    """
    if not source.exists():
        raise NotFound("The store to read does not exist. Check --from, or `store` in the config.")
    source.open()
    cut_short = source.get(COPYING)
    # Documents are read first: a model version must not refer to entries that the copy lacks.
    changing = {name: source.get(name) for name in _changing_documents(source)}
    versions = [name for name in source.names() if name.startswith(VERSION)]
    end = source.position() if cut_short is None else int(cut_short)
    if not end and cut_short is not None:
        raise base.unfinished_copy()
    if not end:
        raise NotFound("The store to read is empty. Check --from, or `store` in the config.")

    target.open(to_fill=True)
    _require_distinct(source, target)
    if source.get(_LOG_ID) is None:
        with suppress(StoreUnavailable):  # A backup may be read-only.
            source.put(_LOG_ID, new_id().encode())
    log_id = source.get(_LOG_ID)
    erased = _erased_since(
        source, target, is_known_copy=log_id is not None and target.get(_LOG_ID) == log_id
    )
    target.add(COPYING, b"%d" % target.position())
    target.put(_LOG_ID, log_id)
    if erased:
        erasure.remove_copies(target, erased)
    _copy_entries(source, target, end, progress)
    _copy_documents(source, target, versions, changing)
    target.put(COPYING, None)
    if erasure.is_unfinished(target):
        erasure.finish(target)
    return Copied(sum(1 for _ in target.scan()), cut_short is not None)


def _require_distinct(source: Store, target: Store) -> None:
    """Two URLs may lead to one store, so it leaves a mark in one and looks for it in the other."""
    mark = new_id().encode()
    target.put(_MARK, mark)
    is_same = source.get(_MARK) == mark
    target.put(_MARK, None)
    if is_same:
        raise StoreRefused("The target is the very store that is to be copied. Name another.")


def _erased_since(source: Store, target: Store, is_known_copy: bool) -> list[int]:
    """Gives the positions that only the target still has.

    Refuses a target that is no earlier copy.
    """
    erased = []
    shared = 0
    originals = _entries(source)
    original = next(originals, None)
    for copy in _entries(target):
        if original is None or original.position < copy.position:
            raise _another_log()
        if original.position > copy.position:
            erased.append(copy.position)
        elif original.body == copy.body:
            shared += 1
            original = next(originals, None)
        else:
            raise _another_log()
    if erased and not is_known_copy and (not shared or target.get(_LOG_ID)):
        raise _another_log()
    return erased


def _copy_entries(
    source: Store, target: Store, end: int, progress: Callable[[int, int], None]
) -> None:
    copied = target.position()
    while copied < end and (
        page := [e for e in source.page(copied, WRITE_PAGE) if e.position <= end]
    ):
        target.restore(page)
        if [entry.body for entry in target.page(copied, len(page))] != [
            entry.body for entry in page
        ]:
            raise StoreRefused(
                "The target does not hold what was written to it. Stop whatever else writes to it."
            )
        copied = page[-1].position
        progress(copied, end)


def _copy_documents(
    source: Store, target: Store, versions: list[str], changing: dict[str, bytes | None]
) -> None:
    """The pointers come last, so that they never name a version that is not there."""
    for name in versions:
        target.put(name, source.get(name))
    others = _changing_documents(target) | changing.keys()
    for name in sorted(others, key=lambda name: name in (LATEST, HOLD)):
        target.put(name, changing.get(name))


def _changing_documents(store: Store) -> set[str]:
    return {name for name in store.names() if not name.startswith((VERSION, *_OWN))}


def _entries(store: Store) -> Iterator[Entry]:
    after = 0
    while page := store.page(after):
        yield from page
        after = page[-1].position


def _another_log() -> StoreRefused:
    return StoreRefused(
        "The target holds another log, or one that has parted from this. "
        "Migrate into an empty store. "
        "Nothing was changed."
    )
