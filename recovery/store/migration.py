"""Copies one store into another, which is also how to back up and restore."""

from collections.abc import Callable

from recovery.errors import StoreRefused
from recovery.store.contract import HOLD, LATEST, WRITE_PAGE, Store


def migrate(source: Store, target: Store, progress: Callable[[int, int], None] = lambda done, total: None) -> int:
    """Gives the number of entries in the copy.

    The target must be empty, or an earlier copy of the source, in which case it is brought up to date,
    erasures included.
    """
    source.prepare()
    target.prepare()
    # Documents are named first: a model version must not refer to entries that the copy lacks.
    pointers = {name: source.get(name) for name in (LATEST, HOLD)}
    names, end = source.names(), source.position()
    if (copied := target.position()) and not _is_copy(target, source, copied):
        raise StoreRefused("The target holds another log. Migrate into an empty store. Nothing was changed.")
    resumed = copied > 0
    while copied < end and (page := source.page(copied, WRITE_PAGE)):
        target.append(page)
        if target.page(copied, len(page)) != page:
            raise StoreRefused("The target does not hold what was written to it. Stop whatever else writes to it.")
        copied = page[-1].position or end
        progress(min(copied, end), end)
    if resumed:
        target.erase(_calls(target) - _calls(source))
    for name in names:
        if name not in pointers:
            target.put(name, source.get(name))
    for name, pointer in pointers.items():
        target.put(name, pointer)
    return sum(len(bodies) for _, bodies in target.scan())


def _is_copy(target: Store, source: Store, last: int) -> bool:
    """By the source's first entry and the target's last, allowing for what the source has erased since."""
    first, at_last = source.page(0, 1), source.page(last - 1, 1)
    shared = [entry for entry in first + at_last if (entry.position or 0) <= last]
    return bool(at_last and shared) and all(target.page((e.position or 0) - 1, 1) == [e] for e in shared)


def _calls(store: Store) -> set[str]:
    calls: set[str] = set()
    after = 0
    while page := store.page(after):
        calls |= {entry.call_id for entry in page}
        after = page[-1].position or 0
    return calls
