"""A browser's login, in Flask's session cookie, so that any worker can check it.

It lasts only while the key that it was made with does, and until a logout is noted in the store.
Bots that have the same keys share a login.
"""

import hmac
import secrets
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from flask import (
    Flask,
    Request,
    request,
    session,
    url_for,
)
from flask.sessions import SecureCookieSession, SecureCookieSessionInterface
from itsdangerous import URLSafeTimedSerializer

from recovery.errors import StoreUnavailable
from recovery.store.base import Store
from service.http.keys import Role
from service.http.service import Service, current_service

LIFETIME = timedelta(hours=12)
ROLES: tuple[Role, ...] = ("analyst", "admin")

_LOGGED_OUT = "logged-out/"  # With a session's id, the document that says that it has ended.


class DashboardSessions(SecureCookieSessionInterface):
    """Keeps the cookie to the dashboard, under any prefix, and signs it with the admin's keys."""

    def open_session(self, app: Flask, request: Request) -> SecureCookieSession | None:
        if not request.path.startswith("/dashboard"):
            return None
        return super().open_session(app, request)

    def get_signing_serializer(self, app: Flask) -> URLSafeTimedSerializer:
        return URLSafeTimedSerializer(current_service().keys.by_role["admin"], salt=self.salt)

    def get_cookie_name(self, app: Flask) -> str:
        first, *_ = _sharing_logins()
        return f"recovery_session_{first.name}" if first.name else "recovery_session"

    def get_cookie_path(self, app: Flask) -> str:
        name = current_service().name
        return (
            request.script_root.removesuffix(name) if name else url_for("dashboard.overview.page")
        )

    def get_cookie_samesite(self, app: Flask) -> str:
        return "Lax"

    def get_cookie_secure(self, app: Flask) -> bool:
        return request.is_secure or request.headers.get("X-Forwarded-Proto") == "https"

    def get_expiration_time(self, app: Flask, session: Any) -> datetime:
        return datetime.now(UTC) + LIFETIME


def begin(key: str) -> None:
    """Logs the browser in. The id starts with the time at which it expires.

    A second login keeps it, so that the forms in other tabs still work.
    """
    if not role():
        session["id"] = f"{int(time.time() + LIFETIME.total_seconds())}-{secrets.token_hex(16)}"
    session["proof"] = _proof(key)


def end() -> None:
    """Logs the browser out, for every copy of its cookie too."""
    own = current_service()
    if "id" in session:
        _note_logout(own.engine.store)
        for other in (service for service in _sharing_logins() if service is not own):
            with suppress(StoreUnavailable):
                _note_logout(other.engine.store)
    session.clear()


def _note_logout(store: Store) -> None:
    store.put(_LOGGED_OUT + session["id"], b"yes")
    for name in store.names():
        if name.startswith(_LOGGED_OUT) and _has_expired(name.removeprefix(_LOGGED_OUT)):
            store.put(name, None)


def _sharing_logins() -> list[Service]:
    own = current_service()
    return [
        service
        for service in filter(None, own.bots.values() or [own])
        if all(service.keys.by_role[role] == own.keys.by_role[role] for role in ROLES)
    ]


def role() -> Role | None:
    """Gives the role that the browser is logged in with, if it is."""
    service = current_service()
    if "id" not in session or _has_expired(session["id"]):
        return None
    if service.engine.store.get(_LOGGED_OUT + session["id"]):
        return None
    for role in ROLES:
        if any(
            hmac.compare_digest(_proof(key), session["proof"]) for key in service.keys.by_role[role]
        ):
            return role
    return None


def form_token() -> str:
    """Gives what a form must send back. Another site cannot learn it."""
    return str(session.get("id", ""))


def sent_own_form() -> bool:
    """Says whether the form came from one of this session's own pages."""
    sent = request.form.get("token", "")
    return bool(sent) and hmac.compare_digest(sent.encode(), form_token().encode())


def _proof(key: str) -> str:
    """Whoever holds the cookie can read it, so it holds a hash and not the key."""
    return hmac.new(key.encode(), session["id"].encode(), "sha256").hexdigest()


def _has_expired(session_id: str) -> bool:
    return int(session_id.partition("-")[0]) < time.time()
