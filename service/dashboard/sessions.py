"""A browser's login: a cookie signed with the role's own key, so that any worker can check it."""

import hmac
import time

from werkzeug import Request, Response

from service.keys import Keys, Role

COOKIE = "recovery_session"
SECONDS = 12 * 3600
ROLES: tuple[Role, ...] = ("analyst", "admin")


class Sessions:
    def __init__(self, keys: Keys) -> None:
        self._keys = keys

    def begin(self, request: Request, response: Response, role: Role) -> None:
        secure = request.is_secure or request.headers.get("X-Forwarded-Proto") == "https"
        value = self._signed(role, str(int(time.time()) + SECONDS))
        response.set_cookie(COOKIE, value, SECONDS, path="/dashboard", secure=secure, httponly=True, samesite="Lax")

    def end(self, response: Response) -> None:
        response.delete_cookie(COOKIE, path="/dashboard")

    def role(self, request: Request) -> Role | None:
        cookie = request.cookies.get(COOKIE, "")
        expires = cookie.partition(".")[0]
        signed = (role for role in ROLES if hmac.compare_digest(self._signed(role, expires).encode(), cookie.encode()))
        return next((role for role in signed if int(expires) > time.time()), None)

    def token(self, request: Request) -> str:
        """For forms. Another site can make a browser send the cookie, but cannot learn this."""
        return self._signed("analyst", f"form {request.cookies.get(COOKIE)}").rpartition(".")[2]

    def sent_own_form(self, request: Request) -> bool:
        return hmac.compare_digest(request.form.get("token", "").encode(), self.token(request).encode())

    def _signed(self, role: Role, text: str) -> str:
        return f"{text}.{hmac.new(self._keys.by_role[role].encode(), text.encode(), 'sha256').hexdigest()}"
