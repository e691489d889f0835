"""Keys by role: from the environment, or else generated once into a private file beside the config."""

import hashlib
import os
import secrets
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Literal

from recovery.errors import ConfigError

Role = Literal["bot", "analyst", "admin"]
VARIABLES: dict[Role, str] = {
    "bot": "RECOVERY_BOT_KEY",
    "analyst": "RECOVERY_ANALYST_KEY",
    "admin": "RECOVERY_ADMIN_KEY",
}


class Keys:
    def __init__(self, by_role: Mapping[Role, str]) -> None:
        if len({*by_role.values()}) < len(by_role):
            raise ConfigError("Two roles have the same key, so a bot could act as an analyst. Give each its own.")
        self.by_role = by_role
        self._roles = {_digest(key): role for role, key in by_role.items()}

    @classmethod
    def load(cls, config: Path) -> "Keys":
        given = {role: os.environ.get(variable, "").strip() for role, variable in VARIABLES.items()}
        stored = {} if all(given.values()) else _stored(path_beside(config))
        if missing := [v for role, v in VARIABLES.items() if not (given[role] or stored.get(v))]:
            raise ConfigError(f"{path_beside(config)} lacks {missing[0]}. Add it, or delete the file to get new keys.")
        return cls({role: given[role] or stored[variable] for role, variable in VARIABLES.items()})

    def role(self, key: str) -> Role | None:
        """Looks up a hash, so that the time taken says nothing about the key."""
        return self._roles.get(_digest(key))


def path_beside(config: Path) -> Path:
    return config.with_suffix(".keys")


def _digest(key: str) -> bytes:
    return hashlib.blake2s(key.encode()).digest()


def _stored(path: Path) -> dict[str, str]:
    try:
        if not path.exists():
            with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft, suppress(FileExistsError):
                draft.writelines(f"{variable}={secrets.token_hex(20)}\n" for variable in VARIABLES.values())
                draft.flush()
                os.link(draft.name, path)  # Appears whole, and only once, however many processes start.
        pairs = (line.partition("=") for line in path.read_text().splitlines())
    except OSError as error:
        raise ConfigError(f"Cannot use {path}: {error.strerror}. Set {', '.join(VARIABLES.values())}.") from None
    return {name.strip(): key.strip() for name, _, key in pairs}
