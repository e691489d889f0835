"""The store for several hosts: recent entries in Redis, and older ones in an archive on disk."""

import logging
import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from recovery import atomic
from recovery.config.schema import RedisSection
from recovery.errors import StoreRefused
from recovery.forks import now_and_after_fork
from recovery.store import base
from recovery.store.base import (
    HOLD,
    LATEST,
    PAGE,
    PATIENCE,
    VERSION,
    WRITE_PAGE,
    Entry,
    Recall,
    Store,
)
from recovery.store.redis import archive, scripts
from recovery.store.redis.archive import Archive, Bookmark, Manifest
from recovery.store.redis.server import LogChanged, RedisLink

T = TypeVar("T")

# An entry stays in Redis at least this long: one night, however the clocks change.
OPEN_SECONDS = 23 * 3600
OPEN_VERSIONS = 14  # newest model versions that stay in Redis
PART = 10 * PAGE  # entries in one file of the archive, roughly at most
SLICE = 40  # entries that one script of a bulk job handles; Redis serves nobody else meanwhile
LOSS_SHOWN_SECONDS = 7 * 86_400  # for which `examine` tells of lost data

_logger = logging.getLogger("recovery")


class RedisStore(Store):
    """It checks the server anew whenever it has lost sight of it."""

    def __init__(self, url: str, archive_root: Path, options: RedisSection) -> None:
        self._server = RedisLink(url, options)
        self._archive_root = archive_root
        self._prefix = options.prefix
        self._to_fill = False
        now_and_after_fork(self, RedisStore._renew_guard)

    def _renew_guard(self) -> None:
        self._opening = threading.Lock()

    def open(self, to_fill: bool = False) -> None:
        self._to_fill = to_fill
        with self._opening:
            self._open()

    def recall(self, call_ids: Collection[str], ids: Collection[str]) -> Recall:
        histories, bodies, (hold, latest) = self._run(
            scripts.RECALL, [[*call_ids], [*ids], HOLD, LATEST]
        )
        if self._server.awaits_replica and any(bodies):
            # The first try may have failed just because no replica had it.
            self.append([], urgent=True)
        return Recall(
            {
                call_id: history
                for call_id, history in zip(call_ids, histories, strict=True)
                if history
            },
            {id_: body for id_, body in zip(ids, bodies, strict=True) if body},
            hold or None,
            latest or None,
        )

    def append(
        self, entries: Sequence[Entry], patience: float = PATIENCE, urgent: bool = False
    ) -> set[str]:
        return {
            id_.decode() for id_ in self._run(scripts.APPEND, [*map(_for_lua, entries)], urgent)
        }

    def restore(self, entries: Sequence[Entry]) -> None:
        self._run(scripts.RESTORE, [*map(_for_lua, entries)])

    def page(self, after: int, size: int = PAGE) -> list[Entry]:
        manifest, entries = self._open_page(after, size)
        if after < manifest.last:
            return self._archive.page(manifest.parts, after, size) or self.page(manifest.last, size)
        return entries

    def position(self) -> int:
        return int(self._read("GET", "position") or 0)

    def find(self, ids: Collection[str]) -> dict[str, bytes]:
        found = self.recall([], ids).bodies
        if rest := {*ids} - found.keys():
            found |= {
                entry.id: entry.body
                for entry in self._archive.having(self._manifest().parts, "id", rest)
            }
        return found

    def call(self, call_id: str) -> list[Entry]:
        recent = [*map(_from_lua, self._run(scripts.CALL, call_id))]
        archived = self._archive.having(self._manifest().parts, "call_id", [call_id])
        by_position = {entry.position: entry for entry in recent + archived}
        return [by_position[position] for position in sorted(by_position)]

    def remove(self, positions: Collection[int]) -> None:
        self._ensure_open()
        with self._changing_archive() as manifest:
            self._remove_from_redis(positions)
            self._archive.remove(
                manifest.parts, [position for position in positions if position <= manifest.last]
            )

    def purge(self) -> None:
        self._opened(self._server.rewrite_files)

    def get(self, name: str) -> bytes | None:
        document: bytes | None = self._read("HGET", "documents", name)
        if document is None and name in self._manifest().documents:
            return self._archive.get(name)
        return document

    def put(self, name: str, document: bytes | None) -> None:
        if document is None:
            self._write("HDEL", "documents", name)
        else:
            self._write("HSET", "documents", name, document)
        if name == HOLD:
            with suppress(OSError):  # The next night tries again, and fails aloud.
                self._leave_bookmark()

    def add(self, name: str, document: bytes) -> bool:
        return name not in self._manifest().documents and bool(
            self._write("HSETNX", "documents", name, document)
        )

    def names(self) -> list[str]:
        return sorted({*self._open_documents(), *self._manifest().documents})

    def lock(self, name: str) -> AbstractContextManager[None]:
        self._ensure_open()
        return self._server.lock(name)

    def tidy(self, now: float) -> None:
        """Moves closed days and old versions to the archive.

        A full Redis gives up the open day too.
        """
        self._ensure_open()
        with self._changing_archive() as manifest:
            position = self.position()
            closed = max(
                (at for moment, at in manifest.marks if moment <= now - OPEN_SECONDS), default=0
            )
            if self._server.is_full():
                closed = position
            manifest.marks = [
                *((moment, at) for moment, at in manifest.marks if at > closed),
                (now, position),
            ]
            while entries := self._unarchived(manifest.last, closed):
                manifest.parts.append(self._archive.add(entries))
                self._record(manifest)
            self._archive_versions(manifest)
            self._leave_bookmark()
            while archived := [
                e.position for e in self._open_page(0, WRITE_PAGE)[1] if e.position <= manifest.last
            ]:
                self._remove_from_redis(archived)

    def examine(self) -> list[str]:
        manifest = self._manifest()
        self._archive.having(manifest.parts, "id", [""])
        warnings = []
        if unverified := self._server.verify():
            warnings.append(
                "You vouch for what Redis hides, and could not be verified: "
                f"{', '.join(unverified)}."
            )
        if self._server.is_full():
            warnings.append(
                "Redis is full, so nothing is logged. "
                "Run `recovery nightly`, and raise `maxmemory`."
            )
        if manifest.recovered and time.time() < manifest.recovered[0] + LOSS_SHOWN_SECONDS:
            warnings.append(_loss(manifest.recovered[1]))
        return warnings

    def close(self) -> None:
        self._server.close()

    @property
    def _archive(self) -> Archive:
        return Archive(
            self._archive_root / self._server.folder,
            self._server.address,
            self._server.confirm_locks,
        )

    def _open(self) -> None:
        """Verifies the server, and finds, upgrades or begins the log in it."""
        server = self._server
        found, folder, position, upgrading = server.run(scripts.IDENTIFY, 0)
        base.check_format(int(found or 0), server.address)
        server.verify()
        if not folder:
            is_empty = not found and not position
            given = [base.FORMAT, self._first_folder(is_empty), base.UNPURGED]
            folder = server.run(scripts.CLAIM, given, urgent=True)
            upgrading = not is_empty
        server.folder = folder.decode()
        while upgrading:
            upgrading = server.run(scripts.UPGRADE_SOME, SLICE, urgent=True)
        manifest = _decoded(server.read("GET", "archive"))
        if manifest.loose and (manifest.parts or manifest.documents):
            with suppress(StoreRefused), self._changing_archive():  # Deciding needs no archive.
                pass
        else:
            self._catch_up_with_archive(manifest, int(position or 0))
        server.trusted = True

    def _first_folder(self, is_empty: bool) -> str:
        """A backup that is restored after a loss takes over the archive that is left."""
        if not is_empty:
            return archive.new_folder(self._prefix)
        if self._server.folder:
            _logger.error("%s was emptied while in use", self._server.address)
        own = archive.own_folder(self._archive_root, self._prefix, self._server.address)
        if not own and not self._to_fill:
            archive.refuse_doubtful_files(self._archive_root, self._prefix, self._server.address)
        return own or archive.new_folder(self._prefix)

    def _catch_up_with_archive(self, manifest: Manifest, position: int) -> None:
        """An archive that is ahead of Redis means that Redis has lost data.

        The log goes on from the archive.

        It goes on past the positions that were lost, or new labels would count as already learned.
        """
        listed = (manifest.parts, manifest.documents)
        self._archive.take_stock(manifest)
        bookmark = Bookmark() if self._to_fill else self._archive.bookmark()
        if (manifest.parts, manifest.documents) == listed and bookmark.position <= position:
            return
        manifest.loose = False
        manifest.recovered = None if self._to_fill else (time.time(), manifest.last)
        latest = max((int(name.removeprefix(VERSION)) for name in manifest.documents), default=0)
        pointers = [LATEST, latest, HOLD, min(bookmark.hold, latest)]
        given = [
            max(manifest.last, bookmark.position),
            msgspec.json.encode(manifest).decode(),
            *pointers,
        ]
        if self._server.run(scripts.CATCH_UP, given, urgent=True):
            self._archive.sign()
            if not self._to_fill:
                _logger.error(_loss(manifest.last))

    @contextmanager
    def _changing_archive(self) -> Iterator[Manifest]:
        """Locks the archive, and first settles whatever an earlier holder left unfinished."""
        with self._server.lock("archive"):
            atomic.remove_drafts(self._archive.folder)
            manifest = _decoded(self._server.read("GET", "archive"))
            if manifest.loose:
                self._archive.gather_loose_files(manifest)
            self._archive.require(manifest)
            self._archive.take_stock(manifest)
            self._record(manifest)
            yield manifest

    def _leave_bookmark(self) -> None:
        self._archive.put_bookmark(Bookmark(self.position(), int(self.get(HOLD) or 0)))

    def _unarchived(self, after: int, closed: int) -> list[Entry]:
        entries: list[Entry] = []
        while (
            after < closed
            and len(entries) < PART
            and (page := self._open_page(after, WRITE_PAGE)[1])
        ):
            entries += [entry for entry in page if entry.position <= closed]
            after = page[-1].position
        return entries

    def _archive_versions(self, manifest: Manifest) -> None:
        """Every version is copied, so that a model outlives a loss of Redis.

        Only old ones leave Redis.
        """
        latest = int(self.get(LATEST) or 0)
        names = [name for name in self._open_documents() if name.startswith(VERSION)]
        versions = [name for name in names if int(name.removeprefix(VERSION)) <= latest]
        for name in versions:
            if name not in manifest.documents:
                self._archive.put(name, self.get(name) or b"")
        manifest.documents = sorted({*manifest.documents, *versions})
        self._record(manifest)
        held = int(self.get(HOLD) or 0)
        for name in versions[:-OPEN_VERSIONS]:
            if int(name.removeprefix(VERSION)) != held:
                self.put(name, None)

    def _open_documents(self) -> list[str]:
        return sorted(map(bytes.decode, self._read("HKEYS", "documents")))

    def _open_page(self, after: int, size: int) -> tuple[Manifest, list[Entry]]:
        """Gives entries that are still in Redis, and the manifest as it stood after them."""
        entries: list[Entry] = []
        while True:
            manifest, packed = self._run(
                scripts.PAGE, [str(after), min(SLICE, size - len(entries))]
            )
            entries += map(_from_lua, packed)
            if not packed or len(entries) == size:
                return _decoded(manifest), entries
            after = entries[-1].position

    def _remove_from_redis(self, positions: Collection[int]) -> None:
        newest_first = [*map(str, sorted(positions, reverse=True))]
        for start in range(0, len(newest_first), SLICE):
            self._run(scripts.REMOVE, newest_first[start : start + SLICE], urgent=True)

    def _manifest(self) -> Manifest:
        return _decoded(self._read("GET", "archive"))

    def _record(self, manifest: Manifest) -> None:
        self._server.write("SET", "archive", msgspec.json.encode(manifest))

    def _run(self, script: scripts.Script, given: object, urgent: bool = False) -> Any:
        return self._opened(lambda: self._server.run(script, given, urgent))

    def _read(self, command: str, key: str, *arguments: str) -> Any:
        return self._opened(lambda: self._server.read(command, key, *arguments))

    def _write(self, command: str, key: str, *arguments: str | bytes) -> Any:
        return self._opened(lambda: self._server.write(command, key, *arguments))

    def _opened(self, work: Callable[[], T]) -> T:
        """Does the work on a server that has been verified since it was last lost sight of."""
        self._ensure_open()
        try:
            return work()
        except LogChanged:
            self._ensure_open()
            return work()

    def _ensure_open(self) -> None:
        if not self._server.trusted:
            with self._opening:
                if not self._server.trusted:
                    self._open()


def _decoded(manifest: bytes | None) -> Manifest:
    return msgspec.json.decode(manifest or b"{}", type=Manifest)


def _for_lua(entry: Entry) -> tuple[str, str, str, int, str, int]:
    """Lua's MessagePack has no binary type, and a list in Lua ends at its first nil."""
    history = (entry.history or b"").decode()
    return entry.id, entry.call_id, entry.body.decode(), entry.step or 0, history, entry.position


def _from_lua(packed: bytes) -> Entry:
    id_, call_id, body, step, history, position = msgspec.msgpack.decode(packed)
    return Entry(id_, call_id, body.encode(), step or None, history.encode() or None, position)


def _loss(position: int) -> str:
    return (
        "Redis lost its data. "
        f"The log goes on from the archive, which ended at position {position:,}; "
        "later events are gone. "
        "Find out why, and see docs/operations.md on backups after such a loss."
    )
