"""The log in spans of positions. What is derived from it is kept, and discarded, span by span.

A file on the shelf belongs to one span, and holds the calls whose first event lies in that span.
"""

from collections.abc import Iterable

from recovery.ids import fingerprint
from recovery.store.base import Store

SPAN = 65_536  # positions
LOCK = "partitions"
"""Erasing and deriving exclude each other, so that nothing erased is written to the shelf again."""


def number_of(position: int) -> int:
    """Gives the number of a position's span."""
    return (position - 1) // SPAN


def bounds(number: int) -> tuple[int, int]:
    """Gives the position before a span, and its last."""
    return number * SPAN, (number + 1) * SPAN


def file_name(number: int, content: bytes) -> str:
    """Names a span's file after its content, so that no file changes and damage shows."""
    return _prefix(number) + fingerprint(content)


def discard(store: Store, positions: Iterable[int]) -> None:
    """Removes the files of the spans that have those positions. Call it with the lock held."""
    prefixes = tuple(map(_prefix, {*map(number_of, positions)}))
    shelf = store.shelf
    # An unfinished file has a name of no span, and may hold any.
    shelf.remove([n for n in shelf.names() if n.startswith(prefixes) or not n[0].isdigit()])


def _prefix(number: int) -> str:
    return f"{number:06}-"
