"""The default store: one private file, with every commit on disk before it is acknowledged."""

import sqlite3
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

from recovery import atomic
from recovery.errors import StoreRefused, StoreUnavailable
from recovery.store import base
from recovery.store.base import (
    COPYING,
    END,
    FORMAT,
    HOLD,
    LATEST,
    PAGE,
    PATIENCE,
    WRITE_PAGE,
    Entry,
    Recall,
    Store,
)
from recovery.store.shelf import FolderShelf, Shelf
from recovery.store.sqlite_pool import ConnectionPool

T = TypeVar("T")

QUICKLY_CHECKED = 2 * 1024**3  # bytes, which take some seconds to check

_APPLICATION = int.from_bytes(b"rcvy")
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS log (
    position INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    call_id TEXT NOT NULL,
    step INTEGER,
    history BLOB,
    body BLOB NOT NULL,
    UNIQUE (call_id, step)
);
CREATE TABLE IF NOT EXISTS documents (name TEXT PRIMARY KEY, body BLOB NOT NULL);
PRAGMA application_id = {_APPLICATION};
PRAGMA user_version = {FORMAT};
COMMIT;
"""
_COLUMNS = ", ".join(Entry._fields)
_DOCUMENT = "(SELECT body FROM documents WHERE name = ?)"
_HISTORY = "(SELECT history FROM log WHERE call_id = ? ORDER BY step DESC LIMIT 1)"
_BODY = "(SELECT body FROM log WHERE id = ?)"
_IS_WHOLE_LOG = (
    f"SELECT EXISTS (SELECT * FROM log) AND '{COPYING}' NOT IN (SELECT name FROM documents)"
)
_BUSY = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED)
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class SqliteStore(Store):
    """A live operation is one statement, since every step of SQLite gives up the GIL."""

    def __init__(self, path: Path, durable: bool = True) -> None:
        self.path = path.resolve()
        self._synchronous = "FULL" if durable else "OFF"
        self._is_outdated = True
        self._pool = ConnectionPool(self.path, self._set_up)

    @property
    def shelf(self) -> Shelf:
        return FolderShelf(Path(f"{self.path}-partitions"), owner=self.path)

    def exists(self) -> bool:
        return self.path.exists()

    def open(self, to_fill: bool = False) -> None:
        self._read("SELECT 1")

    def recall(self, call_ids: Collection[str], ids: Collection[str]) -> Recall:
        columns = ", ".join(
            [_DOCUMENT, _DOCUMENT, *[_HISTORY] * len(call_ids), *[_BODY] * len(ids)]
        )
        [(hold, latest, *found)] = self._read(f"SELECT {columns}", (HOLD, LATEST, *call_ids, *ids))
        return Recall(
            {
                call_id: history
                for call_id, history in zip(call_ids, found, strict=False)
                if history
            },
            {id_: body for id_, body in zip(ids, found[len(call_ids) :], strict=True) if body},
            hold,
            latest,
        )

    def append(
        self, entries: Sequence[Entry], patience: float = PATIENCE, urgent: bool = False
    ) -> set[str]:
        self._upgrade()
        rows = _slots(len(entries), "(?, ?, ?, ?, ?, NULL)")
        values = [*chain.from_iterable(entry[:-1] for entry in entries)]
        taken, last = self._write(
            f"INSERT OR IGNORE INTO log ({_COLUMNS}) VALUES {rows}", values, patience
        )
        if taken == len(entries):
            return {entry.id for entry in entries}
        newest = "SELECT id FROM log WHERE position <= ? ORDER BY position DESC LIMIT ?"
        return {id_ for (id_,) in self._read(newest, (last, taken))}

    def restore(self, entries: Sequence[Entry]) -> None:
        self._upgrade()
        insert = f"INSERT INTO log ({_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?)"
        free_id = "UPDATE log SET id = id || '@' || position WHERE id = ?"
        free_step = "UPDATE log SET step = NULL, history = NULL WHERE call_id = ? AND step >= ?"

        def transact(connection: sqlite3.Connection) -> None:
            connection.execute("BEGIN IMMEDIATE")
            with connection:
                for entry in entries:
                    try:
                        connection.execute(insert, entry)
                    except sqlite3.IntegrityError:
                        connection.execute(free_id, [entry.id])
                        connection.execute(free_step, [entry.call_id, entry.step])
                        connection.execute(insert, entry)

        self._attempt(transact, writes=True)

    def page(self, after: int, size: int = PAGE) -> list[Entry]:
        return [*map(Entry._make, self._past(after, size, _COLUMNS))]

    def bodies(self, after: int, size: int) -> Sequence[tuple[int, bytes]]:
        return self._past(after, size, "position, body")

    def position(self) -> int:
        return int(self._read("SELECT coalesce(max(position), 0) FROM log")[0][0])

    def find(self, ids: Collection[str]) -> dict[str, bytes]:
        return dict(
            self._read(f"SELECT id, body FROM log WHERE id IN ({_slots(len(ids))})", [*ids])
        )

    def calls(self, call_ids: Collection[str], after: int = 0, through: int = END) -> list[Entry]:
        # The plus keeps SQLite to the index of calls.
        wanted = f"call_id IN ({_slots(len(call_ids))}) AND +position > ? AND +position <= ?"
        rows = self._read(
            f"SELECT {_COLUMNS} FROM log WHERE {wanted} ORDER BY +position",
            [*call_ids, after, through],
        )
        return [*map(Entry._make, rows)]

    def remove(self, positions: Collection[int]) -> None:
        newest_first = sorted(positions, reverse=True)
        for start in range(0, len(newest_first), WRITE_PAGE):
            some = newest_first[start : start + WRITE_PAGE]
            self._write(f"DELETE FROM log WHERE position IN ({_slots(len(some))})", some)

    def purge(self) -> None:
        """Empties the write-ahead log of its old pages, which has to wait for every reader."""
        deadline = time.monotonic() + PATIENCE
        while self._read("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]:
            if time.monotonic() > deadline:
                raise StoreUnavailable(f"Another program is reading {self.path}. Close it.")
            time.sleep(0.01)

    def get(self, name: str) -> bytes | None:
        return next(
            (body for (body,) in self._read("SELECT body FROM documents WHERE name = ?", [name])),
            None,
        )

    def put(self, name: str, document: bytes | None) -> None:
        if document is None:
            self._write("DELETE FROM documents WHERE name = ?", [name])
        else:
            self._write("INSERT OR REPLACE INTO documents VALUES (?, ?)", [name, document])

    def add(self, name: str, document: bytes) -> bool:
        self._upgrade()
        added, _ = self._write("INSERT OR IGNORE INTO documents VALUES (?, ?)", [name, document])
        return bool(added)

    def names(self) -> list[str]:
        return [name for (name,) in self._read("SELECT name FROM documents ORDER BY name")]

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        from filelock import FileLock, Timeout

        self.open()
        file = Path(f"{self.path}-{name}.lock")
        try:
            atomic.touch(file, owner=self.path)
            held = FileLock(file, mode=atomic.PRIVATE).acquire(base.LOCK_PATIENCE, base.LOCK_POLL)
        except Timeout:
            raise base.lock_timeout(name) from None
        except OSError as error:
            raise StoreUnavailable(
                f"Cannot lock {file}: {error.strerror}. Check its owner and its folder."
            ) from None
        with held:
            yield

    def examine(self, thorough: bool = False) -> list[str]:
        warnings = []
        status = self.path.stat()
        if thorough or status.st_size <= QUICKLY_CHECKED:
            [(finding,)] = self._read("PRAGMA integrity_check(1)")
            if finding != "ok":
                raise self._damaged(finding.splitlines()[-1])
        else:
            warnings.append(
                f"{self.path} is too large to search for damage quickly. "
                "Run `recovery check --thorough` now and then."
            )
        if status.st_mode & 0o077:
            warnings.append(f"Other users can read {self.path}. Run `chmod 600` on it.")
        return warnings

    def close(self) -> None:
        self._pool.close()

    def _upgrade(self) -> None:
        """Format 2 changed no table, so a store that is only read can stay as it is."""
        if self._is_outdated:
            self._write(f"PRAGMA user_version = {FORMAT}", ())
            self._is_outdated = False

    def _past(self, after: int, size: int, columns: str) -> list[Any]:
        return self._read(
            f"SELECT {columns} FROM log WHERE position > ? ORDER BY position LIMIT ?", (after, size)
        )

    def _read(self, statement: str, values: Sequence[object] = ()) -> list[Any]:
        return self._attempt(
            lambda connection: connection.execute(statement, values).fetchall(), writes=False
        )

    def _write(
        self, statement: str, values: Sequence[object], patience: float = PATIENCE
    ) -> tuple[int, int | None]:
        """Gives how many rows were changed, and the last one inserted."""

        def execute(connection: sqlite3.Connection) -> tuple[int, int | None]:
            cursor = connection.execute(statement, values)
            return cursor.rowcount, cursor.lastrowid

        return self._attempt(execute, writes=True, patience=patience)

    def _attempt(
        self, work: Callable[[sqlite3.Connection], T], writes: bool, patience: float = PATIENCE
    ) -> T:
        """Polls a busy file itself, since SQLite's own handler lets writers starve."""
        deadline = time.monotonic() + patience
        while True:
            try:
                with self._pool.connection(writes) as connection:
                    return work(connection)
            except (sqlite3.Error, OSError) as error:
                code = getattr(error, "sqlite_errorcode", 0) & 0xFF
                if code in _DAMAGED:
                    raise self._damaged(error) from None
                if code not in _BUSY or time.monotonic() > deadline:
                    remedy = (
                        "Check that its folder exists, is writable and has room, "
                        "and that no program locks it"
                    )
                    raise StoreUnavailable(
                        f"Cannot use the store {self.path}: {error}. {remedy}."
                    ) from None
                time.sleep(0.0002)

    def _damaged(self, cause: object) -> StoreRefused:
        return StoreRefused(
            f"{self.path} is damaged, or is no store: {cause}. Restore a backup, or check the path."
        )

    def _set_up(self, connection: sqlite3.Connection, is_replacement: bool) -> None:
        application, version, tables = connection.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, "
            "pragma_user_version"
        ).fetchone()
        if tables and application != _APPLICATION:
            raise StoreRefused(
                f"{self.path} is another program's database. Point `store` at a new file."
            )
        base.check_format(version, self.path)
        if is_replacement and not (tables and connection.execute(_IS_WHOLE_LOG).fetchone()[0]):
            raise StoreRefused(
                f"{self.path} was replaced by an empty store or an unfinished copy. "
                "Put a whole backup there, "
                "or restart the service to begin an empty log."
            )
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute(f"PRAGMA synchronous = {self._synchronous}")
        # On macOS a plain sync stops at the drive's cache.
        connection.execute("PRAGMA fullfsync = ON")
        connection.execute("PRAGMA secure_delete = ON")
        if not tables:
            connection.executescript(_SCHEMA)
        self._is_outdated = 0 < version < FORMAT
        connection.execute(
            "SELECT count(*) FROM documents"
        ).fetchall()  # Opens the write-ahead log.


def _slots(count: int, slot: str = "?") -> str:
    return ", ".join([slot] * count)
