"""A server's private folder, through which its processes share the last good config and model."""

import os
from dataclasses import dataclass
from pathlib import Path

import msgspec

from recovery.model import Version
from recovery.setup import Setup

POLL_SECONDS = 0.2


@dataclass(frozen=True)
class Runtime:
    config: Path
    """The user's file."""
    folder: Path

    @property
    def good_config(self) -> Path:
        return self.folder / "config.toml"

    def keep_config(self, text: str) -> None:
        self._replace(self.good_config, text.encode())

    def config_stamp(self) -> tuple[int, int]:
        status = self.good_config.stat()
        return status.st_ino, status.st_mtime_ns

    def setup(self) -> Setup:
        return Setup.parse(self.good_config.read_text("utf-8"), self.config)

    def keep_version(self, version: Version) -> None:
        """For a worker that has to start while the store is down."""
        self._replace(self.folder / "version.json", msgspec.json.encode(version))

    def version(self) -> Version | None:
        path = self.folder / "version.json"
        return msgspec.json.decode(path.read_bytes(), type=Version) if path.exists() else None

    def ask_for_survey(self) -> None:
        (self.folder / "survey").touch()

    def take_survey_request(self) -> bool:
        asked = (self.folder / "survey").exists()
        (self.folder / "survey").unlink(missing_ok=True)
        return asked

    def _replace(self, path: Path, content: bytes) -> None:
        draft = path.with_suffix(f".{os.getpid()}")
        draft.write_bytes(content)
        draft.replace(path)
