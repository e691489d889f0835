"""How large effects tend to be, learned from the effects themselves.

Each coefficient's prior is a mixture of zero-mean normals with the deviations SCALES. The mixture's
weights are learned for each family of terms, and tilted for each term by what the other strategies
found, so that a feature which mattered for one strategy enters more easily for the next.

Against evidence exp(q·c - s·c²/2), a component of variance v has the Bayes factor
exp(q²·w/2)/sqrt(1 + s·v) and the posterior N(q·w, w), where w = 1/(s + 1/v).
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from nightly.learning.joint import Evidence
from recovery.terms import Array

SCALES = np.array([0.01, 0.06, 0.15, 0.35, 0.8, 2.0])  # log-odds per standard deviation
SLAB = SCALES > 0.1  # an effect that is more than background
TILT = 4.0  # strategies' worth of belief that a term is like the rest of its family
ERAS = 9  # at most
ROUNDS = 6  # of expectation-maximisation at each update


class Family(IntEnum):
    INTERCEPT = 0
    PLAIN = 1
    STEP = 2
    PAIR = 3
    ERA = 4
    IMPORTED = 5
    REVIEWED = 6
    RETIRED = 7
    CHANGE = 8
    """And the numbers after it: one family for each era, since changes come together."""


_NONE, _FIXED = [1.0, 0, 0, 0, 0, 0], 1e9
# The starting weights of shared and of own effects, and how many terms' worth of belief they carry.
_START: dict[int, tuple[list[float], list[float], float]] = {
    Family.INTERCEPT: ([0, 0, 0, 0, 0, 1], [0, 0, 0.15, 0.55, 0.27, 0.03], 6),
    Family.PLAIN: ([0.02, 0.43, 0.38, 0.13, 0.035, 0.005], [0.72, 0.1, 0.08, 0.07, 0.028, 0.002], 20),
    Family.STEP: ([0.85, 0.08, 0.045, 0.017, 0.007, 0.001], [0.99, 0, 0.002, 0.004, 0.0035, 0.0005], 100),
    Family.PAIR: ([0.9, 0.02, 0.04, 0.03, 0.01, 0], [0.985, 0, 0.005, 0.007, 0.003, 0], 50),
    Family.ERA: ([0.96, 0, 0.01, 0.015, 0.01, 0.005], [0.9, 0.05, 0.02, 0.01, 0.015, 0.005], 100),
    Family.IMPORTED: ([0, 0, 0, 0, 0.8, 0.2], _NONE, _FIXED),
    Family.REVIEWED: ([0, 0, 0.5, 0.5, 0, 0], _NONE, _FIXED),
    Family.RETIRED: (_NONE, [0, 0, 0.3, 0.3, 0.3, 0.1], _FIXED),
    **{
        Family.CHANGE + era: ([0.96, 0, 0, 0.025, 0.015, 0], [0.985, 0, 0, 0.006, 0.008, 0.001], 20)
        for era in range(ERAS)
    },
}
_WEIGHTS = np.array([[shared, own] for shared, own, _ in _START.values()]).transpose(2, 1, 0)
_BELIEF = np.array([belief for *_, belief in _START.values()])
_VARIANCES = SCALES[:, None, None] ** 2


class Verdict(NamedTuple):
    """On each coefficient, under its mixture prior: arrays of shape (1 + strategies, terms)."""

    mean: Array
    variance: Array
    inclusion: Array
    spread: Array
    """The variance of the one normal prior that would give the same mean."""


class Priors:
    def __init__(self, strategies: int) -> None:
        self._start = _WEIGHTS.copy()  # (scales, shared or own, families)
        if strategies == 1:  # With nothing to differ from, every effect is shared.
            self._start[:, 1, np.arange(len(_START)) != Family.RETIRED] = np.array(_NONE)[:, None]
        self._weights, self._repeats = self._start, [1, strategies]

    def starting(self, families: Array) -> Array:
        """Each coefficient's prior variance."""
        return np.asarray((self._weights * _VARIANCES).sum(0)[:, families].repeat(self._repeats, 0))

    def judge(self, evidence: Evidence, families: Array) -> Verdict:
        """Learns the weights from all the evidence, then weighs each coefficient's own."""
        s, q = evidence
        width = 1 / (s + 1 / _VARIANCES)
        log_factor = 0.5 * (q * q * width + np.log(width / _VARIANCES))
        factor = np.exp(np.maximum(log_factor - log_factor.max(0), -200))
        members = (families[:, None] == np.arange(len(_START))).astype(float)
        for _ in range(ROUNDS):
            share = _normalised(factor * self._weights[:, :, families].repeat(self._repeats, 1))
            counts = np.stack([share[:, 0], share[:, 1:].sum(1)], 1) @ members
            self._weights = _normalised(counts + _BELIEF * self._start)
        others = share[:, 1:].sum(1, keepdims=True) - share[:, 1:]
        share[:, 1:] = _normalised(factor[:, 1:] * (TILT * self._weights[:, 1:, families] + others))
        mean_width = (share * width).sum(0)
        variance = mean_width + q * q * (share * (width - mean_width) ** 2).sum(0)
        spread = mean_width / (share * width / _VARIANCES).sum(0)
        return Verdict(q * mean_width, variance, share[SLAB].sum(0), spread)


def _normalised(weights: Array) -> Array:
    return np.asarray(weights / weights.sum(0))
