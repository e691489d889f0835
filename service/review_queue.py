"""Deals out decisions to review, to the dashboard and the API alike, and each to one reviewer."""

from random import Random
from typing import NamedTuple

import msgspec
from msgspec import Struct

from nightly.analysis.findings import stored_findings
from nightly.labelling import queue
from nightly.labelling.labels import Label
from nightly.labelling.lookup import Lookup
from nightly.labelling.queue import Priorities, Stratum
from recovery.config.compiled import Config
from recovery.deployment import Deployment
from recovery.events import Decided
from recovery.ids import fingerprint
from recovery.points.kinds import kind_of
from recovery.protocol.messages import RECOVERY
from service.review_cards import Card, card

SEARCHED = 4000  # newest events, whose decisions are in the queue
LEASE_SECONDS = 900  # for which a card is nobody else's

_LEASES = "review-leases"


class Hand(Struct):
    """One reviewer's cards, and how many recent decisions wait and have been reviewed."""

    cards: list[Card]
    waiting: int
    reviewed: int


class _Lease(NamedTuple):
    holder: str
    until: float
    chance: float


def deal(deployment: Deployment, reviewer: str, count: int, is_judge: bool, rng: Random) -> Hand:
    """Gives the reviewer's unfinished cards, and then new ones.

    Judges and people have queues of their own, since it takes both labels to calibrate a judge.
    """
    lookup = Lookup(deployment.store, deployment.config)
    recent = lookup.newest_labelled(SEARCHED)
    labelled = [
        (event, recent.labels[event.id])
        for event in recent.events
        if isinstance(event, Decided) and _is_reviewable(event, deployment.config)
    ]
    is_waiting = _waits_for_a_judge if is_judge else _waits_for_a_person
    waiting = {
        decided.id: Stratum.of(decided.point, decided.action, label.automatic_y)
        for decided, label in labelled
        if is_waiting(decided, label)
    }
    name = f"{_LEASES}/{'judges' if is_judge else 'people'}"
    chances = _lease(deployment, name, fingerprint(reviewer.encode()), waiting, count, rng)
    by_id = {decided.id: decided for decided, _ in labelled}
    lookup.fetch(by_id[id_].call_id for id_ in chances)
    cards = [card(lookup, by_id[id_], chance) for id_, chance in chances.items()]
    reviewed = sum(bool(label.judge) if is_judge else label.sampled for _, label in labelled)
    return Hand(cards, len(waiting), reviewed)


def _is_reviewable(decided: Decided, config: Config) -> bool:
    if decided.point == RECOVERY and config.policy.success == "call":
        return False  # The call's outcome is its label, whatever a reviewer says.
    is_about_a_turn = kind_of(decided.point).understood is not None
    was_played = decided.action is not None and not decided.final
    return is_about_a_turn and was_played and not decided.batch


def _waits_for_a_person(decided: Decided, label: Label) -> bool:
    """One that was merely corrected stays, or the sample would lack the obvious mistakes."""
    return not label.sampled and (label.source != "reviewed" or label.y is not None)


def _waits_for_a_judge(decided: Decided, label: Label) -> bool:
    """A judge's label is weighed only beside an automatic label of a recovery."""
    return decided.point == RECOVERY and label.automatic_y is not None and not label.judge


def _lease(
    deployment: Deployment,
    name: str,
    holder: str,
    waiting: dict[str, Stratum],
    count: int,
    rng: Random,
) -> dict[str, float]:
    """Gives the ids that are now the holder's, each with the chance that it was drawn at."""
    store = deployment.store
    now = deployment.clock()
    with store.lock(_LEASES):
        stored = msgspec.json.decode(store.get(name) or b"{}", type=dict[str, _Lease])
        leases = {
            id_: lease for id_, lease in stored.items() if id_ in waiting and lease.until > now
        }
        held = [(id_, lease.chance) for id_, lease in leases.items() if lease.holder == holder]
        chances = dict(held[:count])
        free = {id_: stratum for id_, stratum in waiting.items() if id_ not in leases}
        chances |= queue.draw(free, _priorities(deployment), count - len(chances), rng)
        leases |= {
            id_: _Lease(holder, now + LEASE_SECONDS, chance) for id_, chance in chances.items()
        }
        if leases != stored:
            store.put(name, msgspec.json.encode(leases))
    return chances


def _priorities(deployment: Deployment) -> Priorities:
    findings = stored_findings(deployment.store)
    strategies = findings.reviews.strategies if findings else {}
    return {name: found.priorities for name, found in strategies.items()}
