"""Moves the older part of a log from Redis to its archive, and goes on from there after a loss."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from recovery import atomic
from recovery.store.base import HOLD, LATEST, PAGE, VERSION, WRITE_PAGE, Entry
from recovery.store.redis import scripts
from recovery.store.redis.archive import Archive, Bookmark, Manifest
from recovery.store.redis.recent import Recent
from recovery.store.redis.server import RedisLink

# An entry stays in Redis at least this long: one night, however the clocks change.
OPEN_SECONDS = 23 * 3600
OPEN_VERSIONS = 14  # newest model versions that stay in Redis
PART = 10 * PAGE  # entries in one file of the archive, roughly at most

_logger = logging.getLogger("recovery")


class Archiver:
    """`root` is the folder in which each log has an archive of its own."""

    def __init__(self, server: RedisLink, recent: Recent, root: Path) -> None:
        self._server = server
        self._recent = recent
        self.root = root

    @property
    def archive(self) -> Archive:
        """It is the archive of the log that Redis held when it was last verified."""
        server = self._server
        return Archive(self.root / server.folder, server.address, server.confirm_locks)

    def tidy(self, now: float) -> None:
        """Moves closed days and old versions to the archive.

        A full Redis gives up the open day too.
        """
        self._recent.ensure_open()
        with self.changing() as manifest:
            position = self._recent.position()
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
                manifest.parts.append(self.archive.add(entries))
                self._record(manifest)
            self.archive.complete_index(manifest.parts)
            self._archive_versions(manifest)
            self.leave_bookmark()
            while archived := [
                e.position
                for e in self._recent.page(0, WRITE_PAGE)[1]
                if e.position <= manifest.last
            ]:
                self._recent.remove(archived)

    def catch_up(self, manifest: Manifest, position: int, to_fill: bool) -> None:
        """An archive that is ahead of Redis means that Redis has lost data.

        The log goes on from the archive.

        It goes on past the positions that were lost, or new labels would count as already learned.
        """
        listed = (manifest.parts, manifest.documents)
        self.archive.take_stock(manifest)
        bookmark = Bookmark() if to_fill else self.archive.bookmark()
        if (manifest.parts, manifest.documents) == listed and bookmark.position <= position:
            return
        manifest.loose = False
        manifest.recovered = None if to_fill else (time.time(), manifest.last)
        latest = max((int(name.removeprefix(VERSION)) for name in manifest.documents), default=0)
        pointers = [LATEST, latest, HOLD, min(bookmark.hold, latest)]
        given = [
            max(manifest.last, bookmark.position),
            msgspec.json.encode(manifest).decode(),
            *pointers,
        ]
        if self._server.run(scripts.CATCH_UP, given, urgent=True):
            self.archive.sign()
            if not to_fill:
                _logger.error(loss(manifest.last))

    @contextmanager
    def changing(self) -> Iterator[Manifest]:
        """Locks the archive, and first settles whatever an earlier holder left unfinished."""
        with self._server.leases.hold("archive"):
            atomic.remove_drafts(self.archive.folder)
            manifest = Manifest.decoded(self._server.read("GET", "archive"))
            if manifest.loose:
                self.archive.gather_loose_files(manifest)
            self.archive.require(manifest)
            self.archive.take_stock(manifest)
            self._record(manifest)
            yield manifest

    def leave_bookmark(self) -> None:
        """Notes in the archive where Redis stands, in case it loses its data."""
        self.archive.put_bookmark(
            Bookmark(self._recent.position(), int(self._recent.document(HOLD) or 0))
        )

    def _unarchived(self, after: int, closed: int) -> list[Entry]:
        entries: list[Entry] = []
        while (
            after < closed
            and len(entries) < PART
            and (page := self._recent.page(after, WRITE_PAGE)[1])
        ):
            entries += [entry for entry in page if entry.position <= closed]
            after = page[-1].position
        return entries

    def _archive_versions(self, manifest: Manifest) -> None:
        """Every version is copied, so that a model outlives a loss of Redis.

        Only old ones leave Redis.
        """
        latest = int(self._recent.document(LATEST) or 0)
        names = [name for name in self._recent.documents() if name.startswith(VERSION)]
        versions = [name for name in names if int(name.removeprefix(VERSION)) <= latest]
        for name in versions:
            if name not in manifest.documents:
                self.archive.put(name, self._recent.document(name) or b"")
        manifest.documents = sorted({*manifest.documents, *versions})
        self._record(manifest)
        held = int(self._recent.document(HOLD) or 0)
        for name in versions[:-OPEN_VERSIONS]:
            if int(name.removeprefix(VERSION)) != held:
                self._recent.write("HDEL", "documents", name)

    def _record(self, manifest: Manifest) -> None:
        self._server.write("SET", "archive", msgspec.json.encode(manifest))


def loss(position: int) -> str:
    """Tells of lost data, and of where the archive ended."""
    return (
        "Redis lost its data. "
        f"The log goes on from the archive, which ended at position {position:,}; "
        "later events are gone. "
        "Find out why, and see docs/stores.md on backups after such a loss."
    )
