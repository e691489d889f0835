"""The service in-process. HTTP and the platform adapters are thin layers over it."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from random import Random
from typing import Any, Self, cast

import msgspec

from recovery import deciding, erasure, events, records
from recovery.errors import Conflict, InvalidInput, StoreUnavailable
from recovery.events import GROUNDING, RECOVERY, Decided, Event
from recovery.features import resolve, usable
from recovery.history import History
from recovery.journal import Job, Journal
from recovery.messages import (
    Answer,
    Candidate,
    Choice,
    ChoiceRequest,
    Correction,
    Corrections,
    Decision,
    EndReport,
    Grounding,
    Report,
    Request,
    RewardReport,
    TurnReport,
    by_name,
    checked,
)
from recovery.model import Version
from recovery.points import Policies
from recovery.points.grounding import GroundingPoint
from recovery.setup import Setup
from recovery.store import Store, open_store
from recovery.versions import Versions

DEADLINE = 0.15  # seconds that a decision waits for the store, before it is answered without it
PATIENCE = 10.0  # seconds that a report waits
STALE = 0.05  # seconds for which `score` trusts that the serving version has not changed

_logger = logging.getLogger("recovery")


class Engine:
    """Safe to share between threads. The options of each method are the fields of its HTTP request."""

    def __init__(
        self,
        setup: Setup,
        store: Store | None = None,
        *,
        clock: Callable[[], float] = time.time,
        rng: Random | None = None,
        deadline: float = DEADLINE,
        patience: float = PATIENCE,
    ) -> None:
        self.store = store or open_store(setup.config.store, setup.path.parent, setup.config.redis)
        self.versions = Versions(self.store)
        self.clock, self._rng = clock, rng or Random()
        self.policies = Policies(setup, None)
        self._deadline, self._patience = deadline, patience
        self._journal = Journal(self.store, self._serve, clock)
        self._changing_policies = threading.Lock()
        self._version: Version | None = None
        self._pointer: bytes | None = None
        self._refreshed = -STALE

    @classmethod
    def open(cls, path: str | Path = "recovery.toml", **options: Any) -> Self:
        """Loads a config, and checks its store. The options are those of the constructor."""
        engine = cls(Setup.load(path), **options)
        engine.store.prepare()
        engine.refresh()
        return engine

    @property
    def setup(self) -> Setup:
        return self.policies.setup

    def decide(self, call_id: str, features: Mapping[str, object] | None = None, **options: Any) -> Decision:
        """Chooses a strategy for a non-understanding. It answers even if the store does not."""
        return cast(Decision, self.ask(RECOVERY, _choice(call_id, features, options)))

    def ground(self, call_id: str, features: Mapping[str, object] | None = None, **options: Any) -> Grounding:
        """Chooses whether to accept, confirm or reject an understood turn."""
        return cast(Grounding, self.ask(GROUNDING, _choice(call_id, features, options)))

    def choose(self, point: str, call_id: str, features: Mapping[str, object] | None = None, **options: Any) -> Choice:
        """Chooses an action at a planned point."""
        return cast(Choice, self.ask(point, _choice(call_id, features, options)))

    def observe(self, call_id: str, understood: bool, **options: Any) -> None:
        self.report(checked({"call_id": call_id, "understood": understood, **options}, TurnReport))

    def reward(self, call_id: str, reward: float = 0.0, **options: Any) -> None:
        self.report(checked({"call_id": call_id, "reward": reward, **options}, RewardReport))

    def end(self, call_id: str, **options: Any) -> None:
        self.report(checked({"call_id": call_id, **options}, EndReport))

    def label(self, corrections: Iterable[Correction | Mapping[str, object]]) -> None:
        """Logs people's labels: all of them, or none if one is wrong."""
        records.correct(self.store, self.setup, checked([*corrections], cast(Any, Corrections)), self.clock())

    def erase(self, call_id: str) -> None:
        """Removes a call from the log for good."""
        erasure.erase_call(self.store, call_id, self.clock())

    def score(self, features: Mapping[str, object]) -> dict[str, Candidate]:
        """Each strategy's chance of success. It logs nothing, and built-ins that are not given are missing."""
        if time.monotonic() - self._refreshed > STALE:
            self.refresh(quietly=True)
        policies = self.policies
        return policies.recovery.assess(resolve(features, policies.setup.kinds))

    def ask(self, point: str, request: ChoiceRequest) -> Answer:
        """A decision at any point."""
        original = request
        request, ignored = self._resolved(point, request)
        stamp = self._stamp(point, request)
        job = Job(
            request.call_id,
            stamp["id"] if request.event_id else None,
            lambda history: deciding.decide(self.policies, point, request, ignored, stamp, history, self._rng),
        )
        try:
            self._journal.run(job, self._deadline)
            answer = job.drafted[1] if job.drafted else self._replay(job.earlier, request, stamp)
        except StoreUnavailable:
            answer = msgspec.structs.replace(
                self._journal.improvise(job), degraded=True, logged=False, decision_id=None
            )
        if isinstance(answer, Grounding):
            self._recover_if_rejected(answer, original)
        return answer

    def report(self, report: Report) -> None:
        """Logs a turn, a reward or a call's end, durably. Raises StoreUnavailable if it cannot."""
        stamp = self._stamp(type(report).__name__, report)
        if isinstance(report, TurnReport) and report.previous_state:
            records.require_state(self.setup, "previous_state", report.previous_state)

        def draft(history: History) -> tuple[Event, None]:
            return records.of_report(report, stamp, history, self.setup.config.privacy.keep_text), None

        job = Job(report.call_id, stamp["id"] if report.event_id else None, draft)
        self._journal.run(job, self._patience)
        if job.earlier:
            _require_same(job.earlier, stamp)

    def refresh(self, quietly: bool = False) -> None:
        """Picks up the serving version now. Every decision does so by itself."""
        try:
            self._serve(self.store.recall([], []).serving)
        except StoreUnavailable:
            if not quietly:
                raise
        finally:
            self._refreshed = time.monotonic()

    def reconfigure(self, setup: Setup) -> None:
        """Takes a new config from the next request on. The store stays as it is."""
        with self._changing_policies:
            self.policies = Policies(setup, self._version)

    def use_version(self, version: Version | None) -> None:
        """Decides by that version until the store names another."""
        with self._changing_policies:
            self.policies = Policies(self.setup, version)
            self._version = version

    def ping(self) -> None:
        """Raises StoreUnavailable unless the store answers in the time that a decision would wait."""
        self._journal.ping(self._deadline)

    def close(self) -> None:
        self._journal.close()
        self.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _serve(self, pointer: bytes | None) -> None:
        if pointer != self._pointer:
            wanted = int(pointer) if pointer else None
            version = self.versions.intact(wanted)
            self.use_version(version)
            self._pointer = pointer
            if self.policies.number != wanted:
                _logger.error("model version %s is damaged; serving version %s", wanted, self.policies.number)

    def _resolved(self, point: str, request: ChoiceRequest) -> tuple[ChoiceRequest, dict[str, str]]:
        setup = self.setup
        menu = setup.menu(point)
        if request.exclude or request.played:
            menu.require("exclude", request.exclude)
            menu.require("played", [request.played] if request.played else [])
        features, ignored = usable(request.features, setup.kinds)
        slots = request.slots and resolve(request.slots, {}, "slot")
        return msgspec.structs.replace(request, features=features, slots=slots), ignored

    def _stamp(self, subject: str, request: Request) -> dict[str, Any]:
        """The fields that every record has. An `event_id` fixes the record's id, which makes a retry harmless."""
        stamp: dict[str, Any] = {"call_id": request.call_id}
        if moment := request.timestamp:
            if not 1971 <= moment.year < 3000:
                raise InvalidInput("`timestamp` is not between 1971 and 2999. Correct it, or leave it out.")
            stamp["time"] = moment.replace(tzinfo=moment.tzinfo or self.setup.zone).timestamp()
        else:
            stamp["time"] = self.clock()
        if request.event_id:
            stamp["id"] = events.fingerprint(request.event_id.encode())
            stamp["digest"] = events.fingerprint(msgspec.json.encode((subject, request), order="deterministic"))
        else:
            stamp["id"] = events.new_id()
        return stamp

    def _replay(self, earlier: Event | None, request: ChoiceRequest, stamp: dict[str, Any]) -> Answer:
        decided = cast(Decided, _require_same(earlier, stamp))
        policies = self.policies
        if policies.number != decided.model_version:
            policies = Policies(self.setup, self.versions.intact(decided.model_version))
        return deciding.answer(policies, decided, request, policies.points[decided.point].assess(decided.features))

    def _recover_if_rejected(self, grounding: Grounding, request: ChoiceRequest) -> None:
        point = self.policies.points.get(GROUNDING)
        if isinstance(point, GroundingPoint) and point.rejects(grounding.action) and not request.played:
            event_id = request.event_id and f"{request.event_id}\0{RECOVERY}"
            recovery = self.ask(RECOVERY, msgspec.structs.replace(request, event_id=event_id, exclude=[]))
            grounding.recovery = cast(Decision, recovery)
            grounding.prompt = recovery.prompt
            grounding.instruction = recovery.instruction
            grounding.ends_call = recovery.ends_call


def _choice(call_id: str, features: Mapping[str, object] | None, options: dict[str, Any]) -> ChoiceRequest:
    return checked({"call_id": call_id, "features": by_name(features), **options}, ChoiceRequest)


def _require_same(earlier: Event | None, stamp: dict[str, Any]) -> Event:
    if earlier is None or earlier.digest != stamp["digest"]:
        raise Conflict("This `event_id` was used before with another body. Give each event an id of its own.")
    return earlier
