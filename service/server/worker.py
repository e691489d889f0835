"""One worker process: an engine for each bot, and a thread that follows the server's settings."""

import gc
import multiprocessing
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from wsgiref.types import WSGIApplication

from recovery.engine import DEADLINE, Engine
from recovery.errors import StoreUnavailable
from recovery.models.format import Version
from service.api.views import Shortcut
from service.app import create_app
from service.front import Front
from service.http.metrics import Metrics, SharedFiles
from service.http.service import Service
from service.server.connections import Watchdog
from service.server.logs import Complaint, logger_of
from service.server.runtime import POLL_SECONDS, LoadedFiles, Runtime


def load(runtimes: list[Runtime], port: int) -> WSGIApplication:
    """Starts even while a store is down, a config is broken or the server's folder is gone."""
    first = runtimes[0]
    first.ensure_folder()
    metric_files = SharedFiles(first.folder)
    bots = [_Served(runtime, metric_files) for runtime in runtimes]
    with ThreadPoolExecutor(len(bots)) as pool:  # A silent store holds up no other.
        services = [*filter(None, pool.map(_Served.start, bots))]
    front = Front(runtime.name for runtime in runtimes)
    if first.name:
        for service in services:
            front.add(service)
    app = Watchdog(front if first.name else Shortcut(create_app(services[0])), port)
    threading.Thread(target=_follow, args=(app, bots, front), name="settings", daemon=True).start()
    gc.freeze()  # What was loaded so far lives for good: spare the collector from walking it.
    gc.set_threshold(20_000)  # A request leaves many objects, and hardly a cycle among them.
    return app


def _follow(app: Watchdog, bots: list["_Served"], front: Front) -> None:
    """Ends the process with its parent, since an orphan would go on sharing the port."""
    parent = multiprocessing.parent_process()
    about_patrol = Complaint(logger_of(), "cannot watch the connections")
    while parent:
        parent.join(POLL_SECONDS)
        if not parent.is_alive():
            os._exit(1)
        with about_patrol.about(Exception):
            app.patrol()
        for bot in bots:
            bot.follow(on_start=front.add)


class _Served:
    """One bot in this worker."""

    def __init__(self, runtime: Runtime, metric_files: SharedFiles) -> None:
        self._runtime = runtime
        self._metric_files = metric_files
        self._service: Service | None = None
        self._shared_version: Version | None = None
        logger = logger_of(runtime.name)
        self._about_settings = Complaint(logger, "cannot follow the server's settings")
        self._about_outage = Complaint(logger, "cannot log an outage")

    def start(self) -> Service | None:
        """Gives nothing until the main process has started the bot."""
        runtime = self._runtime
        if not runtime.settings.config:
            return None
        engine = Engine(runtime.config(), patience=DEADLINE)
        try:
            engine.refresh()
        except StoreUnavailable:
            with suppress(OSError):
                engine.use_version(runtime.shared_version())
        metrics = Metrics(engine, lambda: runtime.settings.rejected, runtime.name)
        keys = runtime.keys(runtime.settings.keys)
        self._service = Service(engine, keys, metrics, runtime.ask_for_findings, runtime.name)
        return self._service

    def follow(self, on_start: Callable[[Service], None]) -> None:
        if service := self._service:
            with self._about_outage.about(Exception):
                service.engine.log_outage()
        with self._about_settings.about(Exception):
            earlier = self._runtime.settings
            self._runtime.settings = self._runtime.shared_settings() or earlier
            if service:
                self._take_changes(service, earlier)
                self._share_version(service.engine.policies.version)
                self._metric_files.renew_if_gone(service.metrics)
            elif service := self.start():
                on_start(service)

    def _take_changes(self, service: Service, earlier: LoadedFiles) -> None:
        settings = self._runtime.settings
        if settings.config != earlier.config:
            service.engine.reconfigure(self._runtime.config())
        if settings.keys != earlier.keys:
            service.use_keys(self._runtime.keys(settings.keys))

    def _share_version(self, version: Version | None) -> None:
        if version and (version is not self._shared_version or not self._runtime.has_version()):
            self._runtime.share_version(version)
            self._shared_version = version
