"""What changed overnight, and rolling back."""

from flask import (
    Blueprint,
    g,
    redirect,
    render_template,
    request,
    url_for,
)
from werkzeug import Response as AnyResponse
from werkzeug.exceptions import Forbidden

from nightly.training.runs import last_run
from service.http.service import current_service

LISTED = 30  # newest versions

blueprint = Blueprint("versions", __name__)


@blueprint.get("/versions")
def page() -> str:
    """Lists the versions."""
    engine = current_service().engine
    listing = engine.versions.listing(LISTED)
    return render_template("versions.html", listing=listing, run=last_run(engine.store))


@blueprint.post("/versions")
def roll_back() -> AnyResponse:
    """Rolls back, or releases."""
    if g.role != "admin":
        raise Forbidden("Only the admin may roll back. Log in with RECOVERY_ADMIN_KEY.")
    number = request.form.get("version", type=int)
    current_service().engine.versions.roll_back(number, "release" in request.form)
    return redirect(url_for(".page"), 303)
