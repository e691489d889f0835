"""Chooses among the allowed actions, and knows the exact probability of its choice."""

from collections.abc import Mapping, Sequence
from random import Random
from typing import NamedTuple

from recovery.messages import Reason


class Pick(NamedTuple):
    action: str | None
    propensity: float | None
    reason: Reason


def select(
    allowed: Sequence[str],
    values: Mapping[str, float],
    explore: float,
    rng: Random,
    reason: Reason = "bound",
    weights: Mapping[str, float] | None = None,
) -> Pick:
    """The highest value, ties broken at random, but for the `explore` share, which is drawn by weight.

    An action with no value yet is drawn as often as exploring would draw it, so it is tried soon
    and yet cannot take all the traffic. With no values at all, every choice is such a draw.
    """
    weights = {a: weights.get(a, 1.0) for a in allowed} if weights else dict.fromkeys(allowed, 1.0)
    total = sum(weights.values())
    known = [action for action in allowed if action in values]
    top = max(map(values.__getitem__, known), default=0.0)
    best = [action for action in known if values[action] == top]

    drawn = _draw(weights, total * rng.random())
    if not known:
        return Pick(drawn, weights[drawn] / total, "uniform")
    if drawn not in values:
        return Pick(drawn, weights[drawn] / total, "untried")
    if rng.random() < explore:
        action, reason = drawn, "explore"
    else:
        action = best[0] if len(best) == 1 else rng.choice(best)
    greedy = sum(map(weights.__getitem__, known)) / total / len(best) if action in best else 0.0
    return Pick(action, min(1.0, explore * weights[action] / total + (1 - explore) * greedy), reason)


def _draw(weights: Mapping[str, float], distance: float) -> str:
    for action, weight in weights.items():  # noqa: B007
        if (distance := distance - weight) < 0:
            break
    return action
