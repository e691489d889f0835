"""A store for several hosts: recent entries in Redis, and older ones in an archive on disk."""

import logging
import time
from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from recovery.config.schema import RedisSection
from recovery.errors import StoreRefused
from recovery.store import base
from recovery.store.base import END, HOLD, LATEST, PAGE, PATIENCE, Entry, Recall, Store
from recovery.store.redis import archive, scripts
from recovery.store.redis.archive import Manifest
from recovery.store.redis.archiver import Archiver, loss
from recovery.store.redis.recent import SLICE, Recent, for_lua
from recovery.store.redis.server import RedisLink
from recovery.store.shelf import Shelf

LOSS_SHOWN_SECONDS = 7 * 86_400  # for which `examine` tells of lost data

_logger = logging.getLogger("recovery")


class RedisStore(Store):
    """It checks the server anew whenever it has lost sight of it."""

    def __init__(self, url: str, archive_root: Path, options: RedisSection) -> None:
        self._server = RedisLink(url, options)
        self._recent = Recent(self._server, self._open)
        self._archiver = Archiver(self._server, self._recent, archive_root)
        self._prefix = options.prefix
        self._to_fill = False

    @property
    def shelf(self) -> Shelf:
        self._recent.ensure_open()
        return self._archiver.archive.shelf()

    def open(self, to_fill: bool = False) -> None:
        self._to_fill = to_fill
        self._server.trusted = False
        self._recent.ensure_open()

    def recall(self, call_ids: Collection[str], ids: Collection[str]) -> Recall:
        histories, bodies, (hold, latest) = self._recent.run(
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
            id_.decode()
            for id_ in self._recent.run(scripts.APPEND, [*map(for_lua, entries)], urgent)
        }

    def restore(self, entries: Sequence[Entry]) -> None:
        self._recent.run(scripts.RESTORE, [*map(for_lua, entries)])

    def page(self, after: int, size: int = PAGE) -> list[Entry]:
        manifest, entries = self._recent.page(after, size)
        if after < manifest.last:
            return self._archiver.archive.page(manifest.parts, after, size) or self.page(
                manifest.last, size
            )
        return entries

    def position(self) -> int:
        return self._recent.position()

    def find(self, ids: Collection[str]) -> dict[str, bytes]:
        found = self.recall([], ids).bodies
        if rest := {*ids} - found.keys():
            found |= {
                entry.id: entry.body
                for entry in self._archiver.archive.having(
                    self._recent.manifest().parts, "id", rest
                )
            }
        return found

    def calls(self, call_ids: Collection[str], after: int = 0, through: int = END) -> list[Entry]:
        recent = self._recent.calls([*call_ids], after, through)
        parts = self._recent.manifest().parts_between(after, through)
        archived = self._archiver.archive.having(parts, "call_id", call_ids)
        by_position = {entry.position: entry for entry in recent + archived}
        return [by_position[at] for at in sorted(by_position) if after < at <= through]

    def remove(self, positions: Collection[int]) -> None:
        self._recent.ensure_open()
        with self._archiver.changing() as manifest:
            self._recent.remove(positions)
            self._archiver.archive.remove(
                manifest.parts, [position for position in positions if position <= manifest.last]
            )

    def purge(self) -> None:
        self._recent.opened(self._server.rewrite_files)

    def get(self, name: str) -> bytes | None:
        document = self._recent.document(name)
        if document is None and name in self._recent.manifest().documents:
            return self._archiver.archive.get(name)
        return document

    def put(self, name: str, document: bytes | None) -> None:
        if document is None:
            self._recent.write("HDEL", "documents", name)
        else:
            self._recent.write("HSET", "documents", name, document)
        if name == HOLD:
            with suppress(OSError):  # The next night tries again, and fails aloud.
                self._archiver.leave_bookmark()

    def add(self, name: str, document: bytes) -> bool:
        return name not in self._recent.manifest().documents and bool(
            self._recent.write("HSETNX", "documents", name, document)
        )

    def names(self) -> list[str]:
        return sorted({*self._recent.documents(), *self._recent.manifest().documents})

    def lock(self, name: str) -> AbstractContextManager[None]:
        self._recent.ensure_open()
        return self._server.leases.hold(name)

    def tidy(self, now: float) -> None:
        self._archiver.tidy(now)

    def examine(self, thorough: bool = False) -> list[str]:
        manifest = self._recent.manifest()
        self._archiver.archive.examine(manifest.parts)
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
            warnings.append(loss(manifest.recovered[1]))
        return warnings

    def close(self) -> None:
        self._server.close()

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
        manifest = Manifest.decoded(server.read("GET", "archive"))
        if manifest.loose and (manifest.parts or manifest.documents):
            with suppress(StoreRefused), self._archiver.changing():  # Deciding needs no archive.
                pass
        else:
            self._archiver.catch_up(manifest, int(position or 0), self._to_fill)
        server.trusted = True

    def _first_folder(self, is_empty: bool) -> str:
        """A backup that is restored after a loss takes over the archive that is left."""
        if not is_empty:
            return archive.new_folder(self._prefix)
        if self._server.folder:
            _logger.error("%s was emptied while in use", self._server.address)
        own = archive.own_folder(self._archiver.root, self._prefix, self._server.address)
        if not own and not self._to_fill:
            archive.refuse_doubtful_files(self._archiver.root, self._prefix, self._server.address)
        return own or archive.new_folder(self._prefix)
