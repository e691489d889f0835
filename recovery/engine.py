"""The service in-process. HTTP and the platform adapters are thin layers over it."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from random import Random
from typing import Any, Self, TypeVar, cast

from msgspec.structs import replace

from recovery.calls import Arrival
from recovery.config.compiled import Config
from recovery.config.loading import load_config
from recovery.deployment import Deployment
from recovery.errors import Conflict, InvalidInput, RecoveryError, StoreUnavailable
from recovery.events import Decided, Event, Features
from recovery.features import resolve, usable
from recovery.history import History
from recovery.ids import turn_key
from recovery.listening.gauge import Gauge
from recovery.listening.listener import Listener, hearing, judgement_of
from recovery.listening.memo import Memo
from recovery.log import records
from recovery.log.journal import Journal, Receipt
from recovery.log.records import Stamp
from recovery.models.format import Version
from recovery.points import deciding
from recovery.points.deciding import Situation
from recovery.points.kinds import kind_of
from recovery.points.policies import Policies
from recovery.protocol.hearing import judge
from recovery.protocol.messages import (
    RECOVERY,
    Answer,
    Candidate,
    ChoiceRequest,
    Decision,
    EndReport,
    Hearing,
    ListenRequest,
    PlainReport,
    ReplyReport,
    Request,
    RewardReport,
    SituatedRequest,
    TurnReport,
    by_name,
    checked,
)
from recovery.protocol.methods import AnyAnswer, Asking, Fields, Reporting
from recovery.protocol.salvage import salvage
from recovery.sealing import Seal
from recovery.store.base import Store

Situated = TypeVar("Situated", bound=SituatedRequest)
Listening = Callable[[Listener], tuple[Event, Hearing]]

DEADLINE = 0.15  # seconds that a decision waits for the store, before it is answered without it
PATIENCE = 10.0  # seconds that a report waits
STALE = 0.05  # seconds for which `score` trusts that the serving version has not changed


class Engine(Deployment, Asking, Reporting):
    """Makes decisions and logs them. It is safe to share between threads.

    A decision waits `deadline` seconds for the store, and a report `patience`.
    """

    def __init__(
        self,
        config: Config,
        store: Store | None = None,
        *,
        clock: Callable[[], float] = time.time,
        rng: Random | None = None,
        deadline: float = DEADLINE,
        patience: float = PATIENCE,
    ) -> None:
        super().__init__(config, store, clock=clock)
        self.policies = Policies(config, None)
        self._version: Version | None = None
        self._changing_policies = threading.Lock()
        self._rng = rng or Random()
        self._deadline = deadline
        self._patience = patience
        self._logger = logging.LoggerAdapter(
            logging.getLogger("recovery"), {"bot": config.path.stem}
        )
        self._journal = Journal(self.store, self._load_version, clock, self._logger)
        self._refreshed = -STALE
        self._gauge = Gauge()
        self.seal = Seal()
        """Processes that serve the same calls need one secret to share what they remember."""

    @classmethod
    def open(
        cls,
        path: str | Path = "recovery.toml",
        *,
        clock: Callable[[], float] = time.time,
        rng: Random | None = None,
        deadline: float = DEADLINE,
        patience: float = PATIENCE,
    ) -> Self:
        """Loads a config, checks its store, and picks up the serving model."""
        engine = cls(load_config(path), clock=clock, rng=rng, deadline=deadline, patience=patience)
        engine.store.prepare()
        engine.refresh()
        return engine

    def score(self, features: Mapping[str, object]) -> dict[str, Candidate]:
        """Gives each strategy's chance of success, and logs nothing.

        It has no call and reads no clock, so the built-in features that are not given are missing.
        """
        if time.monotonic() - self._refreshed > STALE:
            with suppress(StoreUnavailable):
                self.refresh()
        policies = self.policies
        return policies.recovery.assess(resolve(by_name(features), policies.config.feature_kinds))

    def ask(self, point: str, request: ChoiceRequest) -> Answer:
        """Makes a decision at any point."""
        situation = self._situation(point, request)
        stamp = situation.stamp

        def compose(history: History) -> tuple[Decided, Answer]:
            recalled = replace(situation.request, slots=self._slots(situation.request, history))
            informed = situation._replace(request=recalled)
            return deciding.decide(self.policies, informed, history, self._rng)

        def ask_next(next_point: str) -> Answer:
            event_id = request.event_id and f"{request.event_id}\0{next_point}"
            return self.ask(next_point, replace(request, event_id=event_id, exclude=[]))

        receipt = self._journal.log(stamp, situation.arrival(), compose, self._deadline)
        answer = receipt.answer or self._replay(receipt, stamp, situation.request)
        if receipt.failure:
            _mark_unlogged(answer)
        if not request.played and (asked := self.policies.points.get(point)):
            asked.follow_up(answer, ask_next)
        return answer

    def hear(self, request: ListenRequest | ReplyReport) -> Hearing:
        """Judges a user turn, by itself or by the bot's reply to it."""
        stamp = Stamp.of(type(request).__name__, request, self.config, self.clock())
        if isinstance(request, ReplyReport):
            arrival, take = self._about_reply(request, stamp)
        else:
            arrival, take = self._about_turn(request, stamp)

        def compose(history: History) -> tuple[Event, Hearing]:
            return take(Listener(self.policies, history, stamp, self.seal, self._rng))

        receipt = self._journal.log(stamp, arrival, compose, self._deadline)
        answer = receipt.answer or self._hear_again(receipt, stamp, request)
        answer.logged = not receipt.failure
        if answer.decision and receipt.failure:
            _mark_unlogged(answer.decision)
        return answer

    def report(self, report: PlainReport) -> None:
        """Logs a turn, a reward or a call's end, durably. Raises StoreUnavailable if it cannot."""
        config = self.config
        if isinstance(report, TurnReport) and report.previous_state:
            records.require_state(config, "previous_state", report.previous_state)
        if isinstance(report, TurnReport) and report.features:
            features, _ = usable(report.features, config.feature_kinds)
            report = replace(report, features=features)
        stamp = Stamp.of(type(report).__name__, report, config, self.clock())

        def compose(history: History) -> tuple[Event, None]:
            return records.of_report(report, stamp, history, config.privacy.keep_text), None

        arrival = Arrival.of_report(report, stamp.time)
        receipt = self._journal.log(stamp, arrival, compose, self._patience)
        if receipt.failure:
            raise receipt.failure
        if receipt.earlier:
            stamp.require_same_request(receipt.earlier)

    @contextmanager
    def noting_refusal(self, kind: type[Request], fields: Fields) -> Iterator[None]:
        """Wraps the handling of a request, and logs it if it is refused."""
        try:
            yield
        except RecoveryError as error:
            self.note_refusal(kind, fields, error)
            raise

    def note_refusal(self, kind: type[Request], fields: Fields, error: Exception) -> None:
        """Logs that a turn or an end was refused, so that its gap becomes no label."""
        if isinstance(error, StoreUnavailable) or kind is RewardReport:
            return  # The first is logged as an outage, and the second leaves no gap.
        # After a refused end, the next turn may be another call's. It takes back no earlier turn.
        report = salvage(fields | {"understood": True} if kind is EndReport else fields)
        if report is None:
            return self._journal.note_loss(self._deadline)
        if isinstance(error, Conflict) and report.turn is None and report.turn_id is None:
            return  # It is a retry with a changed body, of a turn that is on record.
        stamp = Stamp.of_refused(report, self.config, self.clock())

        def compose(history: History) -> tuple[Event, None]:
            return records.of_refused(report, stamp, history), None

        with suppress(InvalidInput):  # The call is past its limit of events.
            self._journal.log(stamp, Arrival.of_report(report, stamp.time), compose, self._deadline)

    def log_outage(self) -> None:
        """Puts an outage on record if the store is back, without waiting for the next request."""
        if self._journal.has_open_outage:
            with suppress(StoreUnavailable):
                self.ping()

    def refresh(self) -> None:
        """Picks up the serving version now. Every decision does so by itself."""
        self._refreshed = time.monotonic()
        self._journal.follow(self.store.recall([], []).serving)

    def reconfigure(self, config: Config) -> None:
        """Takes a new config from the next request on. The store stays as it is."""
        with self._changing_policies:
            self.policies = Policies(config, self._version)
            self.config = config

    def use_version(self, version: Version | None) -> None:
        """Decides by that version until the store names another."""
        with self._changing_policies:
            self.policies = Policies(self.config, version)
            self._version = version

    def ping(self) -> None:
        """Raises StoreUnavailable unless the store answers as soon as a decision needs it to."""
        self._journal.ping(self._deadline)

    def close(self) -> None:
        """Finishes the writes that are under way, and closes the store."""
        self.log_outage()
        self._journal.close()
        super().close()

    def _ask(self, kind: type[AnyAnswer], point: str, fields: Fields) -> AnyAnswer:
        is_about_a_turn = kind_of(point).understood is not None
        with self.noting_refusal(ChoiceRequest, fields) if is_about_a_turn else nullcontext():
            return cast(AnyAnswer, self.ask(point, checked(fields, ChoiceRequest)))

    def _tell(self, kind: type[ListenRequest | ReplyReport], fields: Fields) -> Hearing:
        with self.noting_refusal(kind, fields):
            return self.hear(checked(fields, kind))

    def _report(self, kind: type[PlainReport], fields: Fields) -> None:
        with self.noting_refusal(kind, fields):
            self.report(checked(fields, kind))

    def _on_new_version(self) -> None:
        self.refresh()

    def _load_version(self, pointer: bytes | None) -> None:
        wanted = int(pointer) if pointer else None
        self.use_version(self.versions.intact(wanted))
        if (number := self.policies.number) != wanted:
            self._logger.error("model version %s is damaged; serving version %s", wanted, number)

    def _situation(self, point: str, request: ChoiceRequest) -> Situation:
        request, ignored = self._usable(point, request)
        self.config.menu(point).require("played", [request.played] if request.played else [])
        stamp = Stamp.of(point, request, self.config, self.clock())
        return Situation(point, request, ignored, stamp)

    def _usable(self, point: str, request: Situated) -> tuple[Situated, dict[str, str]]:
        """Gives a copy with only the features that can be used, and why the others cannot."""
        config = self.config
        config.menu(point).require("exclude", request.exclude)
        features, ignored = usable(request.features, config.feature_kinds)
        slots = request.slots and resolve(request.slots, {}, "slot")
        return replace(request, features=features, slots=slots), ignored

    def _about_turn(self, request: ListenRequest, stamp: Stamp) -> tuple[Arrival, Listening]:
        request, ignored = self._usable(RECOVERY, request)
        request.confidence = self._gauge.read(request.confidence, request.text)
        judgement = judge(request, self.config.listening.min_confidence)
        arrival = Arrival.of_listening(request, judgement.understood, stamp.time)
        return arrival, lambda listener: listener.hear(request, judgement, ignored)

    def _about_reply(self, report: ReplyReport, stamp: Stamp) -> tuple[Arrival, Listening]:
        asks_again = self.config.detector.detects(report.text)
        names_a_turn = report.turn is not None or report.turn_id is not None
        arrival = Arrival.of_reply(report.text, names_a_turn, stamp.time)
        return arrival, lambda listener: listener.hear_reply(report, asks_again)

    def _slots(self, request: SituatedRequest, history: History) -> Features:
        if not history.memo:
            return request.slots
        named = history.last_turn if request.turn is None and history.awaiting else request.turn
        turn = history.number_or_next(named, turn_key(request.turn_id))
        return Memo.of(history, self.seal).with_question(request.slots, history, turn)

    def _hear_again(
        self, receipt: Receipt[Hearing], stamp: Stamp, request: ListenRequest | ReplyReport
    ) -> Hearing:
        """Answers a retry as its first try was answered."""
        stamp.require_same_request(earlier := receipt.earlier)
        assert earlier
        decision = None
        if isinstance(earlier, Decided) and earlier.reason != "shadow":
            slots = request.slots if isinstance(request, ListenRequest) else {}
            situated = SituatedRequest(call_id=stamp.call_id, turn=earlier.turn, slots=slots)
            decision = cast(Decision, self._replay(receipt, stamp, situated))
        return hearing(self.policies, judgement_of(earlier), decision)

    def _replay(self, receipt: Receipt[Any], stamp: Stamp, request: SituatedRequest) -> Answer:
        """Answers a retry as its first try was answered, by the model of that time."""
        stamp.require_same_request(earlier := receipt.earlier)
        assert isinstance(earlier, Decided)
        policies = self.policies
        if policies.number != earlier.model_version:
            policies = Policies(self.config, self.versions.intact(earlier.model_version))
        point = policies.points[earlier.point]
        slots = self._slots(replace(request, turn=earlier.turn), receipt.history or History())
        return deciding.answer_to(point, earlier, slots, point.assess(earlier.features))


def _mark_unlogged(answer: Answer) -> None:
    answer.degraded = True
    answer.logged = False
    answer.decision_id = None
