"""What every store does: it keeps a log, named documents, locks, and a shelf of derived files."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple

from recovery.errors import StoreRefused
from recovery.store.shelf import Shelf

FORMAT = 2
PAGE = 10_000  # entries read at a time
WRITE_PAGE = 1000  # entries that a bulk job writes at a time, so that live calls get their turn
CALLS_PAGE = 1000  # ids whose calls are read at a time
END = 2**62  # a position past any log
PATIENCE = 10.0  # seconds to wait for another writer
LOCK_PATIENCE = 600.0  # seconds to wait for another holder of a lock
LOCK_POLL = 0.02  # seconds between two tries to take a lock

# The names of documents.
LATEST = "latest"
HOLD = "hold"
VERSION = "version/"
# While a migration fills the store, this holds the position up to which it was last whole.
COPYING = "copying"
# While the files may hold erased data, this holds the hashes of those calls, as a JSON list.
UNPURGED = "unpurged"
DERIVED = "derived/"  # These follow from this very log, and so no migration copies them.


class Entry(NamedTuple):
    """One event as a store keeps it."""

    id: str
    call_id: str
    body: bytes
    step: int | None = None
    """If set, the entry is taken only while it is the first to claim this step of its call."""
    history: bytes | None = None
    position: int = 0
    """Its place in the log, from 1, which the store assigns."""


class Recall(NamedTuple):
    """All that a decision needs from the store."""

    histories: dict[str, bytes]
    bodies: dict[str, bytes]
    hold: bytes | None
    latest: bytes | None

    @property
    def serving(self) -> bytes | None:
        """It is the number of the version that a rollback holds, and else that of the latest."""
        return self.hold or self.latest


class Store(ABC):
    """An append-only log, named documents, and locks. Any method may raise StoreUnavailable."""

    @property
    @abstractmethod
    def shelf(self) -> Shelf:
        """It holds files that are derived from the log."""

    @abstractmethod
    def open(self, to_fill: bool = False) -> None:
        """Creates or upgrades the store, and raises StoreRefused if it is not fit for use.

        With `to_fill`, a migration is about to write to it, so an empty store is no sign of loss.
        """

    @abstractmethod
    def recall(self, call_ids: Collection[str], ids: Collection[str]) -> Recall:
        """Gives the calls' histories and the events that are logged, in one round trip."""

    @abstractmethod
    def append(
        self, entries: Sequence[Entry], patience: float = PATIENCE, urgent: bool = False
    ) -> set[str]:
        """Adds those whose id and step are free, durably and atomically, and gives their ids.

        An `urgent` write is part of making room, so a full store takes it if it can.
        """

    @abstractmethod
    def restore(self, entries: Sequence[Entry]) -> None:
        """Adds another store's entries at their own positions, which lie past the end.

        Redis forgets the ids and steps of archived entries, so a log may hold one twice. The later
        wins it.
        """

    @abstractmethod
    def page(self, after: int, size: int = PAGE) -> list[Entry]:
        """Gives the next entries past a position, and none at the end of the log."""

    @abstractmethod
    def position(self) -> int:
        """Gives the position of the last entry, or 0."""

    @abstractmethod
    def find(self, ids: Collection[str]) -> dict[str, bytes]:
        """Gives the bodies of those that are logged, by id."""

    @abstractmethod
    def calls(self, call_ids: Collection[str], after: int = 0, through: int = END) -> list[Entry]:
        """Gives the entries of those calls between two positions, in order."""

    @abstractmethod
    def remove(self, positions: Collection[int]) -> None:
        """Takes entries out of the log, newest first.

        Their bytes may stay in files until `purge`.
        """

    @abstractmethod
    def purge(self) -> None:
        """Clears what was removed from every file that a client can, or raises StoreUnavailable."""

    @abstractmethod
    def get(self, name: str) -> bytes | None:
        """Gives a document, if there is one."""

    @abstractmethod
    def put(self, name: str, document: bytes | None) -> None:
        """Writes a document or, given None, deletes it."""

    @abstractmethod
    def add(self, name: str, document: bytes) -> bool:
        """Writes a document unless one has that name, and says whether it did."""

    @abstractmethod
    def names(self) -> list[str]:
        """Gives the names of all documents, sorted."""

    @abstractmethod
    def lock(self, name: str) -> AbstractContextManager[None]:
        """Excludes every other process and host, and frees itself if its holder dies.

        A holder that is taken for dead, and loses the lock to another, can write no more.
        """

    @abstractmethod
    def examine(self, thorough: bool = False) -> list[str]:
        """Looks closely, raises StoreRefused at damage, and gives warnings with their remedies.

        Unless it is to be `thorough`, it leaves out what would take minutes.
        """

    @abstractmethod
    def close(self) -> None:
        """Closes the connections."""

    def exists(self) -> bool:
        """Says whether there is anything to open, without creating it."""
        return True

    def tidy(self, now: float) -> None:  # noqa: B027
        """Does the nightly housekeeping of a store that needs some."""

    def prepare(self) -> None:
        """Opens the store for use, which a half-made copy is not fit for."""
        self.open()
        if self.get(COPYING) is not None:
            raise unfinished_copy()

    def call(self, call_id: str) -> list[Entry]:
        """Gives one call's entries, in order."""
        return self.calls([call_id])

    def bodies(self, after: int, size: int) -> Sequence[tuple[int, bytes]]:
        """Gives the positions and bodies of the next entries."""
        return [(entry.position, entry.body) for entry in self.page(after, size)]

    def scan(self, after: int = 0, through: int = END) -> Iterator[tuple[int, bytes]]:
        """Gives each position and body between two positions, at most up to the present end."""
        end = min(through, self.position())
        while after < end and (page := self.bodies(after, min(PAGE, end - after))):
            after, _ = page[-1]
            yield from page if after <= end else (pair for pair in page if pair[0] <= end)


def check_format(found: int, where: object) -> None:
    """Refuses a store that a later release wrote."""
    if found > FORMAT:
        raise StoreRefused(
            f"The store {where} has format {found}, and this release reads formats up to {FORMAT}. "
            "Upgrade recovery-bandit. Nothing was changed."
        )


def lock_timeout(name: str) -> StoreRefused:
    """Makes the error for a lock that was waited for in vain."""
    return StoreRefused(
        f"Another process has held the `{name}` lock for {LOCK_PATIENCE:g} s. Wait, or stop it."
    )


def unfinished_copy() -> StoreRefused:
    """Makes the error for a store that a migration has not finished."""
    return StoreRefused(
        "This store is an unfinished copy: `recovery migrate` is still filling it, "
        "or was cut short. "
        "Let that command finish, or run it again."
    )
