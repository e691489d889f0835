"""What every route needs: who is asking, the body, and answers as JSON or as RFC 9457 problems."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any, TypeVar

import msgspec
from flask import Response
from werkzeug.exceptions import BadRequest, Forbidden, RequestEntityTooLarge, Unauthorized

from recovery import limits
from recovery.engine import Engine
from recovery.events import GROUNDING, RECOVERY, encode
from recovery.messages import Answer, Choice, ChoiceRequest, Decision, Grounding, invalid
from service.keys import VARIABLES, Keys, Role
from service.lean import Whole
from service.metrics import Metrics

T = TypeVar("T")
Environ = dict[str, Any]

PROBLEM = "application/problem+json"
EVERYONE: tuple[Role, ...] = ("bot", "analyst")


class Problem(msgspec.Struct):
    type: str
    title: str
    status: int
    detail: str


@dataclass
class Service:
    engine: Engine
    keys: Keys
    """Replaced when the keys file changes."""
    metrics: Metrics
    ask_for_survey: Callable[[], object] | None = None
    """Has the findings brought up to date, in another process."""

    def role(self, environ: Environ) -> Role | None:
        scheme, _, key = environ.get("HTTP_AUTHORIZATION", "").partition(" ")
        return self.keys.role(key.strip()) if scheme.lower() == "bearer" else None

    def admit(self, environ: Environ, roles: Collection[Role]) -> Role:
        """The admin may do whatever another role may."""
        if (role := self.role(environ)) is None:
            raise Unauthorized("Send `Authorization: Bearer KEY`, with a key from the file beside the config.")
        if role not in roles and role != "admin":
            raise Forbidden(f"The {role}'s key may not do this. Use {' or '.join(VARIABLES[r] for r in roles)}.")
        return role

    def ask(self, point: str, request: ChoiceRequest) -> Answer:
        answer = self.engine.ask(point, request)
        if isinstance(answer, Decision):
            self.metrics.answered(RECOVERY, answer.strategy, answer)
        elif isinstance(answer, Choice):
            self.metrics.answered(point, answer.action, answer)
        if point == GROUNDING and isinstance(answer, Grounding) and answer.recovery:
            self.metrics.answered(RECOVERY, answer.recovery.strategy, answer.recovery)
        return answer


def body(environ: Environ) -> bytes:
    """Reads one byte past the limit, because Flask would cut a chunked body there without a word."""
    declared = environ.get("CONTENT_LENGTH")
    size = int(declared) if declared else limits.BODY_BYTES + 1
    if (declared and size > limits.BODY_BYTES) or len(content := environ["wsgi.input"].read(size)) > limits.BODY_BYTES:
        raise RequestEntityTooLarge(f"A body may have {limits.BODY_BYTES:,} bytes at most. Send less at a time.")
    return bytes(content)


def decoded(environ: Environ, decoder: msgspec.json.Decoder[T]) -> T:
    try:
        return decoder.decode(body(environ))
    except msgspec.ValidationError as error:
        raise invalid(error) from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        cause = error if isinstance(error, msgspec.DecodeError) else "it is not UTF-8, or is nested too deeply"
        raise BadRequest(f"The body cannot be read: {cause}. Send valid JSON, with null in place of NaN.") from None


def json(content: object) -> Response:
    return Whole(encode(content), "application/json")


def problem(status: int, detail: str) -> Response:
    headers = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}.get(status)
    document = Problem("about:blank", HTTPStatus(status).phrase, status, detail)
    return Response(encode(document), status, headers, content_type=PROBLEM)
