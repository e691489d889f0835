"""The queue in which people review labels."""

from typing import NamedTuple

from flask import (
    Blueprint,
    Response,
    redirect,
    render_template,
    request,
    url_for,
)
from werkzeug import Response as AnyResponse

from nightly.labelling.labels import Label
from nightly.labelling.lookup import Lookup
from recovery.engine import Engine
from recovery.events import Corrected, Decided, Turn, Utterance
from recovery.ids import fingerprint
from recovery.points.kinds import kind_of
from service.dashboard.pages import Context
from service.http.service import current_service

SEARCHED = 4000  # newest events, whose decisions are in the queue
SHOWN = 20  # decisions on a page

blueprint = Blueprint("labelling", __name__)


class Card(NamedTuple):
    """A decision to review, with the caller's reply to it."""

    decided: Decided
    label: Label
    reply: str | None
    confidence: float | None


@blueprint.get("/labelling")
def page() -> str:
    """Shows the next cards."""
    return render_template("labelling.html", **queue(current_service().engine))


def queue(engine: Engine) -> Context:
    """Goes by a hash of the id, so that whatever a reviewer gets through is a uniform sample."""
    lookup = Lookup(engine.store, engine.config)
    recent = lookup.newest(SEARCHED)
    reviewed = {event.decision_id for event in recent if isinstance(event, Corrected)}
    decisions = [event for event in recent if isinstance(event, Decided) and _is_reviewable(event)]
    waiting = [decided for decided in decisions if decided.id not in reviewed]
    waiting.sort(key=lambda decided: fingerprint(decided.id.encode()))
    cards = [_card(lookup, decided) for decided in waiting[:SHOWN]]
    return {"items": cards, "waiting": len(waiting), "reviewed": len(decisions) - len(waiting)}


@blueprint.post("/labelling")
def label() -> AnyResponse:
    """Logs one review."""
    correction = {name: request.form.get(name) for name in ("decision_id", "label")}
    current_service().engine.label([correction])
    return Response(status=204) if "quiet" in request.form else redirect(url_for(".page"), 303)


def _is_reviewable(decided: Decided) -> bool:
    is_about_a_turn = kind_of(decided.point).understood is not None
    return (
        is_about_a_turn and decided.action is not None and not decided.final and not decided.batch
    )


def _card(lookup: Lookup, decided: Decided) -> Card:
    story = lookup.call(decided.call_id)
    following = (decided.turn or 0) + 1
    replies = [e for e in story.events if isinstance(e, Utterance) and e.turn == following]
    text = next((reply.text for reply in replies if reply.text), None)
    confidence = next((reply.confidence for reply in replies if isinstance(reply, Turn)), None)
    return Card(decided, story.labels[decided.id], text, confidence)
