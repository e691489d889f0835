"""The queue in which people review labels."""

from contextlib import suppress
from random import Random
from typing import NamedTuple

from flask import Blueprint, Response, redirect, render_template, request, session, url_for
from werkzeug import Response as AnyResponse

from nightly.labelling.lookup import Lookup
from recovery.config.compiled import Config
from recovery.deployment import Deployment
from recovery.errors import NotFound
from recovery.events import Corrected
from recovery.ids import new_id
from recovery.log import records
from recovery.protocol.messages import GROUNDING, RECOVERY
from service import review_queue
from service.dashboard import sessions
from service.http.service import current_service
from service.review_cards import Card, card

SHOWN = 20  # decisions on a page
_LATEST = "labelled"  # In the session, the ids of the decisions that this login labelled last.

blueprint = Blueprint("labelling", __name__)


class LabelButton(NamedTuple):
    """One answer to a card. Its value is a label, and after a colon perhaps a state."""

    value: str
    key: str
    title: str
    meaning: str


_NO_VERDICT = [
    LabelButton("not_user", "n", "Not user", "It was noise, or speech not meant for the bot."),
    LabelButton("not_played", "p", "Not played", "The caller never heard the prompt."),
]
_OF_RECOVERY = [
    LabelButton("success", "s", "Success", "The bot took the caller's reply as it was meant."),
    LabelButton("failure", "f", "Failure", "It did not, or the caller gave up."),
]
_OF_GROUNDING = [
    LabelButton("success", "s", "Success", "The bot took the first turn as it was meant."),
    LabelButton("failure", "f", "Failure", "It took it for something else."),
]


@blueprint.get("/labelling")
def page() -> str:
    """Shows the next cards, and those that were labelled last. Each login is one reviewer."""
    engine = current_service().engine
    reviewer = sessions.form_token() or new_id()
    return render_template(
        "labelling.html",
        hand=review_queue.deal(engine, reviewer, SHOWN, is_judge=False, rng=Random()),
        latest=_latest(engine),
        buttons=_buttons(engine.config),
    )


@blueprint.post("/labelling")
def label() -> AnyResponse:
    """Logs one review, of a card that was drawn at random."""
    decision_id = request.form.get("decision_id")
    verdict, _, state = request.form.get("label", "").partition(":")
    review = {"decision_id": decision_id, "label": verdict, "state": state or None, "sampled": True}
    current_service().engine.label([review])
    session[_LATEST] = [*dict.fromkeys([decision_id, *session.get(_LATEST, [])])][:SHOWN]
    return Response(status=204) if "quiet" in request.form else redirect(url_for(".page"), 303)


def _buttons(config: Config) -> dict[str, list[LabelButton]]:
    """Where a turn may be in more than two states, "failure" would not say which."""
    states = config.grounding.states if config.grounding else []
    by_state = [
        LabelButton(f"{'failure' if at else 'success'}:{state}", str(at + 1), state, "")
        for at, state in enumerate(states)
    ]
    of_grounding = by_state if len(states) > 2 else _OF_GROUNDING
    return {RECOVERY: _OF_RECOVERY + _NO_VERDICT, GROUNDING: of_grounding + _NO_VERDICT}


def _latest(deployment: Deployment) -> list[tuple[Card, str]]:
    """Gives each card with the value of the button that was pressed."""
    ids = session.get(_LATEST, [])
    decisions = records.find_decisions(deployment.store, ids)
    lookup = Lookup(deployment.store, deployment.config)
    lookup.fetch(decided.call_id for decided in decisions.values())
    found = []
    for decided in filter(None, map(decisions.get, ids)):
        with suppress(NotFound, ValueError):  # Its call has been erased.
            reviews = [e for e in lookup.around(decided).events if isinstance(e, Corrected)]
            *_, given = (e for e in reviews if e.decision_id == decided.id and not e.judge)
            value = ":".join(filter(None, [given.label, given.state]))
            found.append((card(lookup, decided, chance=1.0), value))
    return found
