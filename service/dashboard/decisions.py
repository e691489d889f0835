"""The latest decisions, and why one of them was made."""

from contextlib import suppress

from flask import (
    Blueprint,
    render_template,
    request,
)

from nightly.labelling.lookup import Lookup
from recovery.errors import Damaged, NotFound
from recovery.events import Decided
from recovery.log import records
from recovery.points.kinds import kind_of, module_of
from recovery.points.policies import Policies
from service.http.service import current_service

LISTED = 50  # decisions
SEARCHED = 1000  # newest events, in which they are looked for

blueprint = Blueprint("decisions", __name__)


@blueprint.get("/decisions")
def page() -> str:
    """Lists the latest decisions, or those of the call or the id that is searched for."""
    engine = current_service().engine
    lookup = Lookup(engine.store, engine.config)
    search = request.args.get("search", "").strip()
    found = lookup.newest(SEARCHED) if not search else lookup.call(search).events
    if search and not found:
        found = [*records.find_decisions(engine.store, [search]).values()]
    latest = [event for event in reversed(found) if isinstance(event, Decided)][:LISTED]
    stories = {call_id: lookup.call(call_id) for call_id in {decided.call_id for decided in latest}}
    labelled = [(decided, stories[decided.call_id].labels[decided.id]) for decided in latest]
    return render_template("decisions.html", search=search, decisions=labelled)


@blueprint.get("/decisions/<decision_id>")
def why(decision_id: str) -> str:
    """Explains a decision by the model that made it."""
    engine = current_service().engine
    decided, story = Lookup(engine.store, engine.config).decision(decision_id)
    version = None
    with suppress(Damaged, NotFound):
        version = engine.versions.load(decided.model_version) if decided.model_version else None
    of_kind = module_of(kind_of(decided.point), __package__)
    explanation = of_kind.explain_decision(Policies(engine.config, version), decided)
    label = story.labels[decided.id]
    return render_template(
        "decision.html", decided=decided, story=story, label=label, **explanation
    )
