"""The store for several hosts. Under one prefix it keeps:

log        a stream of entries, whose ids are their positions
position   the last position
ids        a hash from event id to position
call:ID    a hash of the call's `step` and `history`, and a field for each of its positions
documents  a hash
archive    JSON: what has moved to the archive folder
format     the format version
"""

import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
from redis import RedisError, ResponseError

from recovery.config import Redis
from recovery.errors import StoreRefused, StoreUnavailable
from recovery.store import contract
from recovery.store.connection import address, connect
from recovery.store.contract import HOLD, LATEST, PAGE, PATIENCE, VERSION, WRITE_PAGE, Entry, Recall, Store

if TYPE_CHECKING:
    from recovery.store.archive import Archive

OPEN_SECONDS = 23 * 3600  # An entry stays in Redis at least this long: one night, however the clocks change.
OPEN_VERSIONS = 14  # newest model versions that stay in Redis
SLICE = 40  # entries that one script of a bulk job reads or removes
LOCK_SECONDS = 10  # after which a silent holder's lock is free

# Arguments and replies travel as one MessagePack string: redis-py packs each argument in Python.
_PRELUDE = "local p, given = ARGV[1], cmsgpack.unpack(ARGV[2])\n"
_SCRIPTS = {
    "recall": """
        local histories, entries = {}, {}
        for i, call in ipairs(given[1]) do histories[i] = redis.call('HGET', p..'call:'..call, 'history') end
        for i, id in ipairs(given[2]) do
            local at = redis.call('HGET', p..'ids', id)
            entries[i] = at and redis.call('XRANGE', p..'log', at, at)[1][2][6]
        end
        local serving = redis.call('HMGET', p..'documents', given[3], given[4])
        return {histories, entries, serving[1] or serving[2]}""",
    "append": """
        local taken, last = {}, tonumber(redis.call('GET', p..'position') or 0)
        for _, entry in ipairs(given) do
            local id, call, body, step, history, at = unpack(entry)
            local key = p..'call:'..call
            if redis.call('HEXISTS', p..'ids', id) == 0
                and (step == 0 or step > tonumber(redis.call('HGET', key, 'step') or 0)) then
                last = math.max(last + 1, at)
                at = string.format('%d', last)
                redis.call('XADD', p..'log', at..'-0', 'i', id, 'c', call, 'b', body, 's', step, 'h', history)
                redis.call('HSET', p..'ids', id, at)
                if step == 0 then redis.call('HSET', key, at, '')
                else redis.call('HSET', key, at, '', 'step', step, 'history', history) end
                taken[#taken + 1] = id
            end
        end
        if #taken > 0 then redis.call('SET', p..'position', string.format('%d', last)) end
        return taken""",
    "page": """
        local rows = {}
        for i, entry in ipairs(redis.call('XRANGE', p..'log', given[1], '+', 'COUNT', given[2])) do
            local f = entry[2]
            rows[i] = {f[2], f[4], f[6], tonumber(f[8]), f[10], tonumber(string.sub(entry[1], 1, -3))}
        end
        return {redis.call('GET', p..'archive'), cmsgpack.pack(rows)}""",
    "call": """
        local rows = {}
        for _, at in ipairs(redis.call('HKEYS', p..'call:'..given)) do
            if tonumber(at) then rows[#rows + 1] = {tonumber(at), redis.call('XRANGE', p..'log', at, at)[1][2][6]} end
        end
        return rows""",
    "remove": """
        for _, at in ipairs(given) do
            local entry = redis.call('XRANGE', p..'log', at, at)[1]
            if entry then
                local key = p..'call:'..entry[2][4]
                redis.call('XDEL', p..'log', entry[1])
                redis.call('HDEL', p..'ids', entry[2][2])
                redis.call('HDEL', key, at)
                if redis.call('HLEN', key) == 2 * redis.call('HEXISTS', key, 'step') then redis.call('DEL', key) end
            end
        end""",
}


class Manifest(msgspec.Struct):
    parts: list[int] = []
    documents: list[str] = []
    marks: list[tuple[float, int]] = []
    """The log's position at the time of each recent tidying."""


class RedisStore(Store):
    def __init__(self, url: str, archive: Path, options: Redis) -> None:
        self._redis: Any = connect(url)
        self._address, self._folder, self._options = address(url), archive, options
        self._prefix = f"{options.prefix}:"
        self._scripts = {name: self._redis.register_script(_PRELUDE + text) for name, text in _SCRIPTS.items()}
        self._prepared = False

    def prepare(self) -> None:
        with self._reaching(checked=False):
            contract.check_format(int(self._redis.get(self._prefix + "format") or 0), self._address)
            if not self._options.accept_data_loss and (risk := self._risk()):
                raise StoreRefused(f"{self._address} {risk}, or set `accept_data_loss = true` under [redis].")
            with suppress(ResponseError):  # A full Redis takes no writes, but can still be read.
                self._redis.set(self._prefix + "format", contract.FORMAT, nx=True)
        self._prepared = True

    def recall(self, call_ids: Collection[str], ids: Collection[str]) -> Recall:
        histories, bodies, serving = self._script("recall", [[*call_ids], [*ids], HOLD, LATEST])
        return Recall(
            {call_id: history for call_id, history in zip(call_ids, histories, strict=True) if history},
            {id_: body for id_, body in zip(ids, bodies, strict=True) if body},
            serving or None,
        )

    def append(self, entries: Sequence[Entry], patience: float = PATIENCE) -> set[str]:
        rows = [
            (e.id, e.call_id, e.body.decode(), e.step or 0, (e.history or b"").decode(), e.position or 0)
            for e in entries
        ]
        return {id_.decode() for id_ in self._script("append", rows)}

    def page(self, after: int, size: int = PAGE) -> list[Entry]:
        manifest, entries = self._open_page(after, size)
        if manifest.parts and after < manifest.parts[-1]:
            return self._archive(manifest).page(after, size) or self.page(manifest.parts[-1], size)
        return entries

    def position(self) -> int:
        return int(self._command("get", "position") or 0)

    def find(self, ids: Collection[str]) -> dict[str, bytes]:
        found = self.recall([], ids).bodies
        if (rest := {*ids} - found.keys()) and (manifest := self._manifest()).parts:
            found |= {entry.id: entry.body for entry in self._archive(manifest).having("id", rest)}
        return found

    def call(self, call_id: str) -> list[bytes]:
        bodies = dict(self._script("call", call_id))
        if (manifest := self._manifest()).parts:
            bodies |= {e.position: e.body for e in self._archive(manifest).having("call_id", [call_id])}
        return [bodies[position] for position in sorted(bodies)]

    def erase(self, call_ids: Collection[str]) -> None:
        with self.lock("archive"):
            if (manifest := self._manifest()).parts:
                self._archive(manifest).erase(call_ids)
            for call_id in call_ids:
                self._remove([int(at) for at in self._command("hkeys", f"call:{call_id}") if at.isdigit()])
        with suppress(RedisError):  # The append-only file keeps erased entries until it is rewritten.
            self._redis.bgrewriteaof()

    def get(self, name: str) -> bytes | None:
        document: bytes | None = self._command("hget", "documents", name)
        if document is None and name in self._manifest().documents:
            try:
                return self._document_path(name).read_bytes()
            except OSError as error:
                from recovery.store.archive import unreadable

                raise unreadable(self._folder, error) from None
        return document

    def put(self, name: str, document: bytes | None) -> None:
        if document is None:
            self._command("hdel", "documents", name)
        else:
            self._command("hset", "documents", name, document)

    def names(self) -> list[str]:
        return sorted({*map(bytes.decode, self._command("hkeys", "documents")), *self._manifest().documents})

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        lock = self._redis.lock(f"{self._prefix}lock:{name}", LOCK_SECONDS, thread_local=False)
        with self._reaching():
            if not lock.acquire(blocking_timeout=contract.LOCK_PATIENCE):
                raise contract.lock_timeout(name)
        done = threading.Event()

        def keep() -> None:
            while not done.wait(LOCK_SECONDS / 5):
                with suppress(RedisError):
                    lock.reacquire()

        threading.Thread(target=keep, daemon=True).start()
        try:
            yield
        finally:
            done.set()
            with suppress(RedisError):
                lock.release()

    def tidy(self, now: float) -> None:
        """Moves closed days and old versions to the archive, and trims them only once they are verified there."""
        with self.lock("archive"):
            manifest = self._manifest()
            closed = max((at for time, at in manifest.marks if time <= now - OPEN_SECONDS), default=0)
            manifest.marks = [*((t, at) for t, at in manifest.marks if at > closed), (now, self.position())]
            while entries := self._unarchived(manifest, closed):
                manifest.parts.append(self._archive(manifest).add(entries))
                self._record(manifest)
            self._archive_versions(manifest)
            last = max(manifest.parts, default=0)
            while done := [e.position for e in self._open_page(0, WRITE_PAGE)[1] if (e.position or 0) <= last]:
                self._remove(done)

    def problems(self) -> list[str]:
        with self._reaching():
            synced = self._redis.info("persistence")["aof_enabled"] and self._setting("appendfsync") == "always"
        if (manifest := self._manifest()).parts:
            self._archive(manifest).having("id", [""])
        if synced or self._options.accept_data_loss:
            return []
        return ["A power cut can lose acknowledged events. Set `appendonly yes` and `appendfsync always` in Redis."]

    def close(self) -> None:
        self._redis.close()

    def _risk(self) -> str | None:
        state = self._redis.info()
        if state.get("maxmemory_policy", "").startswith("allkeys"):
            return "may evict the log when it is full. Set its `maxmemory-policy` to `noeviction`"
        if not state.get("aof_enabled") and not self._setting("save"):
            return "keeps nothing on disk. Set `appendonly yes` in Redis"
        return None

    def _setting(self, name: str) -> str | None:
        try:
            return str(self._redis.config_get(name)[name])
        except ResponseError:  # Hosted Redis often hides CONFIG.
            return None

    def _unarchived(self, manifest: Manifest, closed: int) -> list[Entry]:
        entries: list[Entry] = []
        after = max(manifest.parts, default=0)
        while after < closed and len(entries) < 10 * PAGE and (page := self._open_page(after, WRITE_PAGE)[1]):
            entries += [entry for entry in page if (entry.position or 0) <= closed]
            after = page[-1].position or 0
        return entries

    def _archive_versions(self, manifest: Manifest) -> None:
        names = sorted(map(bytes.decode, self._command("hkeys", "documents")))
        held = self.get(HOLD)
        old = [name for name in names if name.startswith(VERSION)][:-OPEN_VERSIONS]
        old = [name for name in old if not held or int(name.removeprefix(VERSION)) != int(held)]
        for name in old:
            from recovery.store.archive import write_durably

            write_durably(self._document_path(name), self.get(name) or b"")
        manifest.documents = sorted({*manifest.documents, *old})
        self._record(manifest)
        for name in old:
            self.put(name, None)

    def _open_page(self, after: int, size: int) -> tuple[Manifest, list[Entry]]:
        """Entries still in Redis, and the manifest as it stood once they were read.

        Redis serves nobody else while a script runs, so each takes only a few.
        """
        entries: list[Entry] = []
        while True:
            manifest, packed = self._script("page", [str(after + 1), min(SLICE, size - len(entries))])
            rows = msgspec.msgpack.decode(packed)
            entries += [Entry(i, c, b.encode(), step or None, h.encode() or None, at) for i, c, b, step, h, at in rows]
            if not rows or len(entries) == size:
                return msgspec.json.decode(manifest or b"{}", type=Manifest), entries
            after = rows[-1][-1]

    def _remove(self, positions: Sequence[int | None]) -> None:
        for start in range(0, len(positions), SLICE):
            self._script("remove", [*map(str, positions[start : start + SLICE])])

    def _manifest(self) -> Manifest:
        return msgspec.json.decode(self._command("get", "archive") or b"{}", type=Manifest)

    def _record(self, manifest: Manifest) -> None:
        self._command("set", "archive", msgspec.json.encode(manifest))

    def _archive(self, manifest: Manifest) -> "Archive":
        from recovery.store.archive import Archive

        return Archive(self._folder, manifest.parts)

    def _document_path(self, name: str) -> Path:
        return self._folder / f"{name.replace('/', '-')}.json"

    def _script(self, name: str, given: object) -> Any:
        with self._reaching():
            return self._scripts[name](args=[self._prefix, msgspec.msgpack.encode(given)])

    def _command(self, command: str, key: str, *arguments: object) -> Any:
        with self._reaching():
            return getattr(self._redis, command)(self._prefix + key, *arguments)

    @contextmanager
    def _reaching(self, checked: bool = True) -> Iterator[None]:
        """After any failure the server is checked anew: it may be another one."""
        if checked and not self._prepared:
            self.prepare()
        try:
            yield
        except (RedisError, OSError) as error:
            self._prepared = False
            cause = str(error).rstrip(".")[:200]
            raise StoreUnavailable(
                f"Cannot use {self._address}: {cause}. Check that Redis is up and has room."
            ) from None
