"""Flask, with the route of each POST looked up once.

Binding the URL map to a request and matching it take a tenth of a decision's time, and bots POST to
the same few URLs all day. Hooks, sessions and `url_for` work as in any Flask application.
"""

from typing import Any

from flask import Flask, Request
from werkzeug.exceptions import HTTPException
from werkzeug.routing import MapAdapter

REMEMBERED_URLS = 256

# Everything in a POST that Werkzeug reads in order to route it.
_PARTS_OF_URL = (
    "wsgi.url_scheme",
    "HTTP_HOST",
    "HTTP_UPGRADE",
    "SERVER_NAME",
    "SERVER_PORT",
    "SCRIPT_NAME",
    "PATH_INFO",
    "QUERY_STRING",
)


class _Matched(MapAdapter):
    """A copy of an adapter, which knows the route of its own URL already."""

    def __init__(self, adapter: MapAdapter) -> None:
        vars(self).update(vars(adapter))
        self._rule, self._parameters = adapter.match(return_rule=True)

    def match(self, *arguments: Any, **options: Any) -> Any:
        if arguments or options != {"return_rule": True}:
            return super().match(*arguments, **options)
        return self._rule, dict(self._parameters)  # A copy, since a hook may change it.


class Application(Flask):
    """A Flask application that remembers the routes of the URLs that were POSTed to."""

    def __init__(self, name: str) -> None:
        super().__init__(name, static_folder=None)
        self._routes: dict[tuple[str | None, ...], _Matched] = {}

    def create_url_adapter(self, request: Request | None) -> MapAdapter | None:
        if request is None or request.method != "POST":
            return super().create_url_adapter(request)
        url = tuple(map(request.environ.get, _PARTS_OF_URL))
        if known := self._routes.get(url):
            return known
        adapter = super().create_url_adapter(request)
        assert adapter
        try:
            matched = _Matched(adapter)
        except HTTPException:  # Flask finds the same fault, and answers it.
            return adapter
        if len(self._routes) >= REMEMBERED_URLS:
            self._routes.clear()
        self._routes[url] = matched
        return matched
