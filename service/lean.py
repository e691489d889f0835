"""Flask, without the work per request that this application has no use for."""

from functools import lru_cache
from typing import Any
from wsgiref.types import StartResponse

from flask import Flask, Request, Response
from flask.sessions import NullSession, SessionInterface
from werkzeug.routing import BaseConverter, MapAdapter


class Whole(Response):
    """A response that is all there. Granian sends a list in one piece; Werkzeug's iterator it would stream."""

    def __init__(self, content: bytes, media_type: str) -> None:
        super().__init__([content], None, None, None, media_type)
        self._content = content

    def __call__(self, environ: dict[str, Any], start_response: StartResponse) -> list[bytes]:
        start_response(self.status, [*self.headers])
        return [self._content]


class _Text(BaseConverter):
    """Matches any text. Werkzeug's `path` takes none that starts with a slash, or that has a line break."""

    regex = r"[\s\S]+"
    part_isolating = False


class _NoSessions(SessionInterface):
    _none = NullSession()

    def open_session(self, app: Flask, request: Request) -> NullSession:
        return self._none


class _Remembered(MapAdapter):
    """Matches its one method and path once."""

    _found: Any = None

    def match(self, *arguments: Any, **options: Any) -> Any:
        self._found = self._found or super().match(*arguments, **options)
        return self._found


class LeanFlask(Flask):
    """No route depends on the host or the query, so the path of a POST need be matched only once."""

    session_interface = _NoSessions()

    def __init__(self, name: str) -> None:
        super().__init__(name, static_folder=None)
        self.url_map.merge_slashes = False
        self.url_map.converters["text"] = _Text
        self._adapter = lru_cache(64)(lambda path, method: _Remembered(self.url_map, "", "/", "", "http", path, method))

    def create_url_adapter(self, request: Request | None) -> MapAdapter | None:
        if request is not None and request.method == "POST":
            return self._adapter(request.path, request.method)
        return super().create_url_adapter(request)
