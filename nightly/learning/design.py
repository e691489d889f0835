"""Terms on many rows at once: what `Basis.row` computes for one situation."""

from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np
import polars as pl

from nightly.columns import has_level, numbers
from recovery.models.terms import Array, Input, Term

CHUNK = 32_768  # rows at a time, so that a term's values stay in the processor's cache
RECENT = 32  # factors whose values are kept, since pairs and eras use the same few again and again


def design(
    features: pl.DataFrame, rows: Array, terms: Sequence[Term], dtype: type = np.float64
) -> Array:
    """Computes the matrix (rows, terms), with each term's values together in memory."""
    used = {factor.input.feature for term in terms for factor in term}
    features = pl.DataFrame([column for column in features if column.name in used])
    x: Array = np.empty((len(rows), len(terms)), dtype, order="F")
    for start in range(0, len(rows), CHUNK):
        span = slice(start, start + CHUNK)
        _fill(x[span], features[rows[span]] if features.width else features, terms)
    return x


def _fill(x: Array, features: pl.DataFrame, terms: Sequence[Term]) -> None:
    columns = {column.name: column for column in features}
    read = cache(lambda source: _values(source, columns.get(source.feature)))
    compute = lru_cache(RECENT)(
        lambda factor: factor.ramp(read(factor.input)).astype(x.dtype, copy=False)
    )
    for out, term in zip(x.T, terms, strict=True):
        out[:] = compute(term[0]) if term else 1
        for factor in term[1:]:
            out *= compute(factor)


def _values(source: Input, column: pl.Series | None) -> Array:
    if column is None:
        return np.array([source.if_missing])
    if source.kind == "level":
        column = has_level(column, source.level or "")
    elif source.kind == "missing":
        column = column.is_null()
    values = numbers(column)
    absent = np.isnan(values)
    return np.where(absent, source.if_missing, values) if absent.any() else values
