"""Several bots behind one port: each is an application of its own, under /bots/NAME."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from flask import Flask, Response, redirect, request
from prometheus_client.core import Metric
from werkzeug import Response as AnyResponse
from werkzeug.exceptions import HTTPException, NotFound, ServiceUnavailable, Unauthorized
from werkzeug.middleware.proxy_fix import ProxyFix

from recovery.errors import StoreUnavailable
from service.api.operations import Done
from service.api.views import Shortcut
from service.app import create_app
from service.http import metrics, responses
from service.http.service import BOTS, Service

T = TypeVar("T")

_PREFIX = "HTTP_X_FORWARDED_PREFIX"


class Front:
    """Hands each request to its bot, as a proxy would. A bot answers once it has been added."""

    def __init__(self, names: Iterable[str]) -> None:
        self.bots: dict[str, Service | None] = dict.fromkeys(names)
        self._applications: dict[str, WSGIApplication] = {}
        app = Flask(__name__, static_folder=None)
        app.add_url_rule("/", view_func=self._first_dashboard)
        app.add_url_rule("/dashboard", view_func=self._first_dashboard, strict_slashes=False)
        app.add_url_rule("/healthz", "alive", lambda: responses.json(Done()))
        app.add_url_rule("/readyz", view_func=self._ready)
        app.add_url_rule("/metrics", view_func=self._metrics)
        app.register_error_handler(HTTPException, self._refuse)
        self._own = ProxyFix(app, x_for=0, x_proto=0, x_prefix=1)

    def add(self, service: Service) -> None:
        """Begins to serve one of the bots."""
        service.bots = self.bots
        self._applications[service.name] = Shortcut(create_app(service))
        self.bots[service.name] = service

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        name, rest = _bot_and_rest(environ["PATH_INFO"])
        if not (application := self._applications.get(name)):
            return self._own(environ, start_response)
        environ["PATH_INFO"] = f"/{rest}"
        environ[_PREFIX] = f"{environ.get(_PREFIX, '').rstrip('/')}{BOTS}/{name}"
        return application(environ, start_response)

    def _started(self) -> list[Service]:
        return [*filter(None, self.bots.values())]

    def _first_dashboard(self) -> AnyResponse:
        for service in self._started():
            return redirect(f"{request.script_root}{service.mount}/dashboard")
        raise ServiceUnavailable("No bot has started. The server's log says why.")

    def _ready(self) -> Response:
        """One bot's dead store must not make a load balancer drop the others."""
        if any(_side_by_side(_is_ready, self._started())):
            return responses.json(Done())
        raise ServiceUnavailable("No bot's store is available. Run `recovery check`.")

    def _metrics(self) -> Response:
        opened = [service for service in self._started() if service.role(request.environ)]
        if not opened:
            raise Unauthorized("Send `Authorization: Bearer KEY`, with a key of any of the bots.")
        return metrics.exposition(self._families(opened))

    def _families(self, opened: list[Service]) -> Iterator[Metric]:
        for families in _side_by_side(lambda service: [*service.metrics.collect()], opened):
            yield from families
        for name in self.bots:
            is_served = name in self._applications
            yield metrics.gauge(
                "bot_started", "Whether it is served.", {metrics.BOT: name}, is_served
            )

    def _refuse(self, error: HTTPException) -> Response:
        name, _ = _bot_and_rest(request.path)
        if name in self.bots:
            return responses.problem(
                503, f"The bot `{name}` has not started. The server's log says why."
            )
        if isinstance(error, NotFound):
            return responses.problem(
                404,
                f"This server has several bots, and none at that path. Begin it with {BOTS}/NAME, "
                "where NAME is that of the bot's config file without its ending.",
            )
        return responses.problem(error.code or 500, error.description or "")


def _side_by_side(ask: Callable[[Service], T], services: list[Service]) -> list[T]:
    """Silent stores are then waited for once, and not one after another."""
    with ThreadPoolExecutor(len(services) or 1) as pool:
        return [*pool.map(ask, services)]


def _is_ready(service: Service) -> bool:
    with suppress(StoreUnavailable):
        service.engine.ping()
        return True
    return False


def _bot_and_rest(path: str) -> tuple[str, str]:
    if not path.startswith(f"{BOTS}/"):
        return "", path
    name, _, rest = path.removeprefix(f"{BOTS}/").partition("/")
    return name, rest
