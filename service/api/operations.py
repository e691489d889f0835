"""The JSON API as a table, from which both the routes and the OpenAPI document are made."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Any, NamedTuple

from msgspec import Meta, Struct
from werkzeug.exceptions import Forbidden

from nightly.labelling.labels import Source
from nightly.labelling.lookup import Lookup
from recovery.errors import NotFound
from recovery.events import Features
from recovery.models.versions import Listing
from recovery.protocol.messages import (
    GROUNDING,
    RECOVERY,
    REPORT_PATHS,
    Answer,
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
from service.http.keys import Role
from service.http.service import EVERYONE, Service


class Invocation(NamedTuple):
    """What an operation's handler is given."""

    service: Service
    role: Role
    body: Any


@dataclass(frozen=True)
class Operation:
    """One route: who may use it, the types of its body and its answer, and its handler."""

    method: str
    path: str
    roles: tuple[Role, ...]
    takes: Any
    gives: Any
    handle: Callable[..., object]
    summary: str


class Done(Struct):
    """The answer of an operation that has nothing to tell."""

    ok: bool = True


class Logged(Struct):
    """A logged decision, with its label."""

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
    ignored: dict[str, str]
    model_version: int | None
    label: str
    label_source: Source
    label_reason: str


class Rollback(Struct, forbid_unknown_fields=True):
    """Which version to serve, or that the newest should serve again."""

    version: Annotated[int, Meta(ge=1, le=10**8)] | None = None
    release: bool = False


def _decide(asked: Invocation) -> Answer:
    return asked.service.ask(RECOVERY, asked.body)


def _ground(asked: Invocation) -> Answer:
    return asked.service.ask(GROUNDING, asked.body)


def _list_versions(asked: Invocation) -> Listing:
    return asked.service.engine.versions.listing()


def _choose(asked: Invocation, name: str) -> object:
    if name in (RECOVERY, GROUNDING):
        raise NotFound(f"`{name}` is no planned point. Use /v1/decisions or /v1/groundings.")
    return asked.service.ask(name, asked.body)


def _report(asked: Invocation) -> Done:
    asked.service.engine.report(asked.body)
    return Done()


def _label(asked: Invocation) -> Done:
    if asked.role == "bot" and any(correction.label != "not_played" for correction in asked.body):
        raise Forbidden(
            "The bot's key may send only the label `not_played`. Use RECOVERY_ANALYST_KEY."
        )
    asked.service.engine.label(asked.body)
    return Done()


def _logged(asked: Invocation, decision_id: str) -> Logged:
    engine = asked.service.engine
    d, story = Lookup(engine.store, engine.config).decision(decision_id)
    label = story.labels[d.id]
    return Logged(
        decision_id=d.id,
        timestamp=datetime.fromtimestamp(d.time, UTC),
        strategy=d.action,
        label=label.label,
        label_source=label.source,
        label_reason=label.why,
        **{
            name: getattr(d, name)
            for name in Logged.__struct_fields__
            if name in d.__struct_fields__
        },
    )


def _roll_back(asked: Invocation) -> Listing:
    engine = asked.service.engine
    engine.versions.roll_back(asked.body.version, asked.body.release)
    return engine.versions.listing()


def _erase(asked: Invocation, call_id: str) -> Done:
    asked.service.engine.erase(call_id)
    return Done()


_BOT: tuple[Role, ...] = ("bot",)
_ANALYST: tuple[Role, ...] = ("analyst",)
_ADMIN: tuple[Role, ...] = ("admin",)

OPERATIONS = [
    Operation(
        "POST",
        "/v1/decisions",
        _BOT,
        ChoiceRequest,
        Decision,
        _decide,
        "Choose what to say about a non-understanding",
    ),
    Operation(
        "POST",
        "/v1/groundings",
        _BOT,
        ChoiceRequest,
        Grounding,
        _ground,
        "Choose whether to accept, confirm or reject an understood turn",
    ),
    Operation(
        "POST",
        "/v1/points/<name>/decisions",
        _BOT,
        ChoiceRequest,
        Choice,
        _choose,
        "Choose an action at a planned point",
    ),
    Operation(
        "POST", REPORT_PATHS[TurnReport], _BOT, TurnReport, Done, _report, "Report a user turn"
    ),
    Operation(
        "POST",
        REPORT_PATHS[RewardReport],
        _BOT,
        RewardReport,
        Done,
        _report,
        "Report a step's reward",
    ),
    Operation(
        "POST", REPORT_PATHS[EndReport], _BOT, EndReport, Done, _report, "Report the end of a call"
    ),
    Operation("POST", "/v1/labels", EVERYONE, Corrections, Done, _label, "Correct labels"),
    Operation(
        "GET",
        "/v1/decisions/<decision_id>",
        _ANALYST,
        None,
        Logged,
        _logged,
        "Read a logged decision, with its label",
    ),
    Operation(
        "GET",
        "/v1/models",
        _ANALYST,
        None,
        Listing,
        _list_versions,
        "List the newest model versions",
    ),
    Operation(
        "POST",
        "/v1/rollback",
        _ADMIN,
        Rollback,
        Listing,
        _roll_back,
        "Serve an earlier version until released",
    ),
    Operation(
        "DELETE", "/v1/erasures/<text:call_id>", _ADMIN, None, Done, _erase, "Erase a call for good"
    ),
]
