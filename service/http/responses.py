"""Answers as JSON, and errors as the problem documents of RFC 9457."""

from collections.abc import Iterable
from http import HTTPStatus
from wsgiref.types import StartResponse

import msgspec
from flask import Response

from recovery.events import encode
from service.http.requests import Environ

JSON = "application/json"
PROBLEM = "application/problem+json"


class Problem(msgspec.Struct):
    """What went wrong. `detail` names the cause and the remedy."""

    type: str
    title: str
    status: int
    detail: str


class Whole(Response):
    """A response that is all there.

    Granian sends a list in one piece, and would stream an iterator.
    """

    def __init__(self, content: bytes, media_type: str) -> None:
        super().__init__([content], None, None, None, media_type)

    def __call__(self, environ: Environ, start_response: StartResponse) -> Iterable[bytes]:
        if environ["REQUEST_METHOD"] != "POST" or self.status_code != HTTPStatus.OK:
            return super().__call__(environ, start_response)
        start_response(self.status, self.headers.to_wsgi_list())
        content = [*self.iter_encoded()]
        self.close()
        return content


def json(content: object) -> Response:
    """Answers with the content as JSON."""
    return Whole(encode(content), JSON)


def problem(status: int, detail: str) -> Response:
    """Answers with a problem document."""
    headers = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}.get(status)
    document = Problem("about:blank", HTTPStatus(status).phrase, status, detail)
    return Response(encode(document), status, headers, content_type=PROBLEM)
