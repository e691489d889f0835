"""Where the log and the model versions live. Nothing else does I/O on state."""

from importlib.util import find_spec
from pathlib import Path

from recovery.config.schema import RedisSection
from recovery.errors import ConfigError
from recovery.store.base import Store


def open_store(url: str, folder: Path, options: RedisSection) -> Store:
    """Gives a store that connects when it is first used. Relative paths start at `folder`."""
    scheme, _, rest = url.partition("://")
    if scheme == "sqlite" and rest.startswith("/") and rest not in ("/", "/:memory:"):
        from recovery.store.sqlite import SqliteStore

        return SqliteStore(folder / rest[1:])
    if scheme in ("redis", "rediss", "redis+sentinel", "rediss+sentinel"):
        from recovery.store.redis.store import RedisStore

        return RedisStore(url, folder / options.archive, options)
    if scheme in ("postgresql", "postgres"):
        if not find_spec("psycopg"):
            raise ConfigError("PostgreSQL needs psycopg. Install the `postgres` extra.")
        from recovery.store.postgres.store import PostgresStore

        return PostgresStore(url)
    raise ConfigError(
        "The store must be sqlite:///FILE, postgresql://HOST/DB, redis://HOST, "
        "rediss://HOST or redis+sentinel://HOSTS/NAME."
    )
