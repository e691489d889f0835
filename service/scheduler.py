"""The main process's periodic jobs: follow the config file, and start the nightly job and surveys."""

import logging
import os
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime

from apscheduler.schedulers.background import BackgroundScheduler

from nightly import schedule
from recovery import setup as setups
from recovery.errors import ConfigError, StoreUnavailable
from recovery.setup import Setup
from recovery.store import Store
from service.runtime import POLL_SECONDS, Runtime

DUE_SECONDS = 2.0  # between looks at whether training is due
RETRY_SECONDS = 600.0  # after a nightly job that failed
SURVEY_REST = 5  # times as long as a survey took

_GENTLE = {"NUMPY_MADVISE_HUGEPAGE": "0"}  # Clearing a huge page holds a core that a request may want.
_logger = logging.getLogger(__name__)


class Scheduler:
    """Asks "is it due?" often, and does not trust a cron trigger with clock changes or downtime."""

    def __init__(self, runtime: Runtime, text: str, store: Store) -> None:
        self._runtime, self._store, self._setup = runtime, store, Setup.parse(text, runtime.config)
        self._seen = self._handled = text
        self._not_before = {"night": 0.0, "survey": 0.0}
        self._running: set[subprocess.Popen[bytes]] = set()
        self._scheduler = BackgroundScheduler(timezone=UTC, job_defaults={"coalesce": True, "misfire_grace_time": None})
        jobs: dict[Callable[[], None], float] = {
            self._follow_config: POLL_SECONDS,
            self._survey: POLL_SECONDS,
            self._night: DUE_SECONDS,
        }
        for job, seconds in jobs.items():
            self._scheduler.add_job(job, "interval", seconds=seconds, next_run_time=datetime.now(UTC))

    def start(self) -> None:
        self._scheduler.start()

    def stop(self) -> None:
        self._scheduler.shutdown(wait=False)
        for process in [*self._running]:
            process.terminate()

    def _follow_config(self) -> None:
        """A change counts once it has stood still, so that a file being written is never loaded."""
        try:
            text = setups.read(self._runtime.config)
        except ConfigError:
            text = ""
        settled, self._seen = text == self._seen, text
        if not settled or text == self._handled:
            return
        self._handled = text
        try:
            setup = Setup.parse(text, self._runtime.config)
            if (setup.config.store, setup.config.redis) != (self._setup.config.store, self._setup.config.redis):
                raise ConfigError("`store` and [redis] cannot change in a running server. Restart it.")
        except ConfigError as error:
            _logger.error("the config was not reloaded: %s", error)
        else:
            self._setup = setup
            self._runtime.keep_config(text)
            _logger.info("the config was reloaded")

    def _night(self) -> None:
        try:
            due = time.time() >= self._not_before["night"] and schedule.is_due(self._setup, self._store, time.time())
        except StoreUnavailable:
            return
        if due and not self._run("night"):
            self._not_before["night"] = time.time() + RETRY_SECONDS

    def _survey(self) -> None:
        if (start := time.time()) >= self._not_before["survey"] and self._runtime.take_survey_request():
            self._run("survey")
            self._not_before["survey"] = time.time() + SURVEY_REST * max(0.0, time.time() - start - 2)

    def _run(self, chore: str) -> bool:
        command = [
            sys.executable,
            "-P",
            "-m",
            "service.chores",
            chore,
            str(self._runtime.config),
            str(self._runtime.folder),
        ]
        self._running.add(process := subprocess.Popen(command, stdin=subprocess.DEVNULL, env=os.environ | _GENTLE))
        _lower_priority(process.pid)
        try:
            return process.wait() == 0
        finally:
            self._running.discard(process)


def _lower_priority(process: int) -> None:
    with suppress(AttributeError, OSError):
        os.setpriority(os.PRIO_PROCESS, process, 19)
        os.sched_setscheduler(process, os.SCHED_IDLE, os.sched_param(0))  # Linux only.
