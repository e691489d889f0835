"""Rates with 95% intervals that treat each call as one cluster, and tests between them."""

from dataclasses import dataclass
from math import sqrt

import numpy as np
import polars as pl

from nightly.analysis.findings import Comparison, Interval
from recovery.models.scorer import Z95
from recovery.models.terms import Array

_NO_VARIANCE = 1e-20  # What rounding leaves of a variance of 0.


@dataclass(frozen=True)
class Estimate:
    """A rate, with what is needed for its interval."""

    value: float
    influence: Array
    """Each row's share of the estimate's error."""
    size: float
    """How many equally weighted rows it is worth, at most."""

    def interval(self, calls: Array) -> Interval:
        """Gives Wilson's interval on the effective rows, which holds when successes are rare."""
        from statsmodels.stats.proportion import proportion_confint

        rate = min(1.0, max(0.0, self.value))
        variance = _variance(self.influence, calls)
        rows = self.size
        if variance and 0 < rate < 1:
            rows = min(rows, rate * (1 - rate) / variance)
        lower, upper = proportion_confint(rate * rows, rows, method="wilson")
        return Interval(rate, min(rate, float(lower)), max(rate, float(upper)))

    def minus(self, other: "Estimate", calls: Array) -> Interval:
        """Gives the difference of two estimates from the same rows."""
        difference = self.value - other.value
        margin = Z95 * sqrt(_variance(self.influence - other.influence, calls))
        return Interval(difference, difference - margin, difference + margin)


def weighted(y: Array, weights: Array) -> Estimate:
    """Estimates Σwy / Σw. With importance weights, this is the self-normalised estimator."""
    share = weights / weights.sum()
    value = float(share @ y)
    return Estimate(value, share * (y - value), 1 / float(share @ share))


def doubly_robust(y: Array, weights: Array, fitted: Array, expected: Array) -> Estimate:
    """Adds to the model's `expected` value the weighted error of its `fitted` values."""
    error = weighted(y - fitted, weights)
    direct = float(expected.mean())
    return Estimate(
        direct + error.value, (expected - direct) / len(y) + error.influence, error.size
    )


def rate(rows: pl.DataFrame, column: str = "y") -> Interval | None:
    """Gives the mean of a column where it is known, if it is anywhere."""
    known = rows.select(pl.col(column).cast(pl.Float64), "call").drop_nulls()
    if known.is_empty():
        return None
    y, calls = (part.to_numpy() for part in known)
    return weighted(y, np.ones(len(y))).interval(calls)


def compare(y: Array, is_second: Array, calls: Array) -> Comparison:
    """Tests two groups' rates against each other, as a regression with errors clustered by call."""
    from statsmodels.regression.linear_model import OLS
    from statsmodels.stats.proportion import confint_proportions_2indep, test_proportions_2indep

    first = weighted(y, 1.0 - is_second)
    second = weighted(y, 1.0 * is_second)
    difference = second.value - first.value
    if _variance(second.influence - first.influence, calls) > _NO_VARIANCE:
        x = np.column_stack([np.ones(len(y)), is_second])
        clusters = {"groups": calls, "use_correction": False}
        fit = OLS(y, x, hasconst=True).fit("qr", cov_type="cluster", cov_kwds=clusters)
        interval = Interval(difference, *fit.conf_int()[1].tolist())
        p_value = float(fit.pvalues[1])
    else:  # All calls of a group are alike, so each counts as one trial.
        seconds, firsts = (len(np.unique(calls[is_second == which])) for which in (True, False))
        counts = np.array([second.value * seconds, seconds, first.value * firsts, firsts])
        interval = Interval(difference, *map(float, confint_proportions_2indep(*counts)))
        with np.errstate(all="ignore"):  # It computes ratios too, which are not needed.
            p_value = float(test_proportions_2indep(*counts).pvalue) if difference else 1.0
    return Comparison(first.interval(calls), second.interval(calls), interval, p_value)


def _variance(influence: Array, calls: Array) -> float:
    by_call = np.bincount(calls - calls.min(), influence)
    return float(by_call @ by_call)
