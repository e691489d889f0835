"""`recovery serve`: the application under granian, with its scheduler."""

import logging
import os
import socket
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any

from granian.constants import HTTPModes, Interfaces
from granian.log import LogLevels
from granian.server import MPServer

from recovery.errors import ConfigError
from service.server import logs
from service.server.bots import Bot, start_bots
from service.server.connections import THREADS, raise_open_file_limit
from service.server.runtime import Runtime
from service.server.scheduler import Scheduler

DRAIN_SECONDS = 5

_logger = logging.getLogger(__name__)


class _Server(MPServer):
    bots: list[Bot]

    def signal_handler_reload(self, *_: object, **__: object) -> None:
        """Granian would replace its workers, and drop their queued connections.

        They follow the config anyway.
        """

    def _respawn_workers(self, *arguments: object, **options: object) -> None:
        """Granian gives up when a worker dies twice within seconds.

        A phone line should keep trying.

        This method is private to granian, so pyproject.toml pins its minor version.
        """
        _logger.error("a worker died, and is being replaced")
        for running in filter(None, (bot.running for bot in self.bots)):
            running.restarts.note()
        super()._respawn_workers(*arguments, **options)  # type: ignore[arg-type]
        self.respawned_wrks.clear()


def serve(paths: Sequence[Path], host: str, port: int, workers: int) -> None:
    """Serves one config, or several, until the process is stopped."""
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="recovery-"))
        address, _ = free_address(host, port)
        raise_open_file_limit()
        bots = [stack.enter_context(closing(bot)) for bot in start_bots(paths, Path(folder))]
        # Scoring is too small to share out, and idle BLAS threads spin.
        os.environ.update(PROMETHEUS_MULTIPROC_DIR=folder, OPENBLAS_NUM_THREADS="1")
        server = _Server(
            "recovery",
            address,
            port,
            interface=Interfaces.WSGI,
            http=HTTPModes.http1,
            websockets=False,
            workers=workers,
            blocking_threads=THREADS,
            backpressure=THREADS,
            respawn_failed_workers=True,
            workers_kill_timeout=DRAIN_SECONDS,
            log_level=LogLevels.error,
            log_dictconfig=logs.CONFIG,
        )
        server.bots = bots
        for bot in bots:
            bot.warn_of_ignored_keys()
        scheduler = Scheduler(bots)
        server.on_startup(scheduler.start)
        server.on_shutdown(scheduler.stop)
        _logger.info("serving on %s, with the dashboard at /dashboard", url(host, port))
        runtimes = [bot.runtime for bot in bots]
        server.serve(target_loader=partial(_load, runtimes, port), wrap_loader=False)


def free_address(host: str, port: int) -> tuple[str, int]:
    """Checks that a port is free, since granian would share it. Port 0 asks for any."""
    try:
        family, *_, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        with socket.create_server(address, family=family) as probe:
            return probe.getsockname()[:2]  # type: ignore[no-any-return]
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise ConfigError(
            f"Cannot listen on {host}, port {port}: {cause}. Choose another --port or --host."
        ) from None


def url(host: str, port: int) -> str:
    """Gives the server's base URL."""
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _load(runtimes: list[Runtime], port: int) -> Any:
    """Runs in the worker, so that the main process never loads the application."""
    from service.server.worker import load

    return load(runtimes, port)
