"""The default store: one private file, with every commit on disk before it is acknowledged."""

import sqlite3
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

from recovery.errors import StoreRefused, StoreUnavailable
from recovery.forks import now_and_after_fork
from recovery.store import contract
from recovery.store.contract import FORMAT, HOLD, LATEST, PAGE, PATIENCE, WRITE_PAGE, Entry, Recall, Store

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
_SERVING = f"(SELECT body FROM documents WHERE name IN ('{HOLD}', '{LATEST}') ORDER BY name = '{LATEST}' LIMIT 1)"
_HISTORY = "(SELECT history FROM log WHERE call_id = ? ORDER BY step DESC LIMIT 1)"
_BODY = "(SELECT body FROM log WHERE id = ?)"
_inherited: list[sqlite3.Connection] = []
_BUSY = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED)


def _slots(count: int, slot: str = "?") -> str:
    return ", ".join([slot] * count)


class SqliteStore(Store):
    """Each operation is one statement: every step of SQLite gives up the GIL, and must win it back."""

    def __init__(self, path: Path, durable: bool = True) -> None:
        self.path = path
        self._synchronous = "FULL" if durable else "OFF"
        self._idle: list[sqlite3.Connection] = []
        now_and_after_fork(self, SqliteStore._disown)

    def _disown(self) -> None:
        """A parent's connections may be neither used nor closed."""
        _inherited.extend(self._idle)
        self._idle = []

    def prepare(self) -> None:
        self._run("SELECT 1")

    def recall(self, call_ids: Collection[str], ids: Collection[str]) -> Recall:
        columns = ", ".join([_SERVING, *[_HISTORY] * len(call_ids), *[_BODY] * len(ids)])
        [(serving, *found)] = self._run(f"SELECT {columns}", (*call_ids, *ids))
        return Recall(
            {call_id: history for call_id, history in zip(call_ids, found, strict=False) if history},
            {id_: body for id_, body in zip(ids, found[len(call_ids) :], strict=True) if body},
            serving,
        )

    def append(self, entries: Sequence[Entry], patience: float = PATIENCE) -> set[str]:
        insert = f"INSERT OR IGNORE INTO log ({_COLUMNS}) VALUES {_slots(len(entries), '(?, ?, ?, ?, ?, ?)')}"
        _, taken, last = self._execute(insert, [*chain.from_iterable(entries)], patience)
        if taken == len(entries):
            return {entry.id for entry in entries}
        newest = "SELECT id FROM log WHERE position <= ? ORDER BY position DESC LIMIT ?"
        return {id_ for (id_,) in self._run(newest, (last, taken))}

    def page(self, after: int, size: int = PAGE) -> list[Entry]:
        return [*map(Entry._make, self._past(after, size, _COLUMNS))]

    def bodies(self, after: int) -> Sequence[tuple[int | None, bytes]]:
        return self._past(after, PAGE, "position, body")

    def position(self) -> int:
        return int(self._run("SELECT coalesce(max(position), 0) FROM log")[0][0])

    def find(self, ids: Collection[str]) -> dict[str, bytes]:
        return dict(self._run(f"SELECT id, body FROM log WHERE id IN ({_slots(len(ids))})", [*ids]))

    def call(self, call_id: str) -> list[bytes]:
        return [body for (body,) in self._run("SELECT body FROM log WHERE call_id = ? ORDER BY position", [call_id])]

    def erase(self, call_ids: Collection[str]) -> None:
        calls, size = [*call_ids], WRITE_PAGE // 10
        for start in range(0, len(calls), size):
            some = calls[start : start + size]
            self._run(f"DELETE FROM log WHERE call_id IN ({_slots(len(some))})", some)
        for _ in range(100):  # The write-ahead log holds old copies of the pages until it is emptied.
            if not self._run("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]:
                break
            time.sleep(0.01)

    def get(self, name: str) -> bytes | None:
        return next((body for (body,) in self._run("SELECT body FROM documents WHERE name = ?", [name])), None)

    def put(self, name: str, document: bytes | None) -> None:
        if document is None:
            self._run("DELETE FROM documents WHERE name = ?", [name])
        else:
            self._run("INSERT OR REPLACE INTO documents VALUES (?, ?)", [name, document])

    def names(self) -> list[str]:
        return [name for (name,) in self._run("SELECT name FROM documents ORDER BY name")]

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        from filelock import FileLock, Timeout

        try:
            held = FileLock(f"{self.path}.{name}.lock", mode=0o600).acquire(contract.LOCK_PATIENCE)
        except Timeout:
            raise contract.lock_timeout(name) from None
        with held:
            yield

    def problems(self) -> list[str]:
        found = [f"{text}. Restore a backup." for (text,) in self._run("PRAGMA quick_check(3)") if text != "ok"]
        if self.path.stat().st_mode & 0o077:
            found.append(f"Other users can read {self.path}. Run `chmod 600` on it.")
        return found

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def _past(self, after: int, size: int, columns: str) -> list[Any]:
        return self._run(f"SELECT {columns} FROM log WHERE position > ? ORDER BY position LIMIT ?", (after, size))

    def _run(self, statement: str, values: Sequence[object] = ()) -> list[Any]:
        return self._execute(statement, values, PATIENCE)[0]

    def _execute(self, statement: str, values: Sequence[object], patience: float) -> tuple[list[Any], int, int | None]:
        """Gives the rows, how many were changed, and the last one inserted.

        It polls a busy file itself: SQLite's own handler backs off for so long that writers starve.
        """
        deadline = time.monotonic() + patience
        while True:
            try:
                with self._connection() as connection:
                    cursor = connection.execute(statement, values)
                    return cursor.fetchall(), cursor.rowcount, cursor.lastrowid
            except (sqlite3.Error, OSError) as error:
                if getattr(error, "sqlite_errorcode", 0) & 0xFF not in _BUSY or time.monotonic() > deadline:
                    remedy = "Check that its folder exists, is writable and has room, and that no program locks it"
                    raise StoreUnavailable(f"Cannot use the store {self.path}: {error}. {remedy}.") from None
                time.sleep(0.0002)

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = self._connect()
        try:
            yield connection
        finally:
            self._idle.append(connection)

    def _connect(self) -> sqlite3.Connection:
        if not self.path.exists():
            self.path.touch(0o600)
        connection = sqlite3.connect(self.path, timeout=0, isolation_level=None, check_same_thread=False)
        try:
            self._admit(connection)
        except BaseException:
            connection.close()
            raise
        return connection

    def _admit(self, connection: sqlite3.Connection) -> None:
        application, version, tables = connection.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if tables and application != _APPLICATION:
            raise StoreRefused(f"{self.path} is another program's database. Point `store` at a new file.")
        contract.check_format(version, self.path)
        for setting in ("journal_mode = WAL", f"synchronous = {self._synchronous}", "secure_delete = ON"):
            connection.execute(f"PRAGMA {setting}")
        if not tables:
            connection.executescript(_SCHEMA)
