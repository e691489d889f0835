"""Chooses among the allowed actions, and knows the exact probability of its choice."""

from collections.abc import Mapping, Sequence
from itertools import repeat
from math import inf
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
    weight = [weights.get(action, 1.0) for action in allowed] if weights else [1.0] * len(allowed)
    total = sum(weight)
    at = rng.choices(range(len(weight)), weight)[0] if weights else int(rng.random() * total)
    if allowed[at] not in values:
        return Pick(allowed[at], weight[at] / total, "untried" if values.keys() & allowed else "uniform")
    known = [*map(values.get, allowed, repeat(-inf))]
    top = max(known)
    ties = known.count(top)
    if rng.random() < explore:
        reason = "explore"
    else:
        at = known.index(top) if ties == 1 else rng.choice([i for i, value in enumerate(known) if value == top])
    untried = sum(w for w, a in zip(weight, allowed, strict=True) if a not in values) if -inf in known else 0.0
    greedy = (1 - untried / total) / ties if known[at] == top else 0.0
    return Pick(allowed[at], min(1.0, explore * weight[at] / total + (1 - explore) * greedy), reason)
