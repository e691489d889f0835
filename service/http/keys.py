"""Keys by role, from the environment or else from a private file beside the config."""

import hashlib
import os
import secrets
from collections.abc import Mapping, Sequence
from io import StringIO
from pathlib import Path
from typing import Literal, Self

from dotenv import dotenv_values

from constraints import suggestion
from recovery import atomic
from recovery.errors import ConfigError

Role = Literal["bot", "analyst", "admin"]
VARIABLES: dict[Role, str] = {
    "bot": "RECOVERY_BOT_KEY",
    "analyst": "RECOVERY_ANALYST_KEY",
    "admin": "RECOVERY_ADMIN_KEY",
}
SECOND = "_2"
"""Ends the name of a role's second key, which lets it change keys with no gap."""

_ALL_VARIABLES = [variable + ending for variable in VARIABLES.values() for ending in ("", SECOND)]


class Keys:
    """Each role's one or two keys."""

    def __init__(self, by_role: Mapping[Role, Sequence[str]]) -> None:
        self.by_role = by_role
        self._roles: dict[bytes, Role] = {}
        for role, keys in by_role.items():
            for key in keys:
                if self._roles.setdefault(_digest(key), role) != role:
                    raise ConfigError(
                        "Two roles have the same key, so a bot could act as an analyst. "
                        "Give each its own."
                    )

    @classmethod
    def load(cls, config: Path) -> Self:
        """Gives the keys that a server of that config would start with."""
        return cls.parse(ensure_file(config), path_beside(config))

    @classmethod
    def parse(cls, text: str, file: Path, is_one_of_many: bool = False) -> Self:
        """Takes the text of the keys file.

        Where the environment has the same variable, that wins. But the environment is common to all
        bots of a server, so one of many takes from it only the roles that its own file lacks.
        """
        own = _variables(text)
        common = {name: key for name in _ALL_VARIABLES if (key := _from_environment(name))}
        if is_one_of_many:
            common = {
                name: key for name, key in common.items() if name.removesuffix(SECOND) not in own
            }
        values = own | common
        for variable in values:
            if (
                variable.startswith("RECOVERY_")
                and "KEY" in variable
                and variable not in _ALL_VARIABLES
            ):
                raise ConfigError(
                    f"{file}: {variable} is not known.{suggestion(variable, _ALL_VARIABLES)}"
                )
        for variable in VARIABLES.values():
            if not values.get(variable):
                raise ConfigError(
                    f"{file} lacks {variable}. "
                    "Add it, or delete the file and restart to get new keys."
                )
        return cls(
            {
                role: [*filter(None, [values[name], values.get(name + SECOND)])]
                for role, name in VARIABLES.items()
            }
        )

    def role(self, key: str) -> Role | None:
        """Looks up a hash, so that the time taken says nothing about the key."""
        return self._roles.get(_digest(key))


def path_beside(config: Path) -> Path:
    """Gives the path of a config's keys file."""
    return config.with_suffix(".keys")


def ensure_file(config: Path, is_one_of_many: bool = False) -> str:
    """Generates the keys file if it is needed and is not there, and gives its text."""
    file = path_beside(config)
    if not all(map(_from_environment, VARIABLES.values())):
        needed = [v for v in VARIABLES.values() if not (is_one_of_many and _from_environment(v))]
        text = "".join(f"{variable}={secrets.token_hex(20)}\n" for variable in needed)
        try:
            atomic.create(file, text.encode(), owner=config if config.exists() else None)
        except OSError as error:
            raise _unusable(file, error) from None
    return read(file)


def read(file: Path) -> str:
    """Gives the keys file's text, or none if there is no file or the environment has all keys."""
    try:
        return file.read_text("utf-8-sig", errors="replace") if file.exists() else ""
    except OSError as error:
        if all(map(_from_environment, VARIABLES.values())):
            return ""
        raise _unusable(file, error) from None


def overruled_by(text: str) -> list[str]:
    """Names the environment's keys that one of many bots ignores, if that is in its keys file."""
    return [name for name in _variables(text) if name in _ALL_VARIABLES and _from_environment(name)]


def forget_copies_in_environment(text: str) -> None:
    """Lets the file rule the keys that a shell loaded from it, so that changing them works."""
    for variable, key in _variables(text).items():
        if variable in _ALL_VARIABLES and _from_environment(variable) == key:
            os.environ.pop(variable, None)


def _variables(text: str) -> dict[str, str]:
    return {
        name: key or ""
        for name, key in dotenv_values(stream=StringIO(text), interpolate=False).items()
    }


def _from_environment(variable: str) -> str:
    return os.environ.get(variable, "").strip()


def _unusable(file: Path, error: OSError) -> ConfigError:
    return ConfigError(f"Cannot use {file}: {error.strerror}. Set {', '.join(VARIABLES.values())}.")


def _digest(key: str) -> bytes:
    return hashlib.blake2s(key.encode()).digest()
