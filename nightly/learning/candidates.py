"""Which factors a table of features offers."""

import re
from collections.abc import Iterator

import numpy as np
import polars as pl

from constraints import Kind
from nightly.columns import levels, numbers
from nightly.learning.examples import Examples
from recovery.terms import Array, Factor, Input

SAMPLE = 10_000  # rows from which quantiles are taken and ids are recognised
MIN_CALLS = 5  # in which a level must occur to become a term
MIN_ROWS = 5  # on each side of a step, and in which a feature must be given
RARE_TAILS = 0.2  # at which a number that is nearly constant is clipped, among its other values
MAX_LEVELS = 60  # of one category; the rarer ones count as "none of these"
FLAG_SCALE = 0.5  # so that a flag's unit effect matches that of two standard deviations

_ID = re.compile(r"(^|[_\W])(id|uuid|guid|sid|ani|phone|msisdn|text|transcript|utterance)$", re.IGNORECASE)
_CAMEL_ID = re.compile(r"[a-z](Id|ID|Sid|Text)$")


def factors(examples: Examples, tails: float = 0.0, cuts: int = 0) -> list[Factor]:
    """Slopes, flags, levels and absences, and for each number up to `cuts` steps.

    A slope is clipped at the quantiles `tails` and `1 - tails`. With no tails it runs on past the
    observed range, by that range's width.
    """
    found: list[Factor] = []
    for column in examples.features:
        kind = examples.kinds.get(column.name)
        absent = column.null_count() / len(column)
        if absent and column.count() < MIN_ROWS:
            continue
        if kind is None and (_ID.search(column.name) or _CAMEL_ID.search(column.name)):
            continue
        if _is_numeric(column, kind):
            found += _of_number(column, kind, tails, cuts)
        else:
            found += _of_category(column, examples.call, kind)
        if absent:
            found.append(Factor(Input(column.name, "missing", 1.0), absent, FLAG_SCALE))
    return found


def _is_numeric(column: pl.Series, kind: Kind | None) -> bool:
    if kind or column.dtype != pl.String:
        return kind != "category"
    given = column.drop_nulls().tail(500)
    return bool(np.isfinite(numbers(given)).mean() > 0.8)


def _of_number(column: pl.Series, kind: Kind | None, tails: float, cuts: int) -> Iterator[Factor]:
    values = numbers(column)
    values = values[~np.isnan(values)]
    if not len(values) or (low := float(values.min())) == (high := float(values.max())):
        return
    sample = values[:: len(values) // SAMPLE + 1]
    mean = float(values.mean())
    if (low, high) == (0, 1) and ((values == 0) | (values == 1)).all():
        yield Factor(Input(column.name, "flag", mean), mean, FLAG_SCALE)
        return
    ordered = np.sort(sample)
    if kind is None and _are_ids(sample, ordered):
        return
    source = Input(column.name, "number", mean)
    if not tails:
        yield Factor(source, mean, float(values.std()) or 1.0, low=2 * low - high, high=2 * high - low)
        return
    bottom, top = _inner(ordered, tails)
    if bottom == top:  # It is nearly constant, so what matters is in the few other values, which a sample may miss.
        others, sample = _inner(np.sort(values[values != top]), RARE_TAILS), values
        bottom, top = min(bottom, others[0]), max(top, others[1])
    low, high = max(low, 2 * bottom - top), min(high, 2 * top - bottom)
    clipped = sample.clip(low, high)
    yield Factor(source, float(clipped.mean()), float(clipped.std()) or high - low, low=low, high=high)
    for cut in sorted({_round(ordered, (at + 1) / (cuts + 1)) for at in range(cuts)}):
        above = 1 - np.searchsorted(ordered, cut, "right") / len(ordered)
        if MIN_ROWS <= above * len(ordered) <= len(ordered) - MIN_ROWS:
            yield Factor(source, float(above), FLAG_SCALE, above=cut)


def _inner(ordered: Array, tails: float) -> tuple[float, float]:
    return float(ordered[int(tails * len(ordered))]), float(ordered[-1 - int(tails * len(ordered))])


def _round(ordered: Array, share: float) -> float:
    """A quantile with no more digits than its neighbourhood needs."""
    below, value, above = (float(ordered[int((share + d) * len(ordered))]) for d in (-0.01, 0, 0.01))
    short = (float(f"{value:.{digits}g}") for digits in range(1, 16))
    return next((cut for cut in short if below <= cut <= above), value)


def _are_ids(sample: Array, ordered: Array) -> bool:
    """Many whole numbers that are all long and of one length, or that only ever count up."""
    alike, rising = 1e7 <= ordered[0] > ordered[-1] / 10, (sample == ordered).all() and np.diff(ordered).mean() > 0.2
    return bool((alike or rising) and not (sample % 1).any() and np.count_nonzero(np.diff(ordered)) >= 30)


def _of_category(column: pl.Series, calls: Array, kind: Kind | None) -> Iterator[Factor]:
    seen = pl.DataFrame({"level": levels(column), "call": calls}).drop_nulls()
    if kind is None and _is_open_ended(_tally(seen.gather_every(len(seen) // SAMPLE + 1))):
        return
    if len(tally := _tally(seen)) > 1:
        for level, rows, _ in _common(tally).head(1 if len(tally) == 2 else MAX_LEVELS).iter_rows():
            yield Factor(Input(column.name, "level", rows / len(seen), level), rows / len(seen), FLAG_SCALE)


def _tally(seen: pl.DataFrame) -> pl.DataFrame:
    return seen.group_by("level").agg(rows=pl.len(), calls=pl.col("call").n_unique())


def _common(tally: pl.DataFrame) -> pl.DataFrame:
    return tally.filter(pl.col("calls") >= MIN_CALLS).sort("rows", "level", descending=[True, False]).head(MAX_LEVELS)


def _is_open_ended(tally: pl.DataFrame) -> bool:
    """Free text and ids: new values keep coming, the common ones cover little, or they are sentences."""
    once = (tally["calls"] == 1).sum() / tally["calls"].sum()  # type: ignore[operator]
    covered = _common(tally)["rows"].sum() / tally["rows"].sum()  # type: ignore[operator]
    sentences = (tally["level"].str.count_matches(" ") >= 3).sum() / len(tally)
    return bool(once > 0.15 or covered < 0.4 or sentences > 0.4)
