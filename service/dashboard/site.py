"""Puts the pages together, and says who may see them."""

from contextlib import suppress
from urllib.parse import quote

from flask import (
    Blueprint,
    Flask,
    Response,
    g,
    make_response,
    redirect,
    render_template,
    request,
    url_for,
)
from jinja2 import StrictUndefined
from werkzeug import Response as AnyResponse
from werkzeug.exceptions import Forbidden, MethodNotAllowed, NotFound

from recovery.errors import StoreUnavailable
from recovery.points.kinds import every_kind, module_of
from service.dashboard import (
    assets,
    decisions,
    labelling,
    login,
    overview,
    questions,
    sessions,
    versions,
    what_if,
)
from service.dashboard.filters import FILTERS
from service.dashboard.pages import Context, summaries_of_points
from service.http.service import current_service

PREFIX = "/dashboard"
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
        "frame-ancestors 'none'; form-action 'self'; base-uri 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}
_PUBLIC = ("dashboard.assets.file", "dashboard.login.log_in")


def install(app: Flask) -> None:
    """Adds the dashboard to an application."""
    app.session_interface = sessions.DashboardSessions()
    site = templated_blueprint(app)
    site.before_request(_admit)
    site.after_request(_protect)
    app.context_processor(_frame)
    of_kinds = [module_of(kind, __package__) for kind in every_kind()]
    for page in (
        assets,
        login,
        overview,
        questions,
        decisions,
        what_if,
        labelling,
        versions,
        *of_kinds,
    ):
        site.register_blueprint(page.blueprint)
    app.register_blueprint(site)
    app.add_url_rule("/", "home", lambda: redirect(url_for("dashboard.overview.page")))


def templated_blueprint(app: Flask) -> Blueprint:
    """Makes the blueprint that holds the templates, and sets the application up to render them."""
    app.jinja_options = {"undefined": StrictUndefined, "trim_blocks": True, "lstrip_blocks": True}
    app.jinja_env.filters.update(FILTERS)
    return Blueprint("dashboard", __name__, url_prefix=PREFIX, template_folder="templates")


def _admit() -> tuple[str, int] | None:
    g.role = None
    if request.endpoint in _PUBLIC:
        return None
    service = current_service()
    bearer = service.role(request.environ)
    g.role = bearer if bearer in sessions.ROLES else sessions.role()
    if not g.role:
        wanted = request.script_root + request.full_path.rstrip("?")
        return render_template("login.html", wrong=False, after=wanted), 403 if bearer else 401
    if request.method == "POST" and bearer not in sessions.ROLES and not sessions.sent_own_form():
        raise Forbidden("That page was from an earlier login, so nothing was done. Open it again.")
    service.engine.refresh()
    return None


def _protect(response: Response) -> Response:
    response.headers.update(HEADERS)
    response.headers.setdefault("Cache-Control", "no-store")
    return response


def _frame() -> Context:
    service = current_service()
    policies = service.engine.policies
    summaries = summaries_of_points(policies.config)
    return {
        "config": policies.config,
        "version": policies.version,
        "role": g.get("role"),
        "token": sessions.form_token(),
        "summaries": sorted(summaries, key=lambda summary: summary.heading or ""),
        "live": True,
        "bot": service.name,
        "bots": {
            name: other and _same_page_of(name, service.name)
            for name, other in service.bots.items()
        },
    }


def _same_page_of(other: str, own: str) -> str:
    """A page about one strategy or one decision has no counterpart, and leads to the overview."""
    has_counterpart = request.method == "GET" and request.view_args == {}
    page = request.path if has_counterpart else PREFIX
    return request.script_root.removesuffix(own) + other + page


def serves_this_request() -> bool:
    """Says whether the request is for a page, and so should get a page if it fails."""
    return request.path == PREFIX or request.path.startswith(f"{PREFIX}/")


def explain(error: Exception, status: int, message: str) -> AnyResponse:
    """Answers a failed request for a page. An ordinary slip leads on to the page that was meant."""
    if isinstance(error, NotFound) and request.path.endswith("/"):
        meant = url_for("dashboard.overview.page") + quote(request.path.rstrip("/")[len(PREFIX) :])
        return redirect(f"{meant}?{request.query_string.decode()}".rstrip("?"))
    if isinstance(error, MethodNotAllowed) and request.method == "GET":
        return redirect(url_for("dashboard.overview.page"))
    with suppress(StoreUnavailable):
        g.role = g.get("role") or sessions.role()
    if isinstance(error, NotFound):
        message = "There is no such page."
    return _protect(make_response(render_template("error.html", message=message), status))
