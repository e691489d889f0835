"""Connections to one SQLite file, which never outlive that file and never cross a fork.

SQLite goes on writing to a file that was deleted. It also applies a write-ahead log to whatever
file has the right name, which corrupts a backup that was moved into place. So the pool checks that
the files are still those that it opened, and leaves a note of which file the write-ahead log is
for.
"""

import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from recovery import atomic, forks
from recovery.errors import StoreRefused


class _Files(NamedTuple):
    """The device and inode of each file, or nothing where it is missing."""

    database: str
    write_ahead_log: str


class ConnectionPool:
    """Lends each thread a connection of its own. `set_up` is called on every new one.

    It is told whether the file has taken the place of the one that the pool had open.
    """

    def __init__(self, path: Path, set_up: Callable[[sqlite3.Connection, bool], None]) -> None:
        self._path = path
        self._set_up = set_up
        self._write_ahead_log = Path(f"{path}-wal")
        self._note = Path(f"{path}-wal-owner")
        self._all: list[sqlite3.Connection] = []
        self._idle: list[sqlite3.Connection] = []
        self._lending = threading.Lock()
        self._opened: _Files | None = None
        self._was_replaced = False
        forks.during_fork(self, ConnectionPool._closed)

    @contextmanager
    def connection(self, writes: bool) -> Iterator[sqlite3.Connection]:
        """Lends a connection.

        A block that `writes` fails if it turns out to have written to a lost file.
        """
        with self._lending:
            if self._all and self._files() != self._opened:
                self._close_all()
            connection = self._idle.pop() if self._idle else self._connect()
        try:
            yield connection
            if writes and self._files() != self._opened:
                raise self._gone()
        finally:
            self._idle.append(connection)

    def close(self) -> None:
        """Waits for the connections that are lent, and closes all."""
        with self._lending:
            self._close_all()

    @contextmanager
    def _closed(self) -> Iterator[None]:
        """A child that inherited an open file would believe that it held the parent's locks."""
        with self._lending:
            self._close_all()
            yield

    def _connect(self) -> sqlite3.Connection:
        if not self._all:
            self._require_own_write_ahead_log()
        if self._opened is None:
            atomic.touch(self._path, owner=self._path.parent)
        elif not self._path.exists():
            raise self._gone()
        connection = sqlite3.connect(
            f"{self._path.as_uri()}?mode=rw",
            uri=True,
            timeout=0,
            isolation_level=None,
            check_same_thread=False,
        )
        try:
            self._set_up(connection, self._was_replaced)
            self._was_replaced = False
            if not self._all:
                self._opened = self._files()
                self._leave_note(self._opened)
        except BaseException:
            connection.close()
            raise
        self._all.append(connection)
        return connection

    def _close_all(self) -> None:
        if not self._all:
            return
        while len(self._idle) < len(self._all):
            time.sleep(0.001)
        if self._files() != self._opened:
            self._was_replaced = True
            self._discard_write_ahead_log()
        for connection in self._all:
            connection.close()
        self._all.clear()
        self._idle.clear()
        if not self._write_ahead_log.exists():
            self._note.unlink(missing_ok=True)

    def _discard_write_ahead_log(self) -> None:
        """Its commits go into the file that they were made for, wherever that is now."""
        assert self._opened
        with suppress(sqlite3.Error):
            self._all[0].execute("PRAGMA wal_checkpoint(TRUNCATE)")
        if self._files().write_ahead_log in (self._opened.write_ahead_log, ""):
            Path(f"{self._path}-shm").unlink(missing_ok=True)
            self._write_ahead_log.unlink(missing_ok=True)

    def _leave_note(self, files: _Files) -> None:
        if self._noted() != files:
            with suppress(OSError):  # A store on a full disk can still be read.
                atomic.write(self._note, " ".join(files).encode(), owner=self._path)

    def _noted(self) -> _Files | None:
        try:
            database, _, write_ahead_log = self._note.read_text().partition(" ")
        except FileNotFoundError:
            return None
        return _Files(database, write_ahead_log)

    def _require_own_write_ahead_log(self) -> None:
        present = self._files()
        if not present.write_ahead_log:
            self._note.unlink(missing_ok=True)
        elif (
            (noted := self._noted())
            and noted.write_ahead_log == present.write_ahead_log
            and noted != present
        ):
            raise StoreRefused(
                f"{self._path} was replaced, "
                f"and {self._write_ahead_log.name} still belongs to the earlier file. "
                "A running service clears that within seconds. "
                f"If none runs, delete {self._path.name}-* to use "
                f"the new file alone, or only {self._note.name} if you restored the two together."
            )

    def _files(self) -> _Files:
        return _Files(_identity(self._path), _identity(self._write_ahead_log))

    def _gone(self) -> StoreRefused:
        return StoreRefused(
            f"{self._path} was deleted or replaced while in use. Restore a backup there, "
            "or restart the service to begin an empty log."
        )


def _identity(path: Path) -> str:
    try:
        status = os.stat(path)  # noqa: PTH116
    except FileNotFoundError:
        return ""
    return f"{status.st_dev}:{status.st_ino}"
