"""Logs each event as the next step of its call, whichever worker took the steps before it.

An event is drafted in the request's own thread, from the history that this worker last saw. If the
store then holds another history or names another model, the event is drafted again.
"""

import logging
import threading
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from operator import attrgetter
from time import monotonic
from typing import Generic, TypeVar

import msgspec

from recovery import events, limits
from recovery.calls import Arrival, Histories
from recovery.errors import InvalidInput, StoreUnavailable
from recovery.events import Event, Outage
from recovery.forks import now_and_after_fork
from recovery.history import History
from recovery.ids import new_id
from recovery.log import records
from recovery.log.records import Stamp
from recovery.log.writer import Proposal, Writer
from recovery.store.base import Entry, Store

T = TypeVar("T")
Logger = logging.LoggerAdapter[logging.Logger]
Compose = Callable[[History], tuple[Event, T]]
"""Updates a call's history, and gives the event to log with the answer to it."""

REMEMBERED_CALLS = 5000  # whose histories this worker keeps

_decode_calls = msgspec.json.Decoder(Histories).decode


@dataclass(slots=True)
class Receipt(Generic[T]):
    """What became of a request."""

    answer: T | None = None
    earlier: Event | None = None
    """What was logged before under the same `event_id`. Nothing new was logged then."""
    history: History | None = None
    """With `earlier` comes the history of the id's newest call."""
    failure: StoreUnavailable | None = None
    """Why the event could not be logged."""


class Journal:
    """`use_version` is given the pointer to the serving version whenever that has changed."""

    def __init__(
        self,
        store: Store,
        use_version: Callable[[bytes | None], None],
        clock: Callable[[], float],
        logger: Logger,
    ) -> None:
        self._logger = logger
        self._store = store
        self._use_version = use_version
        self._clock = clock
        self._writer = Writer(store)
        self._serving: bytes | None = None
        self._stored: OrderedDict[str, bytes] = OrderedDict()
        self._unlogged: OrderedDict[str, bytes] = OrderedDict()
        """During an outage, the histories that hold decisions which the store has missed."""
        self._outage: Outage | None = None
        now_and_after_fork(self, Journal._renew_locks)

    def _renew_locks(self) -> None:
        self._following = threading.Lock()
        self._noting_outage = threading.Lock()

    def log(
        self, stamp: Stamp, arrival: Arrival, compose: Compose[T], patience: float
    ) -> Receipt[T]:
        """Waits `patience` seconds at most for each answer of the store.

        Neither composing nor losing a step to another request of the call counts against that.
        """
        call_id = stamp.call_id
        event_id = stamp.event_id
        stored = self._stored.get(call_id)
        serving = self._serving
        remaining = patience
        while True:
            proposal = Proposal(call_id, event_id, history=stored, serving=serving)
            receipt: Receipt[T] = Receipt()
            refusal = None
            try:
                proposal.entry, receipt.answer = self._draft(call_id, stored, arrival, compose)
            except InvalidInput as error:  # It stands only if the history proves to be current.
                refusal = error
            start = monotonic()
            try:
                self._submit(proposal, remaining)
            except StoreUnavailable as error:
                if refusal:
                    raise refusal from None
                self._note_outage(error, monotonic() - start, proposal, receipt.answer is not None)
                receipt.failure = error
                return receipt
            found = proposal.found
            assert found
            if proposal.taken and proposal.entry and proposal.entry.history:
                _remember(self._stored, call_id, proposal.entry.history)
                return receipt
            if event_id in found.bodies:
                return _receipt_of_retry(found.bodies[event_id], found.histories.get(call_id))
            if proposal.is_current(found):
                if refusal:
                    raise refusal
                remaining = max(0.0, remaining - (monotonic() - start))  # Nothing new was learned.
            else:
                remaining = patience
            stored = found.histories.get(call_id)
            serving = found.serving

    def follow(self, serving: bytes | None) -> None:
        """Has the engine use the version that the store names."""
        with self._following:
            if serving != self._serving:
                self._use_version(serving)
                self._serving = serving

    def ping(self, patience: float) -> None:
        """Reads from the store and, if an outage is open, tries to close it with a write."""
        self._submit(Proposal(""), patience)

    @property
    def has_open_outage(self) -> bool:
        """It is true while an outage is known only to this process."""
        return self._outage is not None

    def note_loss(self, patience: float) -> None:
        """Logs that a request of an unknown call was lost just now."""
        now = self._clock()
        with self._noting_outage:
            self._outage = self._outage or Outage(
                id=new_id(), time=now, since=now, cause="unreadable"
            )
        with suppress(StoreUnavailable):
            self.ping(patience)

    def close(self) -> None:
        """Finishes the writes that are under way."""
        self._writer.close()

    def _draft(
        self, call_id: str, stored: bytes | None, arrival: Arrival, compose: Compose[T]
    ) -> tuple[Entry, T]:
        calls = _decoded(stored) if stored else Histories()
        step = calls.steps + 1
        if unlogged := self._unlogged.get(call_id):
            calls = max(_decoded(unlogged), calls, key=attrgetter("steps"))
        calls.steps = step
        history = calls.admit(arrival)
        history.events += 1
        if history.events > limits.EVENTS:
            raise InvalidInput(
                f"A call may have {limits.EVENTS} events at most. Give each its own `call_id`."
            )
        event, answer = compose(history)
        return Entry(event.id, call_id, events.encode(event), step, events.encode(calls)), answer

    def _submit(self, proposal: Proposal, patience: float) -> None:
        """An outage leaves gaps in calls, so it is logged before anything that follows it."""
        if outage := self._outage:
            self._close_outage(outage, patience)
        self._writer.submit(proposal, patience)
        assert proposal.found
        if not proposal.taken and proposal.found.serving != self._serving:
            self._follow_within(proposal.found.serving, patience)

    def _follow_within(self, serving: bytes | None, patience: float) -> None:
        """A version that is slow to load is no outage: the earlier one serves until it is ready."""
        failures: list[Exception] = []

        def load() -> None:
            try:
                self.follow(serving)
            except Exception as error:
                failures.append(error)

        loader = threading.Thread(target=load, name="loader", daemon=True)
        loader.start()
        loader.join(min(patience, threading.TIMEOUT_MAX))
        if failures:
            raise failures[0]

    def _close_outage(self, outage: Outage, patience: float) -> None:
        start = monotonic()
        record = records.entry(msgspec.structs.replace(outage, time=self._clock()))
        serving = self._serving
        while True:
            proposal = Proposal("", record.id, record, serving=serving)
            self._writer.submit(proposal, max(0.0, patience - (monotonic() - start)))
            assert proposal.found
            if proposal.taken or record.id in proposal.found.bodies:
                break
            serving = proposal.found.serving
        with self._noting_outage:
            if self._outage is outage:
                self._outage = None
                self._unlogged.clear()
                if outage.cause == "store":
                    self._logger.warning("the store is back")

    def _note_outage(
        self, error: StoreUnavailable, waited: float, proposal: Proposal, was_answered: bool
    ) -> None:
        """Each failure renews the record's id, as one already on its way would end too soon."""
        with self._noting_outage:
            if self._outage is None:
                self._logger.warning("the store is unavailable: %s", error)
            since = self._outage.since if self._outage else self._clock() - waited
            self._outage = Outage(id=new_id(), time=self._clock(), since=since)
            if was_answered and proposal.entry and proposal.entry.history:
                _remember(self._unlogged, proposal.call_id, proposal.entry.history)


def _receipt_of_retry(body: bytes, stored: bytes | None) -> Receipt[T]:
    history = _decoded(stored).histories[-1] if stored else None
    return Receipt(earlier=events.decoder.decode(body), history=history)


def _decoded(stored: bytes) -> Histories:
    if stored.startswith(b"["):  # Format 1 kept one history for a `call_id`.
        history = msgspec.json.decode(stored, type=History)
        return Histories(history.events, [history])
    return _decode_calls(stored)


def _remember(histories: OrderedDict[str, bytes], call_id: str, history: bytes) -> None:
    histories[call_id] = history
    if len(histories) > REMEMBERED_CALLS:
        histories.popitem(last=False)
