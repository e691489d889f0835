"""A PostgreSQL store's URL: libpq's own, with two more parameters."""

import re
from typing import Any, NamedTuple, Self
from urllib.parse import unquote

import psycopg
from psycopg.conninfo import conninfo_to_dict

from recovery.errors import ConfigError

_DEFAULTS = {
    "connect_timeout": 2,
    "target_session_attrs": "read-write",  # Of several hosts, the primary.
    "fallback_application_name": "recovery-bandit",
}


class PostgresUrl(NamedTuple):
    """`options` are for libpq."""

    options: dict[str, Any]
    schema: str | None
    accepts_data_loss: bool

    @classmethod
    def parse(cls, url: str) -> Self:
        """Its errors never quote the URL, which may hold a password."""
        base, _, query = url.partition("?")
        parameters = dict(pair.partition("=")[::2] for pair in query.split("&") if pair)
        schema = unquote(parameters.pop("schema", "")) or None
        accepts_data_loss = parameters.pop("accept_data_loss", "") == "true"
        rest = "&".join(f"{name}={value}" for name, value in parameters.items())
        try:
            options = _DEFAULTS | conninfo_to_dict(f"{base}?{rest}")
        except (psycopg.Error, UnicodeError):
            options = {}
        if not options or base.count("@") > 1 or "@" in str(options.get("dbname")):
            raise ConfigError(
                "The store's URL cannot be read. Write postgresql://USER:PASSWORD@HOST:PORT/DB, "
                "with only libpq's parameters and `schema`. Percent-encode the password, "
                "or give it in PGPASSWORD."
            )
        if schema and not re.fullmatch(r"[\w.-]{1,63}", schema, re.ASCII):
            raise ConfigError(
                "The store's `schema` may have up to 63 letters, digits, dots, - and _. Rename it."
            )
        return cls(options, schema, accepts_data_loss)

    @property
    def address(self) -> str:
        """It names the server, the database and the schema, and holds no secret."""
        host = self.options.get("host", "")
        port = self.options.get("port", "5432")
        database = self.options.get("dbname", self.options.get("user", ""))
        schema = f"?schema={self.schema}" if self.schema else ""
        return f"postgresql://{host}:{port}/{database}{schema}"
