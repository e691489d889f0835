"""The part of a log that is in Redis itself."""

import threading
from collections.abc import Callable, Collection
from typing import Any, TypeVar

import msgspec

from recovery.forks import now_and_after_fork
from recovery.store.base import Entry
from recovery.store.redis import scripts
from recovery.store.redis.archive import Manifest
from recovery.store.redis.server import LogChanged, RedisLink

T = TypeVar("T")

SLICE = 40  # entries or calls that one script of a bulk job handles; Redis serves nobody meanwhile


class Recent:
    """`verify` checks the server, and is called whenever the link has lost sight of it."""

    def __init__(self, server: RedisLink, verify: Callable[[], None]) -> None:
        self._server = server
        self._verify = verify
        now_and_after_fork(self, Recent._renew_guard)

    def _renew_guard(self) -> None:
        self._opening = threading.Lock()

    def ensure_open(self) -> None:
        """Verifies the server unless it is trusted."""
        if not self._server.trusted:
            with self._opening:
                if not self._server.trusted:
                    self._verify()

    def opened(self, work: Callable[[], T]) -> T:
        """Does the work on a server that has been verified since it was last lost sight of."""
        self.ensure_open()
        try:
            return work()
        except LogChanged:
            self.ensure_open()
            return work()

    def run(self, script: scripts.Script, given: object, urgent: bool = False) -> Any:
        """Runs a script."""
        return self.opened(lambda: self._server.run(script, given, urgent))

    def write(self, command: str, key: str, *arguments: str | bytes) -> Any:
        """Runs one command that changes something."""
        return self.opened(lambda: self._server.write(command, key, *arguments))

    def position(self) -> int:
        """Gives the last position of the whole log."""
        return int(self._read("GET", "position") or 0)

    def manifest(self) -> Manifest:
        """Gives what Redis knows of its archive."""
        return Manifest.decoded(self._read("GET", "archive"))

    def document(self, name: str) -> bytes | None:
        """Gives a document, if it is in Redis."""
        document: bytes | None = self._read("HGET", "documents", name)
        return document

    def documents(self) -> list[str]:
        """Gives the names of those in Redis, sorted."""
        return sorted(map(bytes.decode, self._read("HKEYS", "documents")))

    def page(self, after: int, size: int) -> tuple[Manifest, list[Entry]]:
        """Gives the next entries, and the manifest as it stood after them."""
        entries: list[Entry] = []
        while True:
            manifest, packed = self.run(scripts.PAGE, [str(after), min(SLICE, size - len(entries))])
            entries += map(_from_lua, packed)
            if not packed or len(entries) == size:
                return Manifest.decoded(manifest), entries
            after = entries[-1].position

    def calls(self, call_ids: list[str], after: int, through: int) -> list[Entry]:
        """Gives the entries of those calls between two positions, in no order."""
        entries: list[Entry] = []
        for start in range(0, len(call_ids), SLICE):
            given = [call_ids[start : start + SLICE], after, through]
            entries += map(_from_lua, self.run(scripts.CALLS, given))
        return entries

    def remove(self, positions: Collection[int]) -> None:
        """Takes entries out, newest first."""
        newest_first = [*map(str, sorted(positions, reverse=True))]
        for start in range(0, len(newest_first), SLICE):
            self.run(scripts.REMOVE, newest_first[start : start + SLICE], urgent=True)

    def _read(self, command: str, key: str, *arguments: str) -> Any:
        return self.opened(lambda: self._server.read(command, key, *arguments))


def for_lua(entry: Entry) -> tuple[str, str, str, int, str, int]:
    """Packs an entry. Lua's MessagePack has no binary type, and its lists end at the first nil."""
    history = (entry.history or b"").decode()
    return entry.id, entry.call_id, entry.body.decode(), entry.step or 0, history, entry.position


def _from_lua(packed: bytes) -> Entry:
    id_, call_id, body, step, history, position = msgspec.msgpack.decode(packed)
    return Entry(id_, call_id, body.encode(), step or None, history.encode() or None, position)
