"""The store for several hosts that share nothing but a PostgreSQL database."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any

from recovery.store import base
from recovery.store.base import END, HOLD, LATEST, PAGE, PATIENCE, WRITE_PAGE, Entry, Recall, Store
from recovery.store.postgres import statements
from recovery.store.postgres.database import BRIEFLY, Database, Rows, Taken
from recovery.store.postgres.url import PostgresUrl
from recovery.store.shelf import Shelf


class PostgresStore(Store):
    """A write is acknowledged once the server has it on disk, and any synchronous standby too."""

    def __init__(self, url: str) -> None:
        self._database = Database(PostgresUrl.parse(url))
        self._documents = _Table(self._database, "documents")

    @property
    def shelf(self) -> Shelf:
        return _Table(self._database, "shelf")

    def exists(self) -> bool:
        return self._database.has_log()

    def open(self, to_fill: bool = False) -> None:
        self.position()

    def recall(self, call_ids: Collection[str], ids: Collection[str]) -> Recall:
        rows = self._database.read(
            statements.RECALL, BRIEFLY, call_ids=_encoded(call_ids), ids=_encoded(ids)
        )
        found: dict[str, dict[str, bytes]] = {"history": {}, "body": {}, HOLD: {}, LATEST: {}}
        for kind, key, value in rows:
            if value:
                found[kind][key.decode()] = value
        if found["body"]:  # A primary that restarts shows commits which no standby has confirmed.
            self.append([], BRIEFLY)
        return Recall(found["history"], found["body"], found[HOLD].get(""), found[LATEST].get(""))

    def append(
        self, entries: Sequence[Entry], patience: float = PATIENCE, urgent: bool = False
    ) -> set[str]:
        taken = self._database.write(
            statements.APPEND, max(patience, BRIEFLY), count=len(entries), **_columns(entries)
        )
        return {id_.decode() for (id_,) in taken}

    def restore(self, entries: Sequence[Entry]) -> None:
        try:
            self._insert(entries)
        except Taken:
            for entry in entries:
                self._database.write(statements.FREE_ID, id=entry.id.encode())
                call_id = entry.call_id.encode()
                self._database.write(statements.FREE_STEP, call_id=call_id, step=entry.step)
                self._insert([entry])

    def page(self, after: int, size: int = PAGE) -> list[Entry]:
        return _entries(self._database.read(statements.PAGE, after=after, size=size))

    def bodies(self, after: int, size: int) -> Sequence[tuple[int, bytes]]:
        return self._database.read(statements.BODIES, after=after, size=size)

    def position(self) -> int:
        [(position,)] = self._database.read(statements.POSITION, BRIEFLY)
        return int(position)

    def find(self, ids: Collection[str]) -> dict[str, bytes]:
        rows = self._database.read(statements.FIND, ids=_encoded(ids))
        return {id_.decode(): body for id_, body in rows}

    def calls(self, call_ids: Collection[str], after: int = 0, through: int = END) -> list[Entry]:
        rows = self._database.read(
            statements.CALLS, call_ids=_encoded(call_ids), first=after + 1, last=through
        )
        return _entries(rows)

    def remove(self, positions: Collection[int]) -> None:
        newest_first = sorted(positions, reverse=True)
        for start in range(0, len(newest_first), WRITE_PAGE):
            some = newest_first[start : start + WRITE_PAGE]
            self._database.write(statements.REMOVE, positions=some)

    def purge(self) -> None:
        """Frees the space for reuse, which is as far as a client can go."""
        self._database.read(statements.VACUUM, base.LOCK_PATIENCE)

    def get(self, name: str) -> bytes | None:
        return self._documents.get(name)

    def put(self, name: str, document: bytes | None) -> None:
        if document is None:
            self._documents.remove([name])
        else:
            self._documents.put(name, document)

    def add(self, name: str, document: bytes) -> bool:
        return self._documents.add(name, document)

    def names(self) -> list[str]:
        return sorted(self._documents.names())

    def lock(self, name: str) -> AbstractContextManager[None]:
        return self._database.leases.hold(name)

    def examine(self, thorough: bool = False) -> list[str]:
        self.close()  # A new connection checks the server's settings.
        self.open()
        return []

    def close(self) -> None:
        self._database.close()

    def _insert(self, entries: Sequence[Entry]) -> None:
        positions = [entry.position for entry in entries]
        self._database.write(
            statements.RESTORE, position=positions, last=positions[-1], **_columns(entries)
        )


class _Table(Shelf):
    """A table of names and their contents."""

    def __init__(self, database: Database, name: str) -> None:
        self._database = database
        self._name = name

    def names(self) -> set[str]:
        return {name for (name,) in self._database.read(self._on(statements.NAMES))}

    def get(self, name: str) -> bytes | None:
        rows = self._database.read(self._on(statements.GET), name=name)
        return next((body for (body,) in rows), None)

    def put(self, name: str, content: bytes) -> None:
        self._database.write(self._on(statements.PUT), name=name, body=content)

    def add(self, name: str, content: bytes) -> bool:
        return bool(self._database.write(self._on(statements.ADD), name=name, body=content))

    def remove(self, names: Collection[str]) -> None:
        if names:
            self._database.write(self._on(statements.DELETE), names=[*names])

    def _on(self, statement: str) -> str:
        return statement.replace("{named}", f"{{{self._name}}}")


def _encoded(texts: Iterable[str]) -> list[bytes]:
    return [*map(str.encode, texts)]


def _columns(entries: Sequence[Entry]) -> dict[str, Any]:
    return {
        "id": [entry.id.encode() for entry in entries],
        "call_id": [entry.call_id.encode() for entry in entries],
        "body": [entry.body for entry in entries],
        "step": [entry.step for entry in entries],
        "history": [entry.history for entry in entries],
    }


def _entries(rows: Rows) -> list[Entry]:
    return [Entry(id_.decode(), call_id.decode(), *rest) for id_, call_id, *rest in rows]
