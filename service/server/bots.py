"""The bots of a server, as its main process sees them."""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from recovery.config.loading import parse_config, read_config
from recovery.errors import ConfigError, RecoveryError, StoreUnavailable
from recovery.store.base import DERIVED, Store
from recovery.store.opening import open_store
from service.http import keys
from service.server.logs import Complaint, logger_of
from service.server.reloading import Reloader
from service.server.restarts import Restarts
from service.server.runtime import LoadedFiles, Runtime


class Running(NamedTuple):
    """What a bot has once it has started."""

    store: Store
    reloader: Reloader
    restarts: Restarts


class SharedStore(ConfigError):
    """Two bots of one server name the same log."""


class Bot:
    """It starts once its config, its keys and its store are all fit for use."""

    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self.running: Running | None = None
        self.logger = logger_of(runtime.name)
        self._claim = f"{DERIVED}served-by/{runtime.folder.name}"
        self._complaint = Complaint(self.logger, "the bot cannot start")

    def start(self) -> None:
        """Raises a RecoveryError if it cannot."""
        runtime = self.runtime
        text = read_config(runtime.path)
        config = parse_config(text, runtime.path)
        store = open_store(config.store, config.path.parent, config.redis)
        try:
            store.prepare()
            if runtime.name:
                self._require_alone_in(store)
            keys_text = keys.ensure_file(runtime.path, is_one_of_many=bool(runtime.name))
            runtime.keys(keys_text)
        except RecoveryError:
            store.close()
            raise
        runtime.settings = LoadedFiles(text, keys_text)
        restarts = Restarts(store)
        restarts.note()
        restarts.log()
        self.running = Running(store, Reloader(runtime), restarts)

    def try_to_start(self) -> None:
        """Starts it if it has not started and now can, and else logs why not."""
        if not self.running:
            with self._complaint.about(RecoveryError):
                self.start()

    def warn_of_ignored_keys(self) -> None:
        """Alone in a server, the bot would have taken the environment's."""
        if self.runtime.name and (names := keys.overruled_by(self.runtime.settings.keys)):
            self.logger.warning(
                "%s in the environment does not open this bot, which has its own in %s. "
                "To use the environment's, delete that line",
                " and ".join(names),
                keys.path_beside(self.runtime.path).name,
            )

    def close(self) -> None:
        """Closes its store."""
        if self.running:
            if self.runtime.name:
                with suppress(StoreUnavailable):
                    self.running.store.put(self._claim, None)
            self.running.store.close()

    def _require_alone_in(self, store: Store) -> None:
        """It leaves its name in the store, since two URLs may lead to one log."""
        name = self.runtime.name
        store.add(self._claim, name.encode())
        if (first := (store.get(self._claim) or b"").decode()) != name:
            raise SharedStore(
                f"The bots `{first}` and `{name}` have the same store. Give each its own, "
                'as with store = "sqlite:///{bot}.db", `?schema={bot}` in a PostgreSQL URL, '
                "or a `prefix` under [redis]."
            )


def start_bots(paths: Sequence[Path], folder: Path) -> list[Bot]:
    """Raises a RecoveryError if none can start, or if they cannot be served together."""
    names = _names(paths) if len(paths) > 1 else [""]
    runtimes = (Runtime(p.absolute(), folder, name) for p, name in zip(paths, names, strict=True))
    bots = [Bot(runtime) for runtime in runtimes]
    for path in paths:
        with suppress(ConfigError):  # It is met again when the bot starts.
            keys.forget_copies_in_environment(keys.read(keys.path_beside(path)))
    with ThreadPoolExecutor(len(bots)) as pool:  # A silent store holds up no other.
        errors = [each.exception() for each in [pool.submit(bot.start) for bot in bots]]
    for error in filter(None, errors):
        if all(errors) or isinstance(error, SharedStore) or not isinstance(error, RecoveryError):
            raise error
    return bots


def _names(paths: Sequence[Path]) -> list[str]:
    by_name: dict[str, Path] = {}
    for path in paths:
        if not path.exists():
            raise ConfigError(f"There is no {path}. Check each --config.")
        if not re.fullmatch(r"\w[\w.-]*", path.stem, re.ASCII):
            raise ConfigError(
                f"{path}: a bot is named after its file, so use only letters, digits, - and _."
            )
        if other := by_name.get(path.stem.lower()):
            raise ConfigError(f"{other} and {path} would be bots of one name. Rename one file.")
        by_name[path.stem.lower()] = path
    return [path.stem for path in paths]
