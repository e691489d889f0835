"""An operation as a view of Flask's, and a shorter way to it for a server that adds no hooks."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from time import perf_counter
from typing import Any
from wsgiref.types import StartResponse

import msgspec
from flask import Flask, Response, request
from werkzeug.exceptions import HTTPException

from recovery.events import encode
from service.api.operations import Invocation, Operation
from service.http import requests, responses
from service.http.keys import Role
from service.http.requests import Environ
from service.http.service import Service

REMEMBERED_PATHS = 256


class OperationView:
    """Checks the key, decodes the body, and has the operation handle it."""

    def __init__(self, service: Service, operation: Operation) -> None:
        self._service = service
        self._operation = operation
        self._seconds = service.metrics.seconds(operation.path)
        takes = operation.takes
        # With the hook, a feature such as 1e999 is infinite, and does not spoil the whole request.
        self._decoder = msgspec.json.Decoder(takes, float_hook=float) if takes else None

    def __call__(self, **parameters: str) -> Response:
        return Response(self.answer(request.environ, parameters), content_type=responses.JSON)

    def answer(self, environ: Environ, parameters: Mapping[str, str]) -> bytes:
        """Gives the answer as JSON. It needs no request context."""
        start = perf_counter()
        try:
            role = self._service.admit(environ, self._operation.roles)
            return self._handle(environ, role, parameters)
        finally:
            self._seconds.observe(perf_counter() - start)

    def _handle(self, environ: Environ, role: Role, parameters: Mapping[str, str]) -> bytes:
        operation = self._operation
        decoder = self._decoder
        content = b""
        try:
            content = requests.body(environ) if decoder else content
            asked = Invocation(self._service, role, decoder and requests.decoded(content, decoder))
            return encode(operation.handle(asked, **parameters))
        except Exception as error:
            if operation.is_part_of_a_call:
                fields = requests.legible_fields(content)
                self._service.engine.note_refusal(operation.takes, fields, error)
            raise


class Shortcut:
    """WSGI middleware that takes each POST of the API straight to its view.

    Flask's routing, contexts and response would take a fifth of a decision's time. No hook of the
    application sees those requests, so only `recovery serve`, which adds none, uses this.
    """

    def __init__(self, app: Flask) -> None:
        self._app = app
        self._route = lru_cache(REMEMBERED_PATHS)(self._find_route)

    def __call__(self, environ: Environ, start_response: StartResponse) -> Iterable[bytes]:
        route = self._route(environ["PATH_INFO"]) if environ["REQUEST_METHOD"] == "POST" else None
        if route is None:
            return self._app(environ, start_response)
        view, parameters = route
        try:
            content = view.answer(environ, parameters)
        except Exception as error:
            with self._app.request_context(environ):
                refusal = self._app.make_response(self._app.handle_user_exception(error))
            return refusal(environ, start_response)
        start_response("200 OK", [("Content-Type", responses.JSON)])
        return [content]

    def _find_route(self, path: str) -> tuple[OperationView, Mapping[str, Any]] | None:
        with suppress(HTTPException):
            endpoint, parameters = self._app.url_map.bind("").match(path, "POST")
            view = self._app.view_functions[endpoint]
            if path.isascii() and isinstance(view, OperationView):
                return view, parameters
        return None
