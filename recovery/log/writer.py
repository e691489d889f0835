"""Group commit: one thread writes for all requests, and none waits for it past its deadline.

Requests that arrive during a commit share the next one. The thread decides nothing. It only checks
that each entry was made from what the store still holds, and appends those that were.
"""

import threading
from contextlib import suppress
from dataclasses import dataclass
from math import inf
from queue import Empty, SimpleQueue
from time import monotonic

from recovery.errors import StoreUnavailable
from recovery.forks import now_and_after_fork
from recovery.store.base import Entry, Recall, Store

BATCH = 256  # entries in one commit, at most
IDLE_SECONDS = 5.0  # after which the thread ends, until it is needed again

_SILENT = "The store did not answer in time. Send this again shortly, with the same `event_id`."


@dataclass(slots=True)
class Proposal:
    """An entry, what it was made from, and what became of it. With no entry, it only asks."""

    call_id: str
    event_id: str | None = None
    """It is set if the request may be a retry."""
    entry: Entry | None = None
    history: bytes | None = None
    serving: bytes | None = None
    taken: bool = False
    found: Recall | None = None
    """This is what the store held, just before the commit."""

    def is_current(self, found: Recall) -> bool:
        """Says whether it is no retry, and was made from the history and the model in the store."""
        return (
            self.event_id not in found.bodies
            and self.history == found.histories.get(self.call_id)
            and self.serving == found.serving
        )


class _Waiter:
    __slots__ = ("deadline", "done", "error", "proposal")

    def __init__(self, proposal: Proposal, deadline: float) -> None:
        self.proposal = proposal
        self.deadline = deadline
        self.error: Exception | None = None
        self.done = threading.Lock()
        self.done.acquire()


class Writer:
    """Writes proposals to a store."""

    def __init__(self, store: Store) -> None:
        self._store = store
        now_and_after_fork(self, Writer._reset)

    def _reset(self) -> None:
        self._queue: SimpleQueue[_Waiter | None] = SimpleQueue()
        self._thread: threading.Thread | None = None
        self._guard = threading.Lock()
        self._busy_since: float | None = None

    def submit(self, proposal: Proposal, patience: float) -> None:
        """Returns once the proposal is on disk or was turned down. Else raises StoreUnavailable."""
        now = monotonic()
        waiter = _Waiter(proposal, now + patience)
        if patience == inf:  # With no deadline to keep, as in a simulation, no thread is needed.
            self._commit([waiter])
            return
        is_stuck = now - (self._busy_since or now) >= patience
        if is_stuck:
            raise StoreUnavailable(_SILENT)
        self._queue.put(waiter)
        if self._thread is None:
            self._start()
        if not waiter.done.acquire(timeout=patience):
            raise StoreUnavailable(_SILENT)
        if waiter.error:
            raise waiter.error

    def close(self) -> None:
        """Lets the thread finish what is queued, and end."""
        if thread := self._thread:
            self._queue.put(None)
            thread.join(IDLE_SECONDS)

    def _start(self) -> None:
        with self._guard:
            if self._thread is None:
                self._thread = threading.Thread(target=self._work, name="writer", daemon=True)
                self._thread.start()

    def _work(self) -> None:
        while (batch := self._next_batch()) or not self._retire():
            self._busy_since = monotonic()
            try:
                self._commit(batch)
            except Exception as error:
                for waiter in batch:
                    waiter.error = error
            self._busy_since = None
            for waiter in batch:
                waiter.done.release()

    def _next_batch(self) -> list[_Waiter]:
        """Gives what is queued, or nothing if it has been idle or was told to end."""
        batch: list[_Waiter] = []
        with suppress(Empty):
            waiter = self._queue.get(timeout=IDLE_SECONDS)
            while waiter:
                batch.append(waiter)
                waiter = self._queue.get_nowait() if len(batch) < BATCH else None
                if waiter is None and len(batch) < BATCH:
                    self._queue.put(None)  # The word to end holds for the round after this.
        return batch

    def _retire(self) -> bool:
        with self._guard:
            self._thread = None  # First, so that a proposal queued from now on starts another.
            if self._queue.empty():
                return True
            self._thread = threading.current_thread()
        return False

    def _commit(self, batch: list[_Waiter]) -> None:
        proposals = [waiter.proposal for waiter in batch]
        call_ids = [proposal.call_id for proposal in proposals]
        event_ids = [proposal.event_id for proposal in proposals if proposal.event_id]
        found = self._store.recall(call_ids, event_ids)
        now = monotonic()
        writing: dict[str, _Waiter] = {}
        entries = []
        for waiter in batch:
            proposal = waiter.proposal
            proposal.found = found
            entry = proposal.entry
            is_wanted = now < waiter.deadline and proposal.is_current(found)
            if entry and is_wanted and entry.id not in writing:
                writing[entry.id] = waiter
                entries.append(entry)
        if entries:
            patience = min(waiter.deadline for waiter in writing.values()) - now
            for id_ in self._store.append(entries, patience):
                writing[id_].proposal.taken = True
