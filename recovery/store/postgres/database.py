"""One PostgreSQL database: a few connections, which fail fast and never repeat a statement."""

import select
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache
from typing import Any

import psycopg
from psycopg import errors
from psycopg.sql import Identifier

from recovery.errors import StoreRefused, StoreUnavailable
from recovery.forks import now_and_after_fork
from recovery.store import base
from recovery.store.leases import Leases, lock_lost
from recovery.store.postgres import statements
from recovery.store.postgres.url import PostgresUrl

CONNECTIONS = 4  # of one process, at most
BRIEFLY = 2.0  # seconds after which a connection is given up, where a live call waits for it

Rows = list[tuple[Any, ...]]

_REMEDIES: dict[type[Exception], str] = {
    errors.InsufficientPrivilege: "Make the user the database's owner, or give it a `schema`",
    errors.UndefinedTable: "Try again, which makes `recovery_shelf` anew. Restore any other table",
    errors.InvalidSchemaName: "Add `?schema=NAME` to the URL",
    errors.LockNotAvailable: "Check that its synchronous standby is up, and that nothing locks it",
}
_USUAL_REMEDY = "Check the URL, and that PostgreSQL is up and has room"


class Taken(StoreRefused):
    """An entry's position, id or step is in the log already."""


class _Connection(psycopg.Connection[tuple[Any, ...]]):
    """Without a limit, a frozen server would be waited for without end."""

    patience = BRIEFLY

    def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
        return super().wait(gen, interval, self.patience)

    def was_hung_up_on(self) -> bool:
        """A server says nothing to an idle connection, unless it is closing it."""
        poll = select.poll()
        poll.register(self, select.POLLIN)
        return bool(poll.poll(0))


class Database:
    """Runs the store's statements in one schema, which it sets up on first use."""

    def __init__(self, url: PostgresUrl) -> None:
        self.address = url.address
        self.leases = Leases(self._take_lock, self._keep_lock)
        self._url = url
        self._schema = Identifier(url.schema).as_string() if url.schema else None
        prefix = f"{self._schema}.recovery_" if url.schema else "recovery_"
        self._objects = {name: prefix + name for name in statements.OBJECTS}
        self._text = cache(lambda statement: statement.format_map(self._objects).encode())
        now_and_after_fork(self, Database._forget_connections)

    def _forget_connections(self) -> None:
        self._idle: list[_Connection] = []
        self._free = threading.BoundedSemaphore(CONNECTIONS)

    def read(self, statement: str, patience: float = base.PATIENCE, **values: object) -> Rows:
        """Runs a statement, and gives its rows."""
        with self._connection(patience) as connection:
            cursor = connection.execute(self._text(statement), values, binary=True)
            return cursor.fetchall() if cursor.rownumber is not None else []

    def write(self, statement: str, patience: float = base.PATIENCE, **values: object) -> Rows:
        """Runs a statement that changes something, if this thread still holds its locks."""
        return self.read(statement, patience, tokens=[*self.leases.tokens.values()], **values)

    def has_log(self) -> bool:
        """Looks, and creates nothing."""
        try:
            with closing(self._dial()) as connection:
                return bool(self._survey(connection)[0])
        except psycopg.Error as error:
            raise self._explained(error) from None

    def close(self) -> None:
        """Closes the idle connections."""
        with suppress(IndexError):
            while True:
                self._idle.pop().close()

    @contextmanager
    def _connection(self, patience: float) -> Iterator[_Connection]:
        if not self._free.acquire(timeout=patience):
            raise StoreUnavailable(f"{self.address} is too slow to answer. Check its load.")
        connection = None
        try:
            connection = self._idle_connection() or self._connect()
            connection.patience = patience
            yield connection
            self._idle.append(connection)
        except BaseException as error:
            if connection:
                connection.close()
            if not isinstance(error, psycopg.Error):
                raise
            self.close()  # After a failover, the others lead to the wrong server too.
            raise self._explained(error) from None
        finally:
            self._free.release()

    def _idle_connection(self) -> _Connection | None:
        with suppress(IndexError):
            while (connection := self._idle.pop()).was_hung_up_on():
                connection.close()
            return connection
        return None

    def _dial(self) -> _Connection:
        # A pooler in transaction mode may not know prepared statements.
        return _Connection.connect(autocommit=True, prepare_threshold=None, **self._url.options)

    def _connect(self) -> _Connection:
        connection = self._dial()
        try:
            self._set_up(connection)
        except BaseException:
            connection.close()
            raise
        return connection

    def _survey(self, connection: _Connection) -> tuple[Any, ...]:
        [found] = connection.execute(statements.SURVEY, self._objects | {"schema": self._schema})
        return found

    def _set_up(self, connection: _Connection) -> None:
        has_log, has_shelf, has_schema, fsync, isolation = self._survey(connection)
        if fsync == "off" and not self._url.accepts_data_loss:
            raise StoreRefused(
                f"{self.address} has `fsync` off, so a crash could lose what it acknowledged. "
                "Turn it on or, if your host keeps writes safe in another way, "
                "add `accept_data_loss=true` to the URL."
            )
        if isolation != "read committed":
            raise StoreRefused(
                f"{self.address} runs transactions as {isolation}, so writers would fail each "
                "other. Run: ALTER ROLE CURRENT_USER "
                "SET default_transaction_isolation = 'read committed'"
            )
        if has_log:
            [(found,)] = connection.execute(self._text(statements.FORMAT_OF))
            base.check_format(found, self.address)
        if not (has_log and has_shelf):
            lacks_schema = self._schema and not has_schema
            create = f"CREATE SCHEMA IF NOT EXISTS {self._schema};" if lacks_schema else ""
            connection.patience = base.PATIENCE
            connection.execute(statements.CREATE.format(create_schema=create, **self._objects))

    def _take_lock(self, name: str, token: str, seconds: int) -> bool:
        return bool(self.write(statements.TAKE_LOCK, name=name, token=token, seconds=seconds))

    def _keep_lock(self, name: str, token: str, seconds: int) -> None:
        statement = statements.KEEP_LOCK if seconds else statements.FREE_LOCK
        self.read(statement, BRIEFLY, tokens=[], token=token, seconds=seconds)

    def _explained(self, error: psycopg.Error) -> StoreUnavailable:
        """An error's detail may quote a row, so only its first line is kept."""
        if error.sqlstate == statements.LOCK_LOST:
            return lock_lost()
        if isinstance(error, errors.UniqueViolation):
            return Taken(f"Something else is writing to {self.address}. Stop it.")
        cause = str(error).partition("\n")[0].rstrip(".") or "it does not answer"
        remedy = _REMEDIES.get(type(error), _USUAL_REMEDY)
        return StoreUnavailable(f"Cannot use {self.address}: {cause}. {remedy}.")
