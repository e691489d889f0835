"""The Flask application."""

import logging
from collections.abc import Callable
from time import perf_counter

import msgspec
from flask import Flask, Response, request
from prometheus_client import CONTENT_TYPE_LATEST
from werkzeug.exceptions import HTTPException, MethodNotAllowed

from recovery import limits
from recovery.errors import RecoveryError
from service import dashboard, openapi, web
from service.api import OPERATIONS, Done, Invocation, Operation
from service.lean import LeanFlask
from service.platforms import dialogflow, twilio
from service.web import EVERYONE, Service

_logger = logging.getLogger(__name__)


def create_app(service: Service) -> Flask:
    engine = service.engine
    app = LeanFlask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = limits.BODY_BYTES

    def route(method: str, path: str, view: Callable[..., Response]) -> None:
        seconds = service.metrics.seconds(path)

        def timed(**parameters: str) -> Response:
            start = perf_counter()
            try:
                return view(**parameters)
            finally:
                seconds.observe(perf_counter() - start)

        app.add_url_rule(path, f"{method} {path}", timed, methods=[method], provide_automatic_options=False)

    for operation in OPERATIONS:
        route(operation.method, operation.path, _view(service, operation))
    route("POST", "/v1/dialogflow", lambda: dialogflow.webhook(service, request.environ))
    route("POST", "/v1/twilio", lambda: twilio.webhook(service, request))
    app.register_blueprint(dashboard.blueprint(service))

    @app.get("/healthz")
    def alive() -> Response:
        return web.json(Done())

    @app.get("/readyz")
    def ready() -> Response:
        engine.ping()
        return web.json(Done())

    @app.get("/metrics")
    def metrics() -> Response:
        service.admit(request.environ, EVERYONE)
        return Response(service.metrics.text(), content_type=CONTENT_TYPE_LATEST)

    @app.get("/openapi.json")
    def description() -> Response:
        service.admit(request.environ, EVERYONE)
        return web.json(openapi.document(OPERATIONS))

    @app.errorhandler(Exception)
    def refuse(error: Exception) -> Response:
        response = _problem(error, anonymous=service.role(request.environ) is None)
        service.metrics.errors.labels(response.status_code).inc()
        return response

    return app


def _view(service: Service, operation: Operation) -> Callable[..., Response]:
    # With the hook, a feature such as 1e999 is infinite, and does not spoil the whole request.
    decoder = msgspec.json.Decoder(operation.takes, float_hook=float) if operation.takes else None

    def view(**parameters: str) -> Response:
        environ = request.environ
        role = service.admit(environ, operation.roles)
        asked = Invocation(service, role, web.decoded(environ, decoder) if decoder else None)
        return web.json(operation.handle(asked, **parameters))

    return view


def _problem(error: Exception, anonymous: bool) -> Response:
    if isinstance(error, RecoveryError):
        hidden = anonymous and error.status == 503  # The cause names paths and hosts.
        return web.problem(error.status, "The store is unavailable. Run `recovery check`." if hidden else str(error))
    if isinstance(error, HTTPException):
        response = web.problem(error.code or 500, error.description or "")
        if isinstance(error, MethodNotAllowed):
            response.allow.update(error.valid_methods or ())
        return response
    _logger.error("a request to %s failed", request.url_rule, exc_info=error)
    return web.problem(500, "The server failed. Its log says where.")
