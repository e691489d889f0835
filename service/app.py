"""The Flask application."""

import logging
from collections.abc import Callable

from flask import Flask, Response, g, request
from werkzeug import Response as AnyResponse
from werkzeug.exceptions import HTTPException, MethodNotAllowed
from werkzeug.middleware.proxy_fix import ProxyFix

from recovery import limits
from recovery.errors import RecoveryError
from service.api import status
from service.api.operations import OPERATIONS
from service.api.views import OperationView
from service.dashboard import site
from service.http import responses
from service.http.requests import TextConverter
from service.http.service import EXTENSION, Service, current_service
from service.webhooks import dialogflow, twilio

_logger = logging.getLogger(__name__)


def create_app(service: Service) -> Flask:
    """Puts together the API, the webhooks, the health checks and the dashboard."""
    app = Flask(__name__, static_folder=None)
    app.extensions[EXTENSION] = service
    app.config["MAX_CONTENT_LENGTH"] = limits.BODY_BYTES
    app.url_map.merge_slashes = False
    app.url_map.converters["text"] = TextConverter
    app.wsgi_app = ProxyFix(app.wsgi_app, x_for=0, x_proto=0, x_prefix=1)  # type: ignore[method-assign]
    for operation in OPERATIONS:
        _add(app, operation.method, operation.path, OperationView(service, operation))
    webhooks: dict[tuple[str, str], Callable[[], Response]] = {
        ("POST", "/v1/dialogflow"): lambda: dialogflow.webhook(service, request.environ),
        ("POST", "/v1/twilio"): lambda: twilio.webhook(service, request),
        ("GET", "/v1/twilio/words"): lambda: twilio.heard(service, request),
    }
    for (method, path), view in webhooks.items():
        _add(app, method, path, service.metrics.seconds(path).time()(view))
    app.register_blueprint(status.blueprint)
    site.install(app)
    app.register_error_handler(Exception, _refuse)
    return app


def _add(app: Flask, method: str, path: str, view: Callable[..., Response]) -> None:
    name = f"{method} {path}"
    app.add_url_rule(path, name, view, methods=[method], provide_automatic_options=False)


def _refuse(error: Exception) -> AnyResponse:
    service = current_service()
    is_anonymous = service.role(request.environ) is None and not g.get("role")
    status, message = _explained(error, is_anonymous)
    service.metrics.errors(status).inc()
    if site.serves_this_request():
        return site.explain(error, status, message)
    response = responses.problem(status, message)
    if isinstance(error, MethodNotAllowed):
        response.allow.update(error.valid_methods or ())
    return response


def _explained(error: Exception, is_anonymous: bool) -> tuple[int, str]:
    """Gives the status and the message. The cause of a 503 names paths and hosts."""
    if isinstance(error, RecoveryError):
        is_hidden = is_anonymous and error.status == 503
        message = "The store is unavailable. Run `recovery check`." if is_hidden else str(error)
        return error.status, message
    if isinstance(error, HTTPException):
        return error.code or 500, error.description or ""
    _logger.error("a request to %s failed", request.url_rule, exc_info=error)
    return 500, "The server failed. Its log says where."
