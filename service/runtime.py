"""A server's private folder, through which its processes share the last good settings and model.

Cleaners empty temporary folders, so it holds only copies: each process writes its own again.
"""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from recovery import atomic
from recovery.model import Version
from recovery.setup import Setup
from service import keys
from service.keys import Keys

POLL_SECONDS = 0.2

_SETTINGS = "settings.json"
_VERSION = "version.json"
_SURVEY = "survey"


class Settings(msgspec.Struct, frozen=True):
    """The text of the user's files, as last found good."""

    config: str
    keys: str
    rejected: frozenset[str] = frozenset()
    """Which of the two files now holds something that could not be loaded."""


@dataclass
class Runtime:
    """A worker gets a copy of this when it starts, so it needs nothing from the folder to do so."""

    config: Path
    """The user's file."""
    folder: Path
    settings: Settings

    def setup(self) -> Setup:
        return Setup.parse(self.settings.config, self.config)

    def keys(self) -> Keys:
        return Keys.parse(self.settings.keys, keys.path_beside(self.config))

    def ensure_folder(self) -> None:
        """Makes the folder again if it is gone. Its name is known by then, so another user may have taken it."""
        if not self.folder.exists():
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
        if self.folder.lstat().st_uid != os.geteuid():
            raise PermissionError(f"{self.folder} belongs to another user")

    def share_settings(self) -> None:
        """Puts this process's settings into the folder, unless they are there."""
        if self.shared_settings() != self.settings:
            atomic.write(self.folder / _SETTINGS, msgspec.json.encode(self.settings))

    def shared_settings(self) -> Settings | None:
        content = self._read(_SETTINGS)
        return msgspec.json.decode(content, type=Settings) if content else None

    def share_version(self, version: Version) -> None:
        """Keeps it for a worker that has to start while the store is down."""
        self.ensure_folder()
        atomic.write(self.folder / _VERSION, msgspec.json.encode(version))

    def has_version(self) -> bool:
        return (self.folder / _VERSION).exists()

    def shared_version(self) -> Version | None:
        content = self._read(_VERSION)
        return msgspec.json.decode(content, type=Version) if content else None

    def ask_for_survey(self) -> None:
        with suppress(OSError):  # The page is shown all the same, and its next visit asks again.
            self.ensure_folder()
            (self.folder / _SURVEY).touch()

    def take_survey_request(self) -> bool:
        with suppress(OSError):
            (self.folder / _SURVEY).unlink()
            return True
        return False

    def _read(self, name: str) -> bytes | None:
        self.ensure_folder()
        with suppress(FileNotFoundError):
            return (self.folder / name).read_bytes()
        return None
