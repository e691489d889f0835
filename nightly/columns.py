"""Columns of logged features, whose types may be mixed, read as scoring reads one value."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from recovery import limits
from recovery.features import level
from recovery.terms import Array


def of_records(records: Sequence[Mapping[str, Any]], names: Iterable[str]) -> pl.DataFrame:
    """Makes a column of each name. Unlike polars, it takes a name whose values are of several types."""
    columns = []
    for name in names:
        values = [record.get(name) for record in records]
        types = {*map(type, values)} - {type(None)}
        if len(types) > 1:
            convert = float if types <= {bool, int, float} else level
            values = [None if value is None else convert(value) for value in values]
        columns.append(pl.Series(name, values, strict=False))
    return pl.DataFrame(columns)


def numbers(column: pl.Series) -> Array:
    """NaN where a value is missing or is no number."""
    if column.dtype == pl.String:
        values = column.replace({"true": "1", "false": "0"}).cast(pl.Float64, strict=False).to_numpy()
        return np.where(np.abs(values) < limits.MAGNITUDE, values, np.nan)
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
