"""A server's private folder, through which its processes share the last good settings and model.

Cleaners empty temporary folders, so it holds only copies: each process writes its own again.
"""

import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from recovery import atomic
from recovery.config.compiled import Config
from recovery.config.loading import parse_config
from recovery.models.format import Version
from recovery.models.layouts import decode_version
from service.http import keys
from service.http.keys import Keys

POLL_SECONDS = 0.2

_SETTINGS = "settings.json"
_VERSION = "version.json"
_WANTS_FINDINGS = "findings"


class LoadedFiles(msgspec.Struct, frozen=True):
    """The text of the user's files, as last found good. Both are empty until the bot starts."""

    config: str = ""
    keys: str = ""
    rejected: frozenset[str] = frozenset()
    """Which of the two files now holds something that could not be loaded."""


@dataclass
class Runtime:
    """One bot's. A worker starts with a copy of this, and so needs nothing from the folder."""

    path: Path
    """The user's file."""
    folder: Path
    name: str = ""
    """It is empty unless the server has several bots."""
    settings: LoadedFiles = field(default_factory=LoadedFiles)

    def config(self) -> Config:
        """Gives the last good config."""
        return parse_config(self.settings.config, self.path)

    def keys(self, text: str) -> Keys:
        """Gives the keys that the bot has if that is in its keys file."""
        return Keys.parse(text, keys.path_beside(self.path), is_one_of_many=bool(self.name))

    def ensure_folder(self) -> None:
        """Makes the folder again if it is gone.

        Its name is known by then, so another user may have taken it.
        """
        if not self.folder.exists():
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
        if self.folder.lstat().st_uid != os.geteuid():
            raise PermissionError(f"{self.folder} belongs to another user")

    def share_settings(self) -> None:
        """Puts this process's settings into the folder, unless they are there."""
        if self.shared_settings() != self.settings:
            atomic.write(self._file(_SETTINGS), msgspec.json.encode(self.settings))

    def shared_settings(self) -> LoadedFiles | None:
        """Gives the settings that the main process has put into the folder."""
        content = self._read(_SETTINGS)
        return msgspec.json.decode(content, type=LoadedFiles) if content else None

    def share_version(self, version: Version) -> None:
        """Keeps it for a worker that has to start while the store is down."""
        self.ensure_folder()
        atomic.write(self._file(_VERSION), msgspec.json.encode(version))

    def has_version(self) -> bool:
        """Says whether the folder still holds a model version."""
        return self._file(_VERSION).exists()

    def shared_version(self) -> Version | None:
        """Gives the version that a worker left in the folder."""
        content = self._read(_VERSION)
        return decode_version(content) if content else None

    def ask_for_findings(self) -> None:
        """Asks the main process to have the findings brought up to date."""
        with suppress(OSError):  # The page is shown all the same, and its next visit asks again.
            self.ensure_folder()
            self._file(_WANTS_FINDINGS).touch()

    def take_request_for_findings(self) -> bool:
        """Says whether new findings were asked for since the last call."""
        with suppress(OSError):
            self._file(_WANTS_FINDINGS).unlink()
            return True
        return False

    def _file(self, subject: str) -> Path:
        return self.folder / f"{self.name}-{subject}"

    def _read(self, name: str) -> bytes | None:
        self.ensure_folder()
        with suppress(FileNotFoundError):
            return self._file(name).read_bytes()
        return None
