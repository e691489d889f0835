"""Logging in and out."""

from urllib.parse import quote

from flask import (
    Blueprint,
    redirect,
    render_template,
    request,
    url_for,
)
from werkzeug import Response as AnyResponse

from service.dashboard import sessions
from service.http.service import current_service

blueprint = Blueprint("login", __name__)


@blueprint.post("/login")
def log_in() -> AnyResponse | tuple[str, int]:
    """Takes a key, and leads on to the page that was wanted, if that is one of ours."""
    home = url_for("dashboard.overview.page")
    wanted = quote(request.form.get("after", ""), safe="/?=&%+")
    after = wanted if wanted.startswith(home) else home
    key = request.form.get("key", "").strip()
    if current_service().keys.role(key) not in sessions.ROLES:
        return render_template("login.html", wrong=True, after=after), 401
    sessions.begin(key)
    return redirect(after, 303)


@blueprint.post("/logout")
def log_out() -> AnyResponse:
    """Ends the session."""
    sessions.end()
    return redirect(url_for("dashboard.overview.page"), 303)
