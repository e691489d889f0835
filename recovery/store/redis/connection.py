"""From a store URL to a Redis client that fails fast and never repeats a command by itself."""

import os
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from redis import Redis, Sentinel
from redis.backoff import NoBackoff
from redis.connection import parse_url
from redis.retry import Retry
from redis.sentinel import SentinelConnectionPool, SentinelManagedSSLConnection

from recovery.errors import ConfigError

TIMEOUT = 2.0  # seconds of silence after which a connection is given up
_SHARED_WITH_REPLICAS = ("username", "password", "socket_timeout", "socket_connect_timeout", "ssl_")


def connect(url: str, on_connect: Callable[[], None]) -> Redis:
    """Makes a client, which connects when it is first used.

    `on_connect` follows every new connection.
    """

    def greet(connection: Any) -> None:
        connection.on_connect()
        on_connect()

    options = {
        "socket_timeout": TIMEOUT,
        "socket_connect_timeout": TIMEOUT / 4,
        "retry": Retry(NoBackoff(), 0),
    }
    of_master = {"password": os.environ.get("RECOVERY_REDIS_PASSWORD"), "redis_connect_func": greet}
    try:
        if has_sentinels(url):
            return _through_sentinels(url, options, of_master)
        return Redis.from_url(url, **options, **of_master)
    except ValueError:
        raise ConfigError(
            "The store's URL cannot be read. Write redis://[USER:PASSWORD@]HOST:PORT/DB or "
            "redis+sentinel://[USER:PASSWORD@]HOST:PORT,HOST:PORT/SERVICE/DB."
        ) from None


def has_sentinels(url: str) -> bool:
    """Says whether the URL names sentinels, and not the server itself."""
    return urlsplit(url).scheme.endswith("+sentinel")


def replicas(client: Redis) -> list[Redis]:
    """Gives a client for each replica that the sentinels see alive, and none without sentinels."""
    pool: Any = client.connection_pool
    if not isinstance(pool, SentinelConnectionPool):
        return []
    options = {
        name: value
        for name, value in pool.connection_kwargs.items()
        if name.startswith(_SHARED_WITH_REPLICAS)
    }
    tls = pool.connection_class is SentinelManagedSSLConnection
    found = pool.sentinel_manager.discover_slaves(pool.service_name)
    return [Redis(host, port, ssl=tls, **options) for host, port in found]


def _through_sentinels(url: str, options: dict[str, Any], of_master: dict[str, Any]) -> Redis:
    parts = urlsplit(url)
    login, at, hosts = parts.netloc.rpartition("@")
    service, _, database = parts.path.strip("/").partition("/")
    if not service:
        raise ValueError("no service name")
    given: dict[str, Any] = parse_url(f"redis://{login}{at}master/{database}?{parts.query}")  # type: ignore[no-untyped-call]
    del given["host"]
    login_to_sentinels = {
        part: given.pop(f"sentinel_{part}", None) for part in ("username", "password")
    }
    tls = {key: value for key, value in given.items() if key.startswith("ssl_")}
    if parts.scheme.startswith("rediss"):
        tls["ssl"] = True
    sentinels = Sentinel(
        [
            (host.hostname or "", host.port or 26379)
            for host in (urlsplit(f"//{h}") for h in hosts.split(","))
        ],
        sentinel_kwargs=options | tls | login_to_sentinels,
    )
    master: Redis = sentinels.master_for(service, **options | of_master | given | tls)
    return master
