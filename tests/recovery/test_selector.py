from collections import Counter
from random import Random

import pytest

from recovery.points.selector import distribution


@pytest.mark.parametrize(
    ("values", "explore", "weights", "expected"),
    [
        ({}, 0.05, None, [1 / 4] * 4),
        ({"a": 0.1, "b": 0.9, "c": 0.5, "d": 0.2}, 0.2, None, [0.05, 0.85, 0.05, 0.05]),
        ({"a": 0.9, "b": 0.9, "c": 0.5, "d": 0.2, "blocked": 1.0}, 0.0, None, [0.5, 0.5, 0, 0]),
        ({"a": 0.1, "b": 0.9, "c": 0.5}, 0.2, None, [0.05, 0.65, 0.05, 0.25]),
        ({"a": 0.1, "b": 0.9, "c": 0.5, "d": 0.2}, 0.5, {"a": 0, "c": 2}, [0, 0.625, 0.25, 0.125]),
    ],
    ids=["no model", "explore", "tie", "untried", "weights"],
)
def test_the_propensity_is_the_observed_frequency(values, explore, weights, expected):
    rng, draws = Random(1), 20_000
    picks = [
        distribution([*"abcd"], values, explore, weights=weights).sample(rng) for _ in range(draws)
    ]
    counts = Counter(pick.action for pick in picks)
    for action, chance in zip("abcd", expected, strict=True):
        assert abs(counts[action] / draws - chance) <= 4 * (chance * (1 - chance) / draws) ** 0.5
        assert all(p.propensity == pytest.approx(chance) for p in picks[:500] if p.action == action)
