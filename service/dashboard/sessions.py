"""A browser's login: a cookie signed with the key that it was made with, so that any worker can check it.

Taking that key away ends the session. So does logging out, which is noted in the store.
"""

import hmac
import secrets
import time
from typing import NamedTuple

from werkzeug import Request, Response

from service.keys import Role
from service.web import Service

COOKIE = "recovery_session"
SECONDS = 12 * 3600
ROLES: tuple[Role, ...] = ("analyst", "admin")

_LOGGED_OUT = "logged-out/"  # With a session's name, the document that says that it has ended.


class _Session(NamedTuple):
    name: str
    """The time at which it expires, and a random part."""
    role: Role
    key: str


class Sessions:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._store = service.engine.store

    def begin(self, request: Request, response: Response, key: str) -> None:
        secure = request.is_secure or request.headers.get("X-Forwarded-Proto") == "https"
        name = f"{int(time.time()) + SECONDS}-{secrets.token_hex(12)}"
        value = f"{name}.{_signature(key, name)}"
        response.set_cookie(COOKIE, value, SECONDS, path="/dashboard", secure=secure, httponly=True, samesite="Lax")

    def end(self, request: Request, response: Response) -> None:
        if session := self._session(request):
            self._store.put(_LOGGED_OUT + session.name, b"yes")
        for name in self._store.names():
            if name.startswith(_LOGGED_OUT) and _has_expired(name.removeprefix(_LOGGED_OUT)):
                self._store.put(name, None)
        response.delete_cookie(COOKIE, path="/dashboard")

    def role(self, request: Request) -> Role | None:
        session = self._session(request)
        return session.role if session and not self._store.get(_LOGGED_OUT + session.name) else None

    def token(self, request: Request) -> str:
        """For forms. Another site can make a browser send the cookie, but cannot learn this."""
        session = self._session(request)
        return _signature(session.key, f"form {session.name}") if session else ""

    def sent_own_form(self, request: Request) -> bool:
        token = self.token(request)
        return bool(token) and hmac.compare_digest(request.form.get("token", "").encode(), token.encode())

    def _session(self, request: Request) -> _Session | None:
        name, _, signature = request.cookies.get(COOKIE, "").partition(".")
        for role in ROLES:
            for key in self._service.keys.by_role[role]:
                if hmac.compare_digest(_signature(key, name).encode(), signature.encode()) and not _has_expired(name):
                    return _Session(name, role, key)
        return None


def _has_expired(name: str) -> bool:
    return int(name.partition("-")[0]) < time.time()


def _signature(key: str, text: str) -> str:
    return hmac.new(key.encode(), f"session {text}".encode(), "sha256").hexdigest()
