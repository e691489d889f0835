"""Each day's decisions and rate of success, and the learning curve through them."""

import warnings
from datetime import date, tzinfo

import numpy as np
import polars as pl
from scipy.optimize import curve_fit

from nightly.analysis import intervals
from nightly.analysis.findings import Curve, Day, Precision
from nightly.analysis.periods import wilson
from nightly.learning.logistic import expit
from nightly.partitions import totals
from recovery.models.terms import Array

DAYS = 400  # shown, at most
LONGEST_GAP = 60  # days without labels, across which no learning curve is drawn
CURVE_DAYS = 8  # with labels, from which a learning curve is fitted


def by_day(sums: pl.DataFrame, rows: pl.DataFrame, zone: tzinfo) -> list[Day]:
    """Takes the whole log's totals of recoveries, and the calibrated rows of the window."""
    dated = rows.filter(~pl.col("is_older")).select(
        *intervals.COLUMNS, date=totals.local_date(zone)
    )
    in_window = dated.partition_by("date", as_dict=True)
    outcomes = intervals.Outcomes.of(rows)
    label_error = outcomes.precision().label_error if len(outcomes) else 0.0
    days = []
    for part in _with_calibration(sums, rows).sort("date").partition_by("date")[-DAYS:]:
        day = Day(
            part["date"][0], int(part["decisions"].sum()), None, totals.counts(part, "action")
        )
        own = in_window.get((day.date,), dated.clear())
        if len(own) == day.decisions:
            _rate_by_rows(day, own)
        elif part["labelled"].sum():
            _rate_by_sums(day, part, label_error)
        days.append(day)
    return days


def _rate_by_rows(day: Day, rows: pl.DataFrame) -> None:
    if len(outcomes := intervals.Outcomes.of(rows)):
        day.rate = outcomes.mean().interval()
        day.precision = outcomes.precision()


def _rate_by_sums(day: Day, sums: pl.DataFrame, label_error: float) -> None:
    count, total, ss, sn, nn = sums.select("labelled", "total", "ss", "sn", "nn").sum().row(0)
    plain = total / count
    variance = max(0.0, ss - 2 * plain * sn + plain**2 * nn) / count**2
    weight = float((sums["weight"] * sums["labelled"]).sum())
    successes = float((sums["weight"] * (sums["total"] + sums["shift"] * sums["labelled"])).sum())
    day.rate = wilson(successes / weight, variance + label_error**2, count)
    day.precision = Precision(weight, count, variance, label_error)


def _with_calibration(sums: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
    """Gives each sum the mean `weight` and `shift` that reviews give to like rows of the window.

    Otherwise the rate would jump on the day that the window begins.
    """
    weight = pl.col("weight")
    shift = (weight * (pl.col("y") - pl.col("automatic"))).sum() / weight.sum()
    unreviewed = rows.filter(pl.col("source") != "reviewed").drop_nulls("y")
    sums = sums.with_columns(weight=None, shift=None)
    for alike in (["action", "label", "source"], ["label", "source"]):
        means = unreviewed.group_by(alike).agg(mean_weight=weight.mean(), mean_shift=shift)
        sums = sums.join(means, alike, how="left").with_columns(
            weight=pl.coalesce("weight", "mean_weight"), shift=pl.coalesce("shift", "mean_shift")
        )
        sums = sums.drop("mean_weight", "mean_shift")
    return sums.with_columns(weight.fill_null(1.0), pl.col("shift").fill_null(0.0))


def add_curve(every_day: list[Day]) -> Curve | None:
    """Fits the latest days that have no long gap between them, and notes its value on each."""
    rated = [(day, day.rate, day.precision) for day in every_day if day.rate and day.precision]
    ordinals = np.array([date.fromisoformat(day.date).toordinal() for day, _, _ in rated], float)
    start = max(np.flatnonzero(np.diff(ordinals) > LONGEST_GAP) + 1, default=0)
    if not (rated := rated[start:]):
        return None
    days = ordinals[start:] - ordinals[start]
    rates = np.array([rate.estimate for _, rate, _ in rated])
    counts = np.array([precision.size for _, _, precision in rated])
    curve = fit_curve(days, rates, counts)
    if curve:
        fitted = curve.a + curve.b * expit(curve.c * days + curve.d)
        for (day, _, _), value in zip(rated, fitted, strict=True):
            day.curve = float(value)
    return curve


def fit_curve(days: Array, rates: Array, counts: Array) -> Curve | None:
    """Fits the form of the 2006 study's learning curve, by weighted least squares."""
    if len(days) < CURVE_DAYS:
        return None
    third = len(days) // 3
    span = float(days[-1])
    start = [
        rates[:third].mean(),
        rates[-third:].mean() - rates[:third].mean(),
        min(1.0, 10 / span),
        span / 3,
    ]
    try:
        with warnings.catch_warnings(action="ignore"):
            # A flat curve has no covariance, which is not needed.
            (a, b, c, middle), _ = curve_fit(
                lambda day, a, b, c, middle: a + b * expit(c * (day - middle)),
                days,
                rates,
                start,
                counts**-0.5,
                bounds=([0, -1, 0, 0], [1, 1, 2, span]),
            )
    except RuntimeError:
        return None
    return Curve(float(a), float(b), float(c), float(-c * middle))
