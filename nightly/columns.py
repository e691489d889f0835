"""Columns of logged features, whose types may be mixed, read as scoring reads one value."""

import numpy as np
import polars as pl

from recovery.terms import Array


def numbers(column: pl.Series) -> Array:
    """NaN where a value is missing or is no number."""
    if column.dtype == pl.String:
        values = column.replace({"true": "1", "false": "0"}).cast(pl.Float64, strict=False).to_numpy()
        return np.where(np.abs(values) < 1e100, values, np.nan)
    return column.cast(pl.Float64).to_numpy()


def levels(column: pl.Series) -> pl.Series:
    """The column's values as `recovery.features.level` spells them."""
    return column if column.dtype == pl.String else column.cast(pl.String).str.strip_suffix(".0")


def distinct(columns: list[pl.Series], count: int) -> tuple[Array, Array]:
    """Numbers the distinct rows: each row's number, and the first row with each number."""
    frame = pl.DataFrame(
        {"row": np.arange(count), "": np.zeros(count, bool)} | {str(at): c for at, c in enumerate(columns)}
    )
    first = frame.select(pl.first("row").over(frame.columns[1:])).to_series().to_numpy()
    firsts, place = np.unique(first, return_inverse=True)
    return place, firsts
