"""What every route needs: the engine, the keys and the metrics, and who is asking."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field

from flask import current_app
from werkzeug.exceptions import Forbidden, Unauthorized

from recovery.engine import Engine
from recovery.protocol.messages import (
    RECOVERY,
    Answer,
    ChoiceRequest,
    Hearing,
    ListenRequest,
    ReplyReport,
)
from recovery.sealing import Seal
from service.http.keys import VARIABLES, Keys, Role
from service.http.metrics import Metrics
from service.http.requests import Environ

EVERYONE: tuple[Role, ...] = ("bot", "analyst")
BOTS = "/bots"  # Of several bots, each is served under this and its name.
EXTENSION = "recovery"  # The name under which the application holds its service.


@dataclass
class Service:
    """One bot's parts in one worker."""

    engine: Engine
    keys: Keys
    """It is replaced when the keys file changes."""
    metrics: Metrics
    ask_for_findings: Callable[[], object]
    """Has the findings brought up to date, in another process."""
    name: str = ""
    """It is empty unless the server has several bots."""
    bots: Mapping[str, "Service | None"] = field(default_factory=dict)
    """It holds all of those by name, with None for one that has not started."""

    def __post_init__(self) -> None:
        self.use_keys(self.keys)

    @property
    def mount(self) -> str:
        """This goes before each of its paths."""
        return f"{BOTS}/{self.name}" if self.name else ""

    def role(self, environ: Environ) -> Role | None:
        """Gives the role of the request's key, if it has a known one."""
        scheme, _, key = environ.get("HTTP_AUTHORIZATION", "").partition(" ")
        return self.keys.role(key.strip()) if scheme.lower() == "bearer" else None

    def admit(self, environ: Environ, roles: Collection[Role]) -> Role:
        """Gives the request's role, or refuses it. The admin may do whatever another role may."""
        if (role := self.role(environ)) is None:
            raise Unauthorized(
                "Send `Authorization: Bearer KEY`, with a key from the file beside the config."
            )
        if role not in roles and role != "admin":
            raise Forbidden(
                f"The {role}'s key may not do this. Use {' or '.join(VARIABLES[r] for r in roles)}."
            )
        return role

    def ask(self, point: str, request: ChoiceRequest) -> Answer:
        """Makes a decision, and counts it."""
        answer = self.engine.ask(point, request)
        for consulted, action, given in answer.choices(point):
            self.metrics.answered(consulted, action, given)
        return answer

    def hear(self, request: ListenRequest | ReplyReport) -> Hearing:
        """Judges a turn, and counts its decision if it has one."""
        hearing = self.engine.hear(request)
        if hearing.decision:
            self.metrics.answered(RECOVERY, hearing.decision.strategy, hearing.decision)
        return hearing

    def use_keys(self, keys: Keys) -> None:
        """Takes the keys. All workers and hosts have the admin's, so it seals what they share."""
        self.keys = keys
        self.engine.seal = Seal(keys.by_role["admin"][0])


def current_service() -> Service:
    """Gives the service of the application that is handling the request."""
    service: Service = current_app.extensions[EXTENSION]
    return service
