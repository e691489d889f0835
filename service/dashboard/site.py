"""Puts the pages together, and says who may see them."""

from flask import (
    Blueprint,
    Flask,
    Response,
    g,
    redirect,
    render_template,
    request,
    url_for,
)
from jinja2 import StrictUndefined
from werkzeug.exceptions import Forbidden

from recovery.errors import RecoveryError
from recovery.points.kinds import every_kind, module_of
from service.dashboard import (
    assets,
    decisions,
    labelling,
    login,
    overview,
    sessions,
    versions,
    what_if,
)
from service.dashboard.filters import FILTERS
from service.dashboard.pages import Context, summaries_of_points
from service.http.service import current_service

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
    site.context_processor(_frame)
    site.register_error_handler(RecoveryError, _explain)
    of_kinds = [module_of(kind, __package__) for kind in every_kind()]
    for page in (assets, login, overview, decisions, what_if, labelling, versions, *of_kinds):
        site.register_blueprint(page.blueprint)
    app.register_blueprint(site)
    app.add_url_rule("/", "home", lambda: redirect(url_for("dashboard.overview.page")))


def templated_blueprint(app: Flask) -> Blueprint:
    """Makes the blueprint that holds the templates, and sets the application up to render them."""
    app.jinja_options = {"undefined": StrictUndefined, "trim_blocks": True, "lstrip_blocks": True}
    app.jinja_env.filters.update(FILTERS)
    return Blueprint("dashboard", __name__, url_prefix="/dashboard", template_folder="templates")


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
        raise Forbidden("The form has expired. Reload the page, and try again.")
    service.engine.refresh()
    return None


def _protect(response: Response) -> Response:
    response.headers.update(HEADERS)
    response.headers.setdefault("Cache-Control", "no-store")
    return response


def _frame() -> Context:
    policies = current_service().engine.policies
    summaries = summaries_of_points(policies.config)
    return {
        "config": policies.config,
        "version": policies.version,
        "role": g.role,
        "token": sessions.form_token(),
        "summaries": sorted(summaries, key=lambda summary: summary.heading or ""),
        "live": True,
    }


def _explain(error: RecoveryError) -> tuple[str, int]:
    return render_template("error.html", message=str(error)), error.status
