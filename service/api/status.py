"""What a running service says of itself."""

from flask import Blueprint, Response, request

from service.api import openapi
from service.api.operations import OPERATIONS, Done
from service.http import responses
from service.http.metrics import exposition
from service.http.service import EVERYONE, current_service

blueprint = Blueprint("status", __name__)


@blueprint.get("/healthz")
def alive() -> Response:
    """Answers as long as the process does."""
    return responses.json(Done())


@blueprint.get("/readyz")
def ready() -> Response:
    """Answers with 503 unless the store does too."""
    current_service().engine.ping()
    return responses.json(Done())


@blueprint.get("/metrics")
def metrics() -> Response:
    """Gives the totals of all workers, for Prometheus."""
    service = current_service()
    service.admit(request.environ, EVERYONE)
    return exposition(service.metrics.collect())


@blueprint.get("/openapi.json")
def description() -> Response:
    """Describes the API."""
    current_service().admit(request.environ, EVERYONE)
    return responses.json(openapi.document(OPERATIONS))
