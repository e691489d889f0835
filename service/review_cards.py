"""A decision to review, with all that is needed to judge it."""

from collections.abc import Iterator
from itertools import islice

from msgspec import Struct

from nightly.labelling.call import Call
from nightly.labelling.lookup import Lookup
from recovery.events import Decided, Features, Replied
from recovery.features import level
from recovery.protocol.messages import STATE

SHOWN_TURNS = 4  # from the decision's own
SHOWN_FEATURES = 8  # of an understood turn


class CardTurn(Struct):
    """A user turn, and the bot's answer to it if that is known."""

    turn: int
    understood: bool
    text: str | None
    confidence: float | None
    denies_previous: bool
    prompt: str | None
    features: Features
    """Those of an understood turn, which may say what it was taken for."""


class Card(Struct):
    """A decision with its turn and those after it.

    `chance` is the probability with which it was drawn.
    """

    decision_id: str
    call_id: str
    time: float
    point: str
    action: str | None
    label: str
    label_reason: str
    chance: float
    turns: list[CardTurn]
    question: str | None
    """What the bot had said before, or else the state."""
    hung_up: bool | None
    """It is null unless the call ended with these turns."""


def card(lookup: Lookup, decided: Decided, chance: float) -> Card:
    """It shows the automatic label, so that no reviewer is led by another."""
    story = lookup.around(decided, with_reviews=False)
    label = story.labels[decided.id]
    call = Call(story.events)
    first = decided.turn or 0
    replies: dict[int, str] = {}
    for event in story.events:
        if isinstance(event, Replied) and event.text:
            replies[event.turn] = f"{replies.get(event.turn, '')} {event.text}".strip()
    state = decided.features.get(STATE)
    goes_on = call.heard(first + SHOWN_TURNS) is not None
    return Card(
        decision_id=decided.id,
        call_id=decided.call_id,
        time=decided.time,
        point=decided.point,
        action=decided.action,
        label=label.label,
        label_reason=label.why,
        chance=chance,
        turns=[*_turns(call, first, replies)],
        question=replies.get(first - 1) or (None if state is None else level(state)),
        hung_up=call.end.hung_up if call.end and not goes_on else None,
    )


def _turns(call: Call, first: int, replies: dict[int, str]) -> Iterator[CardTurn]:
    for turn in range(first, first + SHOWN_TURNS):
        if not (heard := call.heard(turn)):
            continue
        report = call.reports.get(turn)
        confidence = report.confidence if report else None
        prompt = replies.get(turn)
        if isinstance(heard, Decided):
            prompt = prompt or heard.prompt or heard.wording or heard.action
            given = heard.features.get("confidence")
            confidence = float(given) if isinstance(given, int | float) else confidence
        yield CardTurn(
            turn=turn,
            understood=turn not in call.missed,
            text=heard.text or (report.text if report else None),
            confidence=confidence,
            denies_previous=turn in call.denials,
            prompt=prompt,
            features=dict(islice(report.features.items(), SHOWN_FEATURES)) if report else {},
        )
