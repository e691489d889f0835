"""Rates with 95% intervals that treat each call as one cluster, and tests between them."""

from dataclasses import dataclass
from math import erfc, sqrt

import numpy as np

from nightly.findings import Interval
from recovery.scorer import Z95
from recovery.terms import Array


@dataclass(frozen=True)
class Estimate:
    value: float
    influence: Array
    """Each row's share of the estimate's error."""
    size: float
    """How many equally weighted rows it is worth, at most."""

    def interval(self, calls: Array) -> Interval:
        """Wilson's interval on the effective number of rows, which stays honest when successes are rare."""
        p, variance = min(1.0, max(0.0, self.value)), _variance(self.influence, calls)
        n = min(self.size, p * (1 - p) / variance) if variance and 0 < p < 1 else self.size
        centre = (p + Z95**2 / (2 * n)) / (1 + Z95**2 / n)
        margin = Z95 * sqrt(p * (1 - p) / n + Z95**2 / (4 * n * n)) / (1 + Z95**2 / n)
        return Interval(p, max(0.0, min(p, centre - margin)), min(1.0, max(p, centre + margin)))

    def minus(self, other: "Estimate", calls: Array) -> Interval:
        """For two estimates from the same rows."""
        difference, margin = self.value - other.value, Z95 * sqrt(_variance(self.influence - other.influence, calls))
        return Interval(difference, difference - margin, difference + margin)

    def p_value(self, other: "Estimate", calls: Array) -> float:
        variance = _variance(self.influence - other.influence, calls)
        return erfc(abs(self.value - other.value) / sqrt(2 * variance)) if variance else 1.0


def weighted(y: Array, weights: Array) -> Estimate:
    """Σwy / Σw. With importance weights, this is the self-normalised estimator."""
    share = weights / weights.sum()
    value = float(share @ y)
    return Estimate(value, share * (y - value), 1 / float(share @ share))


def doubly_robust(y: Array, weights: Array, fitted: Array, expected: Array) -> Estimate:
    """The model's `expected` value of the policy, plus the weighted error of its `fitted` values."""
    error = weighted(y - fitted, weights)
    direct = float(expected.mean())
    return Estimate(direct + error.value, (expected - direct) / len(y) + error.influence, error.size)


def rate(y: Array, calls: Array) -> Interval | None:
    return weighted(y, np.ones(len(y))).interval(calls) if len(y) else None


def _variance(influence: Array, calls: Array) -> float:
    by_call = np.bincount(calls - calls.min(), influence)
    return float(by_call @ by_call)
