"""From a request and its call's history to the record of a decision, and from that record to the answer."""

from random import Random
from typing import Any

from recovery.events import Decided, Features
from recovery.history import History, clock_features
from recovery.messages import Answer, ChoiceRequest
from recovery.points import Policies
from recovery.prompts import fill
from recovery.selector import Pick


def decide(
    policies: Policies,
    name: str,
    request: ChoiceRequest,
    ignored: dict[str, str],
    stamp: dict[str, Any],
    history: History,
    rng: Random,
) -> tuple[Decided, Answer]:
    """`stamp` holds the fields that every record has. The request's features and slots are resolved."""
    setup, point = policies.setup, policies.points[name]
    turn = point.enter(history, request.turn)
    features: Features = history.features(turn, setup.strategies)
    features |= clock_features(stamp["time"], setup.zone)
    features |= request.features
    exclude = request.exclude + point.menu.instructions if request.spoken_only else request.exclude
    allowed, blocked, forced = point.menu.offer(features, exclude)
    decided = Decided(
        point=name,
        turn=turn,
        counted=request.turn is None,
        action=None,
        allowed=tuple(allowed),
        reason="none_allowed",
        features=features,
        model_version=policies.number,
        blocked=blocked,
        ignored=ignored,
        **stamp,
    )
    view = point.assess(features)
    if allowed:
        pick = Pick(forced, 1.0, "forced") if forced else point.pick(decided, view, rng)
        decided.action, decided.propensity, decided.reason = pick
    if request.played:
        decided.suggested = decided.action
        decided.action, decided.propensity, decided.reason = request.played, None, "shadow"
    else:
        decided.wording = point.wording(decided.action, request.language, rng)
    decided.final = decided.action is not None and point.menu.actions[decided.action].ends_call
    point.settle(decided, view, history)
    response = answer(policies, decided, request, view)
    if setup.config.privacy.keep_text:
        decided.text, decided.prompt = request.text, response.prompt
    return decided, response


def answer(policies: Policies, decided: Decided, request: ChoiceRequest, view: object) -> Answer:
    point = policies.points[decided.point]
    action = point.menu.actions.get(decided.action or "")
    common = {
        "decision_id": decided.id,
        "prompt": decided.wording and fill(decided.wording, request.slots),
        "propensity": decided.propensity,
        "reason": decided.reason,
        "model_version": decided.model_version,
        "blocked": decided.blocked,
        "instruction": action is not None and action.instruction,
        "ends_call": decided.final,
        "suggested": decided.suggested,
        "ignored": decided.ignored,
    }
    response: Answer = point.answer(decided, view, common)
    return response
