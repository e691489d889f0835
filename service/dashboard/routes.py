"""The dashboard's URLs, and who may use them."""

from typing import Any
from urllib.parse import quote

from flask import Blueprint, Response, g, redirect, request, send_from_directory
from werkzeug import Response as AnyResponse
from werkzeug.exceptions import Forbidden

from nightly.findings import Findings, stored_findings
from nightly.runs import last_run
from recovery.errors import RecoveryError
from service import web
from service.dashboard import decisions, models, plans
from service.dashboard.rendering import STATIC, plotly_folder, templates
from service.dashboard.sessions import ROLES, Sessions
from service.web import Service

HOME = "/dashboard"
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
    "frame-ancestors 'none'; form-action 'self'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}
_PUBLIC = ("dashboard.home", "dashboard.asset", "dashboard.log_in")


def blueprint(service: Service) -> Blueprint:
    pages, engine, sessions = Blueprint("dashboard", __name__), service.engine, Sessions(service)

    def render(template: str, status: int = 200, **context: Any) -> Response:
        common = {
            "setup": engine.setup,
            "version": engine.policies.version,
            "role": g.get("role"),
            "path": request.path,
        }
        page = templates.get_template(template).render(common | context, token=sessions.token(request), live=True)
        return Response(page, status, {"Cache-Control": "no-store"}, mimetype="text/html")

    def findings() -> dict[str, Any]:
        """The stored ones. If the log or the model has moved on, new ones are asked for."""
        found = stored_findings(engine.store)
        stale = (
            (found.position, found.version) != (engine.store.position(), engine.policies.number)
            if found
            else engine.store.position() > 0
        )
        if updating := stale and service.ask_for_survey:
            updating()
        return {"findings": found, "updating": bool(updating)}

    def summary(template: str, build: Any, *arguments: str) -> Response:
        known = findings()
        return render(template, **known, **build(engine, known["findings"], *arguments))

    @pages.before_request
    def admit() -> Response | None:
        if request.endpoint in _PUBLIC:
            return None
        bearer = service.role(request.environ)
        g.role = bearer if bearer in ROLES else sessions.role(request)
        if not g.role:
            return render("login.html", 403 if bearer else 401, wrong=False, after=request.full_path.rstrip("?"))
        if request.method == "POST" and bearer not in ROLES and not sessions.sent_own_form(request):
            raise Forbidden("The form has expired. Reload the page, and try again.")
        engine.refresh()
        return None

    @pages.after_request
    def protect(response: Response) -> Response:
        response.headers.update(HEADERS)
        return response

    @pages.errorhandler(RecoveryError)
    def explain(error: RecoveryError) -> Response:
        return render("error.html", error.status, message=str(error))

    @pages.get("/")
    def home() -> AnyResponse:
        return redirect(HOME)

    @pages.get(f"{HOME}/assets/<name>")
    def asset(name: str) -> Response:
        return send_from_directory(plotly_folder() if name == "plotly.min.js" else STATIC, name)

    @pages.post(f"{HOME}/login")
    def log_in() -> AnyResponse:
        after = request.form.get("after", "")
        key = request.form.get("key", "").strip()
        after = quote(after, safe="/?=&%+") if after.startswith(HOME) else HOME
        if service.keys.role(key) not in ROLES:
            return render("login.html", 401, wrong=True, after=after)
        sessions.begin(request, response := redirect(after, 303), key)
        return response

    @pages.post(f"{HOME}/logout")
    def log_out() -> AnyResponse:
        sessions.end(request, response := redirect(HOME, 303))
        return response

    @pages.get(HOME, strict_slashes=False)
    def overview() -> Response:
        return summary("overview.html", models.overview)

    @pages.get(f"{HOME}/strategies/<text:name>")
    def strategy(name: str) -> Response:
        return summary("strategy.html", models.strategy, name)

    @pages.get(f"{HOME}/grounding")
    def grounding() -> Response:
        return summary("grounding.html", models.grounding)

    @pages.get(f"{HOME}/points/<name>")
    def point(name: str) -> Response:
        return summary("point.html", plans.point, name)

    @pages.get(f"{HOME}/surveyed")
    def surveyed() -> Response:
        found: Findings | None = stored_findings(engine.store)
        return web.json(found.time if found else 0)

    @pages.get(f"{HOME}/decisions")
    def latest() -> Response:
        return render("decisions.html", **decisions.latest(engine, request.args.get("search", "").strip()))

    @pages.get(f"{HOME}/decisions/<decision_id>")
    def why(decision_id: str) -> Response:
        return render("decision.html", **decisions.why(engine, decision_id))

    @pages.get(f"{HOME}/what-if")
    def what_if() -> Response:
        return render("what_if.html", **decisions.what_if(engine, request.args))

    @pages.get(f"{HOME}/labelling")
    def labelling() -> Response:
        return render("labelling.html", **decisions.queue(engine))

    @pages.post(f"{HOME}/labelling")
    def label() -> AnyResponse:
        engine.label([{name: request.form.get(name) for name in ("decision_id", "label")}])
        return redirect(request.path, 303) if "quiet" not in request.form else Response(status=204)

    @pages.get(f"{HOME}/versions")
    def versions() -> Response:
        return render("versions.html", listing=engine.versions.listing(30), run=last_run(engine.store))

    @pages.post(f"{HOME}/versions")
    def roll_back() -> AnyResponse:
        if g.role != "admin":
            raise Forbidden("Only the admin may roll back. Log in with RECOVERY_ADMIN_KEY.")
        engine.versions.roll_back(request.form.get("version", type=int), "release" in request.form)
        return redirect(request.path, 303)

    return pages
