"""The JSON API as a table of operations, from which both the routes and the OpenAPI document are made."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Any, NamedTuple

from msgspec import Meta, Struct
from werkzeug.exceptions import Forbidden

from nightly.labels import Source
from nightly.lookup import Lookup
from recovery.errors import NotFound
from recovery.events import GROUNDING, RECOVERY, Features
from recovery.messages import (
    REPORT_PATHS,
    Choice,
    ChoiceRequest,
    Corrections,
    Decision,
    EndReport,
    Grounding,
    Reason,
    RewardReport,
    TurnReport,
)
from recovery.versions import Listing
from service.keys import Role
from service.web import EVERYONE, Service


class Call(NamedTuple):
    service: Service
    role: Role
    body: Any


@dataclass(frozen=True)
class Operation:
    method: str
    path: str
    roles: tuple[Role, ...]
    takes: Any
    gives: Any
    handle: Callable[..., object]
    summary: str


class Done(Struct):
    ok: bool = True


class Logged(Struct):
    decision_id: str
    call_id: str
    timestamp: datetime
    point: str
    turn: int | None
    action: str | None
    strategy: str | None
    allowed: list[str]
    blocked: dict[str, str]
    propensity: float | None
    reason: Reason
    features: Features
    model_version: int | None
    label: str
    label_source: Source
    label_reason: str


class Rollback(Struct, forbid_unknown_fields=True):
    version: Annotated[int, Meta(ge=1, le=10**8)] | None = None
    release: bool = False


def _choose(call: Call, name: str) -> object:
    if name in (RECOVERY, GROUNDING):
        raise NotFound(f"`{name}` is no planned point. Use /v1/decisions or /v1/groundings.")
    return call.service.ask(name, call.body)


def _report(call: Call) -> Done:
    call.service.engine.report(call.body)
    return Done()


def _label(call: Call) -> Done:
    if call.role == "bot" and any(correction.label != "not_played" for correction in call.body):
        raise Forbidden("The bot's key may send only the label `not_played`. Use RECOVERY_ANALYST_KEY.")
    call.service.engine.label(call.body)
    return Done()


def _logged(call: Call, decision_id: str) -> Logged:
    engine = call.service.engine
    d, story = Lookup(engine.store, engine.setup.config).decision(decision_id)
    label, time = story.labels[d.id], datetime.fromtimestamp(d.time, UTC)
    return Logged(
        d.id,
        d.call_id,
        time,
        d.point,
        d.turn,
        d.action,
        d.action,
        [*d.allowed],
        d.blocked,
        d.propensity,
        d.reason,
        d.features,
        d.model_version,
        label.label,
        label.source,
        label.why,
    )


def _roll_back(call: Call) -> Listing:
    engine = call.service.engine
    engine.versions.release() if call.body.release else engine.versions.roll_back(call.body.version)
    engine.refresh()
    return engine.versions.listing()


def _erase(call: Call, call_id: str) -> Done:
    call.service.engine.erase(call_id)
    return Done()


_BOT: tuple[Role, ...] = ("bot",)
_ANALYST: tuple[Role, ...] = ("analyst",)
_ADMIN: tuple[Role, ...] = ("admin",)

# fmt: off
OPERATIONS = [
    Operation("POST", "/v1/decisions", _BOT, ChoiceRequest, Decision, lambda c: c.service.ask(RECOVERY, c.body),
              "Choose what to say about a non-understanding"),
    Operation("POST", "/v1/groundings", _BOT, ChoiceRequest, Grounding, lambda c: c.service.ask(GROUNDING, c.body),
              "Choose whether to accept, confirm or reject an understood turn"),
    Operation("POST", "/v1/points/<name>/decisions", _BOT, ChoiceRequest, Choice, _choose,
              "Choose an action at a planned point"),
    Operation("POST", REPORT_PATHS[TurnReport], _BOT, TurnReport, Done, _report, "Report a user turn"),
    Operation("POST", REPORT_PATHS[RewardReport], _BOT, RewardReport, Done, _report, "Report a step's reward"),
    Operation("POST", REPORT_PATHS[EndReport], _BOT, EndReport, Done, _report, "Report the end of a call"),
    Operation("POST", "/v1/labels", EVERYONE, Corrections, Done, _label, "Correct labels"),
    Operation("GET", "/v1/decisions/<decision_id>", _ANALYST, None, Logged, _logged,
              "Read a logged decision, with its label"),
    Operation("GET", "/v1/models", _ANALYST, None, Listing, lambda c: c.service.engine.versions.listing(),
              "List the newest model versions"),
    Operation("POST", "/v1/rollback", _ADMIN, Rollback, Listing, _roll_back,
              "Serve an earlier version until released"),
    Operation("DELETE", "/v1/erasures/<path:call_id>", _ADMIN, None, Done, _erase, "Erase a call for good"),
]
# fmt: on
