"""From a store URL to a Redis client that fails fast and never repeats a command by itself."""

import os
from typing import Any
from urllib.parse import urlsplit

from redis import Redis, Sentinel
from redis.backoff import NoBackoff
from redis.connection import parse_url
from redis.retry import Retry

from recovery.errors import ConfigError

TIMEOUT = 2.0  # seconds of silence after which a connection is given up


def connect(url: str) -> Redis:
    options = {
        "socket_timeout": TIMEOUT,
        "socket_connect_timeout": TIMEOUT / 4,
        "retry": Retry(NoBackoff(), 0),
    }
    secret = {"password": os.environ.get("RECOVERY_REDIS_PASSWORD")}
    try:
        if "+sentinel://" in url:
            return _through_sentinels(url, options, secret)
        return Redis.from_url(url, **options, **secret)
    except ValueError:
        raise ConfigError(
            "The store's URL cannot be read. Write redis://[USER:PASSWORD@]HOST:PORT/DB or "
            "redis+sentinel://[USER:PASSWORD@]HOST:PORT,HOST:PORT/SERVICE/DB."
        ) from None


def address(url: str) -> str:
    """The URL without its secrets."""
    scheme, _, rest = url.partition("://")
    return f"{scheme}://{rest.rpartition('@')[2].partition('?')[0]}"


def _through_sentinels(url: str, options: dict[str, Any], secret: dict[str, Any]) -> Redis:
    parts = urlsplit(url)
    login, at, hosts = parts.netloc.rpartition("@")
    service, _, database = parts.path.strip("/").partition("/")
    if not service:
        raise ValueError("no service name")
    given: dict[str, Any] = parse_url(f"redis://{login}{at}master/{database}?{parts.query}")  # type: ignore[no-untyped-call]
    del given["host"]
    sentinel_password = given.pop("sentinel_password", None)
    tls = {key: value for key, value in given.items() if key.startswith("ssl_")}
    if parts.scheme.startswith("rediss"):
        tls["ssl"] = True
    sentinels = Sentinel(
        [(host.hostname or "", host.port or 26379) for host in (urlsplit(f"//{h}") for h in hosts.split(","))],
        sentinel_kwargs={**options, **tls, "password": sentinel_password},
    )
    master: Redis = sentinels.master_for(service, **options | secret | given | tls)
    return master
