"""One Redis server: writes that count only once they are safe, and locks that fence."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from hashlib import sha1
from typing import Any

import msgspec
from redis import RedisError, ResponseError
from redis.exceptions import NoScriptError, OutOfMemoryError

from recovery.config.schema import RedisSection
from recovery.errors import StoreRefused, StoreUnavailable
from recovery.store.leases import Leases, lock_lost
from recovery.store.redis import connection, persistence, scripts
from recovery.store.redis.scripts import Script
from recovery.store.urls import address

REPLICA_MILLISECONDS = 1000  # that a write waits to reach a replica


class LogChanged(StoreUnavailable):
    """Redis no longer holds the log that was opened. The script did nothing."""


class RedisLink:
    """Runs the store's scripts under one prefix."""

    def __init__(self, url: str, options: RedisSection) -> None:
        self.address = address(url)
        self.folder = ""
        """Once this is set, a script runs only on the log that has this folder in the archive."""
        self.trusted = False
        """False after any failure or new connection, since the server may now be another one."""
        self._client: Any = connection.connect(url, on_connect=self._distrust)
        self._options = options
        self._has_sentinels = connection.has_sentinels(url)
        self.leases = Leases(self._take_lock, self._keep_lock)
        self.awaits_replica = False

    def verify(self) -> list[str]:
        """Refuses a server that may lose acknowledged writes.

        Gives the settings that it had to take on trust.
        """
        with self._reaching():
            found = persistence.durability(self._client)
        if self._options.accept_data_loss:
            return []
        if found.unmet:
            remedy = " and ".join(f"`{unmet.setting} {unmet.safe}`" for unmet in found.unmet)
            raise StoreRefused(
                f"{self.address} {found.unmet[0].risk}. Set {remedy} in Redis, "
                "or `accept_data_loss = true` under [redis]."
            )
        unverified = [f"`{hidden.setting} {hidden.safe}`" for hidden in found.unverified]
        vouched = "durability" in self._options.vouch_for
        if unverified and not vouched:
            raise StoreRefused(
                f"{self.address} hides its settings, so these could not be verified: "
                f"{', '.join(unverified)}. "
                "If your host keeps every acknowledged write, "
                'set `vouch_for = ["durability"]` under [redis].'
            )
        self.awaits_replica = self._has_sentinels or (found.has_replicas and not vouched)
        return unverified

    def run(self, script: Script, given: object, urgent: bool = False) -> Any:
        """Runs a script. A write needs this thread's locks, and if `urgent` no free memory."""
        return self._run(script, given, urgent, self.leases.tokens if script.writes else {})

    def read(self, command: str, key: str, *arguments: str) -> Any:
        """Runs one command that changes nothing."""
        return self._run(scripts.READ, [command, key], False, {}, arguments)

    def write(self, command: str, key: str, *arguments: str | bytes) -> Any:
        """Runs one command that changes something. It is for housekeeping, and so is urgent."""
        return self._run(scripts.WRITE, [command, key], True, self.leases.tokens, arguments)

    def is_full(self) -> bool:
        """Says whether Redis refuses ordinary writes for want of memory."""
        with self._reaching():
            try:
                self._client.set(f"{self._options.prefix}:nothing", "", xx=True)
            except OutOfMemoryError:
                return True
        return False

    def confirm_locks(self) -> None:
        """Raises StoreRefused if this thread has lost a lock."""
        self.write("DEL", "nothing")

    def rewrite_files(self) -> None:
        """Has the server and its sentinels' replicas drop deleted data from their files."""
        with self._reaching():
            replicas = connection.replicas(self._client)
            if replicas:
                self._replicated(
                    ("INCRBY", f"{self._options.prefix}:position", 0), copies=len(replicas)
                )
            try:
                for client in (self._client, *replicas):
                    persistence.rewrite_files(client)
            except ResponseError as error:
                if "erasure" not in self._options.vouch_for:
                    raise StoreRefused(
                        f"{self.address} will not rewrite its files: {_cause(error)}. "
                        "Allow INFO, BGREWRITEAOF and "
                        "BGSAVE or, if your host rewrites them, "
                        'add "erasure" to `vouch_for` under [redis].'
                    ) from None
            finally:
                for replica in replicas:
                    replica.close()

    def close(self) -> None:
        """Closes the connections."""
        self._client.close()

    def _take_lock(self, name: str, token: str, seconds: int) -> bool:
        return bool(self.run(scripts.TAKE_LOCK, [name, token, seconds], urgent=True))

    def _keep_lock(self, name: str, token: str, seconds: int) -> None:
        self._run(scripts.KEEP_LOCK, [name, token, seconds], True, {})

    def _run(
        self,
        script: Script,
        given: object,
        urgent: bool,
        locks: dict[str, str],
        more: tuple[str | bytes, ...] = (),
    ) -> Any:
        folder = "" if script.opens else self.folder
        packed = msgspec.msgpack.encode([f"{self._options.prefix}:", folder, locks, urgent, given])
        command = ("EVALSHA", _digest(script), 0, packed, *more)
        with self._reaching():
            try:
                return self._send(command, script.writes)
            except NoScriptError:
                self._client.script_load(script.text)
                return self._send(command, script.writes)

    def _send(self, command: tuple[object, ...], writes: bool) -> Any:
        if writes and self.awaits_replica:
            return self._replicated(command, copies=1)
        return self._client.execute_command(*command)

    def _replicated(self, command: tuple[object, ...], copies: int) -> Any:
        """WAIT speaks only for the writes of its own connection, so the two travel together."""
        pipeline = self._client.pipeline(transaction=False)
        reply, reached = (
            pipeline.execute_command(*command).wait(copies, REPLICA_MILLISECONDS).execute()
        )
        if reached < copies:
            self._distrust()
            raise StoreUnavailable(
                f"No replica of {self.address} confirmed the write, so a failover could lose it. "
                "Start a replica."
            )
        return reply

    def _distrust(self) -> None:
        self.trusted = False

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except (RedisError, OSError) as error:
            self._distrust()
            if scripts.CHANGED in str(error):
                raise LogChanged(f"{self.address} was emptied while in use. Try again.") from None
            if scripts.LOCK_LOST in str(error):
                raise lock_lost() from None
            raise StoreUnavailable(
                f"Cannot use {self.address}: {_cause(error)}. Check that Redis is up and has room."
            ) from None


@cache
def _digest(script: Script) -> str:
    return sha1(script.text.encode(), usedforsecurity=False).hexdigest()


def _cause(error: Exception) -> str:
    """A pipeline's error quotes the command, which may hold a caller's words."""
    return str(error).rpartition("of pipeline caused error: ")[2].rstrip(".")[:200]
