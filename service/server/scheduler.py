"""The main process's periodic work: follow the settings, and start each bot's jobs when due."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime

from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.schedulers.background import BackgroundScheduler

from nightly import schedule
from nightly.analysis.findings import stored_counts
from recovery.errors import StoreUnavailable
from recovery.store.base import Store
from service.server.bots import Bot, Running
from service.server.launcher import Launcher
from service.server.logs import Complaint
from service.server.runtime import POLL_SECONDS

DUE_SECONDS = 2.0  # between looks at whether a job is due
RETRY_SECONDS = 600.0  # after a night that failed
COUNTS_SECONDS = 30.0  # of age, from which the counts are renewed if the log has grown
FINDINGS_REST = 5  # times as long as the last findings took
LONGEST_REST = (
    40.0  # seconds, since findings that had to label the whole log say nothing of the next
)
STARTING_SECONDS = 2.0  # that any job takes, and that earn no rest


class Scheduler:
    """Asks "is it due?" often, and does not trust a cron trigger with clock changes or downtime."""

    def __init__(self, bots: Sequence[Bot]) -> None:
        self._bots = bots
        self._launcher = Launcher()
        jobs: dict[Callable[[], None], float] = {self._follow_settings: POLL_SECONDS}
        for bot in bots:
            jobs |= _Duties(bot, self._launcher).by_interval()
        self._scheduler = BackgroundScheduler(
            timezone=UTC,
            executors={"default": ThreadPoolExecutor(len(jobs))},  # So none waits for another.
            job_defaults={"coalesce": True, "misfire_grace_time": None},
        )
        now = datetime.now(UTC)
        for job, seconds in jobs.items():
            self._scheduler.add_job(job, "interval", seconds=seconds, next_run_time=now)

    def start(self) -> None:
        """Starts the periodic jobs."""
        self._scheduler.start()

    def stop(self) -> None:
        """Stops them, and the processes that they started."""
        self._scheduler.shutdown(wait=False)
        self._launcher.stop()

    def _follow_settings(self) -> None:
        for bot in self._bots:
            if bot.running:
                bot.running.reloader.poll()


class _Duties:
    """What is done for one bot that may have to wait, for its store or for a job."""

    def __init__(self, bot: Bot, launcher: Launcher) -> None:
        self._bot = bot
        self._launcher = launcher
        self._about_night = Complaint(bot.logger, "cannot tell whether training is due")
        self._not_before: dict[str, float] = {}
        self._rest("counts", COUNTS_SECONDS)

    def by_interval(self) -> dict[Callable[[], None], float]:
        return {
            self._bot.try_to_start: DUE_SECONDS,
            self._log_restarts: 2 * POLL_SECONDS,
            self._findings: 2 * POLL_SECONDS,
            self._counts: DUE_SECONDS,
            self._night: DUE_SECONDS,
        }

    def _log_restarts(self) -> None:
        if self._bot.running:
            self._bot.running.restarts.log()

    def _night(self) -> None:
        if running := self._free_for("night"):
            with self._about_night.about(StoreUnavailable):
                is_due = schedule.is_due(running.reloader.config, running.store, time.time())
                if is_due and not self._launcher.run("night", self._bot.runtime):
                    self._rest("night", RETRY_SECONDS)

    def _counts(self) -> None:
        if running := self._free_for("counts"):
            with suppress(StoreUnavailable):  # The look at the night logs that.
                if _are_counts_due(running.store, time.time()):
                    self._launcher.run("counts", self._bot.runtime)
                    self._rest("counts", COUNTS_SECONDS)

    def _findings(self) -> None:
        if self._free_for("findings") and self._bot.runtime.take_request_for_findings():
            start = time.monotonic()
            self._launcher.run("findings", self._bot.runtime)
            work = time.monotonic() - start - STARTING_SECONDS
            self._rest("findings", min(FINDINGS_REST * work, LONGEST_REST))

    def _free_for(self, job: str) -> Running | None:
        return self._bot.running if time.monotonic() >= self._not_before.get(job, 0) else None

    def _rest(self, job: str, seconds: float) -> None:
        self._not_before[job] = time.monotonic() + seconds


def _are_counts_due(store: Store, now: float) -> bool:
    """It goes by the store, so that all hosts together count no more often than one."""
    counts = stored_counts(store)
    if counts and 0 <= now - counts.time < COUNTS_SECONDS:
        return False
    return store.position() > (counts.position if counts else 0)
