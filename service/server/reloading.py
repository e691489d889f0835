"""Follows a running server's config and keys file, and keeps the last good text of each."""

from collections.abc import Callable
from dataclasses import dataclass

from msgspec.structs import replace

from recovery.config.loading import parse_config, read_config
from recovery.errors import ConfigError
from service.http import keys
from service.server.logs import Complaint, logger_of
from service.server.runtime import Runtime


@dataclass
class _File:
    """`name` is its field in the settings.

    `check` raises a ConfigError at a text that must not be loaded.
    """

    name: str
    read: Callable[[], str]
    check: Callable[[str], object]
    seen: str
    handled: str

    def changed_text(self) -> str | None:
        """A change counts once it has stood still, so that a file being written is never loaded."""
        try:
            text = self.read()
        except ConfigError:
            text = ""
        is_settled = text == self.seen
        self.seen = text
        if not is_settled or text == self.handled:
            return None
        self.handled = text
        return text


class Reloader:
    """Runs in the main process, and hands what it loads to the workers."""

    def __init__(self, runtime: Runtime) -> None:
        self.config = runtime.config()
        self._runtime = runtime
        self._logger = logger_of(runtime.name)
        self._complaint = Complaint(self._logger, "changed settings cannot reach the workers")
        settings = runtime.settings
        keys_file = keys.path_beside(runtime.path)
        self._files = [
            _File(
                "config",
                lambda: read_config(runtime.path),
                self._take_config,
                settings.config,
                settings.config,
            ),
            _File("keys", lambda: keys.read(keys_file), runtime.keys, settings.keys, settings.keys),
        ]

    def poll(self) -> None:
        """Loads what has changed."""
        for file in self._files:
            if (text := file.changed_text()) is not None:
                self._load(file, text)
        with self._complaint.about(OSError):
            self._runtime.share_settings()

    def _load(self, file: _File, text: str) -> None:
        settings = self._runtime.settings
        try:
            file.check(text)
        except ConfigError as error:
            self._runtime.settings = replace(settings, rejected=settings.rejected | {file.name})
            self._logger.error("the %s file was not reloaded: %s", file.name, error)
        else:
            self._runtime.settings = replace(
                settings, rejected=settings.rejected - {file.name}, **{file.name: text}
            )
            self._logger.info("the %s file was reloaded", file.name)

    def _take_config(self, text: str) -> None:
        config = parse_config(text, self._runtime.path)
        if (config.store, config.redis) != (self.config.store, self.config.redis):
            raise ConfigError("`store` and [redis] cannot change in a running server. Restart it.")
        self.config = config
