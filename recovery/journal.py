"""Group commit: one thread writes for all requests, and no request waits on it past its deadline.

Requests that arrive during a commit share the next one. Each event is drafted from its call's stored
history and claims that call's next step, so when another worker got there first it is drafted again.
"""

import logging
import threading
from collections import OrderedDict
from collections.abc import Callable
from math import inf
from queue import Empty, SimpleQueue
from time import monotonic
from typing import Any, Generic, TypeVar

import msgspec

from recovery import events, limits
from recovery.errors import InvalidInput, StoreUnavailable
from recovery.events import Event
from recovery.forks import now_and_after_fork
from recovery.history import History
from recovery.store import Entry, Store

T = TypeVar("T")

BATCH = 256  # events in one commit, at most
REMEMBERED_CALLS = 5000  # whose histories outlast an outage of the store
IDLE_SECONDS = 5.0  # after which the thread ends, until it is needed again

_SILENT = "The store did not answer in time. Send this again shortly, with the same `event_id`."
_history = msgspec.json.Decoder(History)
_logger = logging.getLogger("recovery")


class Job(Generic[T]):
    """`draft` updates a history, and gives the event to log with the answer to it."""

    __slots__ = ("call_id", "deadline", "done", "draft", "drafted", "earlier", "error", "event_id", "history")

    def __init__(self, call_id: str, event_id: str | None, draft: Callable[[History], tuple[Event, T]] | None) -> None:
        self.call_id, self.event_id, self.draft = call_id, event_id, draft
        self.drafted: tuple[Event, T] | None = None
        self.history = b""
        """As the draft left it."""
        self.earlier: Event | None = None
        """What was logged before under the same `event_id`."""
        self.error: Exception | None = None
        self.deadline = 0.0
        self.done = threading.Lock()
        self.done.acquire()


class Journal:
    def __init__(self, store: Store, on_serving: Callable[[bytes | None], None], clock: Callable[[], float]) -> None:
        self._store, self._on_serving, self._clock = store, on_serving, clock
        self._outage_since: float | None = None
        self._remembered: OrderedDict[str, bytes] = OrderedDict()
        now_and_after_fork(self, Journal._reset)

    def _reset(self) -> None:
        self._queue: SimpleQueue[Job[Any] | None] = SimpleQueue()
        self._thread: threading.Thread | None = None
        self._guard = threading.Lock()  # Over the thread's life, drafting, and what is remembered.
        self._alone = threading.Lock()
        self._busy_since: float | None = None

    def run(self, job: Job[T], patience: float) -> None:
        """Returns once the job is on disk, or has found an earlier event. Raises StoreUnavailable if not."""
        start = monotonic()
        job.deadline = start + patience
        error = self._commit_alone(job) if patience == inf else self._hand_over(job, start, patience)
        if isinstance(error, StoreUnavailable) and job.draft and self._outage_since is None:
            self._outage_since = self._clock() - (monotonic() - start)
            _logger.warning("the store is unavailable: %s", error)
        if error:
            raise error

    def improvise(self, job: Job[T]) -> T:
        """The answer to a job that could not be logged, from the history that this worker last saw.

        A draft that was already on its way to the store stands: it may yet arrive there.
        """
        with self._guard:
            job.deadline = 0.0
            if job.drafted is None:
                assert job.draft
                history = self._history(self._remembered.get(job.call_id))
                job.drafted, job.history = job.draft(history), events.encode(history)
            self._remember(job)
            return job.drafted[1]

    def ping(self, patience: float) -> None:
        """Reads from the store and, if an outage is open, tries to close it with a write."""
        self.run(Job("", None, None), patience)
        if self._outage_since is not None:
            self._append([], patience)

    def close(self) -> None:
        if thread := self._thread:
            self._queue.put(None)
            thread.join(IDLE_SECONDS)

    def _commit_alone(self, job: Job[T]) -> Exception | None:
        """With no deadline to keep, as in a simulation, there is no need for another thread."""
        with self._alone:
            while self._commit([job]):
                pass
        return job.error

    def _hand_over(self, job: Job[T], now: float, patience: float) -> Exception | None:
        """Gives up at once if the thread has already been stuck for longer than the job could wait."""
        if now - (self._busy_since or now) < patience:
            self._queue.put(job)
            if self._thread is None:
                self._start()
            if job.done.acquire(timeout=patience):
                return job.error
        return StoreUnavailable(_SILENT)

    def _start(self) -> None:
        with self._guard:
            if self._thread is None:
                self._thread = threading.Thread(target=self._work, name="journal", daemon=True)
                self._thread.start()

    def _work(self) -> None:
        waiting: list[Job[Any]] = []
        while self._gather(waiting):
            self._busy_since = monotonic()
            batch: dict[str, Job[Any]] = {}
            later = [job for job in waiting if batch.setdefault(job.call_id, job) is not job]
            try:
                again = self._commit([*batch.values()])
            except Exception as error:
                again = []
                for job in batch.values():
                    job.error = error
            for job in batch.values():
                if job not in again:
                    job.done.release()
            waiting = again + later
            self._busy_since = None

    def _gather(self, waiting: list[Job[Any]]) -> bool:
        """Adds what is queued, and waits if there is nothing to do. False when the thread should end."""
        while len(waiting) < BATCH and not (waiting and self._queue.empty()):
            try:
                job = self._queue.get(timeout=IDLE_SECONDS)
            except Empty:
                job = None
            if job:
                waiting.append(job)
            elif not waiting:
                with self._guard:
                    self._thread = None  # First, so that a job queued from now on starts another.
                    if self._queue.empty():
                        return False
                    self._thread = threading.current_thread()
        return True

    def _commit(self, jobs: list[Job[Any]]) -> list[Job[Any]]:
        """Gives the jobs that lost a race with another worker."""
        recall = self._store.recall([job.call_id for job in jobs], [job.event_id for job in jobs if job.event_id])
        self._on_serving(recall.serving)
        entries: dict[Job[Any], Entry] = {}
        with self._guard:
            for job in jobs:
                if job.event_id in recall.bodies:
                    job.earlier = events.decoder.decode(recall.bodies[job.event_id])
                elif entry := self._draft(job, recall.histories.get(job.call_id)):
                    entries[job] = entry
        if not entries:
            return []
        taken = self._append([*entries.values()], min(job.deadline for job in entries) - monotonic())
        again = []
        with self._guard:
            for job, entry in entries.items():
                if entry.id in taken:
                    taken.remove(entry.id)  # Two calls may have come with one `event_id`.
                    self._remember(job)
                else:
                    job.drafted = None
                    again.append(job)
        return again

    def _draft(self, job: Job[Any], stored: bytes | None) -> Entry | None:
        if job.draft is None:
            return None
        history = self._history(stored)
        step = history.events + 1
        if self._outage_since is not None:  # A store that can be read but not written has missed some turns.
            history = max(history, self._history(self._remembered.get(job.call_id)), key=lambda h: h.events)
        history.events = step
        try:
            if monotonic() > job.deadline:
                raise StoreUnavailable(_SILENT)
            if history.events > limits.EVENTS:
                raise InvalidInput(f"A call may have {limits.EVENTS} events at most. Give each its own `call_id`.")
            job.drafted = event, _ = job.draft(history)
            job.history = events.encode(history)
            return Entry(event.id, job.call_id, events.encode(event), history.events, job.history)
        except Exception as error:
            job.error = error
            return None

    def _append(self, entries: list[Entry], patience: float) -> set[str]:
        """The first write after an outage also logs the outage, since it leaves gaps in calls."""
        if (since := self._outage_since) is None:
            return self._store.append(entries, patience)
        outage = events.Outage(id=events.new_id(), time=self._clock(), since=since)
        taken = self._store.append([Entry(outage.id, "", events.encode(outage)), *entries], patience)
        self._outage_since = None
        _logger.warning("the store is back")
        return taken

    def _history(self, stored: bytes | None) -> History:
        return _history.decode(stored) if stored else History()

    def _remember(self, job: Job[Any]) -> None:
        self._remembered[job.call_id] = job.history
        if len(self._remembered) > REMEMBERED_CALLS:
            self._remembered.popitem(last=False)
