"""Whether a Redis server keeps all that we acknowledge, and how to clear its files."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from redis import ResponseError

from recovery.errors import StoreUnavailable

REWRITE_PATIENCE = 300.0  # seconds to wait for Redis to rewrite a file
_AT_WORK = ("aof_rewrite_in_progress", "aof_rewrite_scheduled", "rdb_bgsave_in_progress")


class Requirement(NamedTuple):
    """A setting of Redis without which acknowledged events can be lost."""

    setting: str
    safe: str
    is_met_by: Callable[[str], bool]
    risk: str


REQUIREMENTS = [
    Requirement(
        "maxmemory-policy",
        "noeviction",
        lambda policy: not policy.startswith("allkeys"),
        "may evict the log when it is full",
    ),
    Requirement(
        "appendonly", "yes", "yes".__eq__, "loses all since its last snapshot when it is killed"
    ),
    Requirement("appendfsync", "always", "always".__eq__, "answers before a write is on disk"),
    Requirement(
        "no-appendfsync-on-rewrite", "no", "no".__eq__, "stops syncing while it rewrites its files"
    ),
]


class Durability(NamedTuple):
    """What a server revealed of itself."""

    unmet: list[Requirement]
    unverified: list[Requirement]
    has_replicas: bool


def durability(client: Any) -> Durability:
    """Asks both INFO and CONFIG, since a hosted Redis may hide either, wholly or in part."""
    state = _info(client)
    told = {
        "maxmemory-policy": state.get("maxmemory_policy"),
        "appendonly": {0: "no", 1: "yes"}.get(state.get("aof_enabled", -1)),
    }
    found = Durability([], [], has_replicas=bool(state.get("connected_slaves")))
    for requirement in REQUIREMENTS:
        value = told.get(requirement.setting) or _setting(client, requirement.setting)
        if not value:
            found.unverified.append(requirement)
        elif not requirement.is_met_by(value):
            found.unmet.append(requirement)
    return found


def rewrite_files(client: Any) -> None:
    """Has the server write its files anew from memory, and waits for that.

    A refusal is a ResponseError.
    """
    state = _once_idle(client)
    if state.get("aof_enabled"):
        _rewrite(client, "BGREWRITEAOF", "aof_last_bgrewrite_status")
    # Nothing tells whether an old snapshot lies about, so any server that keeps files writes a new
    # one.
    if state.get("aof_enabled") or state.get("rdb_saves") or _setting(client, "save") != "":
        _rewrite(client, "BGSAVE", "rdb_last_bgsave_status")


def _rewrite(client: Any, command: str, outcome: str) -> None:
    """A rewrite that is already under way began before the removal, so it does not count."""
    while True:
        try:
            client.execute_command(command)
            break
        except ResponseError as error:
            if not any(busy in str(error) for busy in ("in progress", "is active")):
                raise
        _once_idle(client)
    if _once_idle(client).get(outcome) != "ok":
        raise StoreUnavailable(
            "Redis failed to rewrite its files. See its log, and check that its disk has room."
        )


def _once_idle(client: Any) -> dict[str, Any]:
    deadline = time.monotonic() + REWRITE_PATIENCE
    while time.monotonic() < deadline:
        state: dict[str, Any] = client.info("persistence")
        if "aof_enabled" not in state:
            raise ResponseError("INFO says nothing of persistence")
        if not any(map(state.get, _AT_WORK)):
            return state
        time.sleep(0.02)
    raise StoreUnavailable(
        f"Redis has been rewriting its files for {REWRITE_PATIENCE:g} s. Wait for it to finish."
    )


def _info(client: Any) -> dict[str, Any]:
    with suppress(ResponseError):
        return dict(client.info())
    return {}


def _setting(client: Any, name: str) -> str | None:
    with suppress(ResponseError, KeyError):
        return str(client.config_get(name)[name])
    return None
