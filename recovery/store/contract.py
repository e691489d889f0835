from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple

from recovery.errors import StoreRefused

FORMAT = 1
PAGE = 10_000  # entries read at a time
WRITE_PAGE = 1000  # entries that a bulk job writes at a time, so that live calls get their turn
PATIENCE = 10.0  # seconds to wait for another writer
LOCK_PATIENCE = 600.0  # seconds to wait for another holder of a lock

LATEST = "latest"
HOLD = "hold"
VERSION = "version/"


class Entry(NamedTuple):
    id: str
    call_id: str
    body: bytes
    step: int | None = None
    """If set, the entry is taken only while it is the first to claim this step of its call."""
    history: bytes | None = None
    position: int | None = None
    """Its place in the log. The store assigns it, except in a migration."""


class Recall(NamedTuple):
    histories: dict[str, bytes]
    bodies: dict[str, bytes]
    serving: bytes | None
    """The HOLD document if there is one, and else LATEST."""


class Store(ABC):
    """An append-only log, named documents, and locks. Any method may raise StoreUnavailable."""

    @abstractmethod
    def prepare(self) -> None:
        """Creates the store if it is new, and raises StoreRefused if it is not fit for use."""

    @abstractmethod
    def recall(self, call_ids: Collection[str], ids: Collection[str]) -> Recall:
        """All that deciding needs, in one round trip: the calls' histories, and events already logged."""

    @abstractmethod
    def append(self, entries: Sequence[Entry], patience: float = PATIENCE) -> set[str]:
        """Durably and atomically adds those whose id and step are free, and gives their ids."""

    @abstractmethod
    def page(self, after: int, size: int = PAGE) -> list[Entry]:
        """The next entries past a position; none at the end of the log."""

    @abstractmethod
    def position(self) -> int:
        """That of the last entry, or 0."""

    @abstractmethod
    def find(self, ids: Collection[str]) -> dict[str, bytes]: ...

    @abstractmethod
    def call(self, call_id: str) -> list[bytes]:
        """The bodies of one call's entries, in order."""

    @abstractmethod
    def erase(self, call_ids: Collection[str]) -> None: ...

    @abstractmethod
    def get(self, name: str) -> bytes | None: ...

    @abstractmethod
    def put(self, name: str, document: bytes | None) -> None:
        """None deletes."""

    @abstractmethod
    def names(self) -> list[str]:
        """Of all documents, sorted."""

    @abstractmethod
    def lock(self, name: str) -> AbstractContextManager[None]:
        """Excludes every other process and host, and frees itself if its holder dies."""

    @abstractmethod
    def problems(self) -> list[str]:
        """What a close look finds wrong or risky, each with its remedy."""

    @abstractmethod
    def close(self) -> None: ...

    def tidy(self, now: float) -> None:  # noqa: B027
        """Nightly upkeep, for a store that needs some."""

    def bodies(self, after: int) -> Sequence[tuple[int | None, bytes]]:
        return [(entry.position, entry.body) for entry in self.page(after)]

    def scan(self, after: int = 0) -> Iterator[tuple[Sequence[int], Sequence[bytes]]]:
        """The log up to its present end, as pages of positions and bodies."""
        end = self.position()
        while after < end and (page := self.bodies(after)):
            positions, bodies = zip(*page, strict=True)
            yield positions, bodies
            after = positions[-1]


def check_format(found: int, where: object) -> None:
    if found > FORMAT:
        raise StoreRefused(
            f"The store {where} has format {found}, and this release reads formats up to {FORMAT}. "
            "Upgrade recovery-bandit. Nothing was changed."
        )


def lock_timeout(name: str) -> StoreRefused:
    return StoreRefused(f"Another process has held the `{name}` lock for {LOCK_PATIENCE:g} s. Wait, or stop it.")
