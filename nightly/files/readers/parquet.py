"""Parquet."""

from pathlib import Path

import polars as pl

from nightly.files.readers.base import HeaderScore, RawTable
from nightly.files.readers.sizes import check_bytes, check_table


def read(path: Path, score: HeaderScore) -> RawTable:
    """Reads the whole file."""
    _check_size(path)
    frame = pl.read_parquet(path, glob=False)
    return frame.columns, frame, 1


def _check_size(path: Path) -> None:
    """Counts the rows from the file's footer, and measures its text without keeping it."""
    table = pl.scan_parquet(path, glob=False)
    check_table(path, table.select(pl.len()).collect().item(), len(table.collect_schema()))
    lengths = table.select(pl.col(pl.String).str.len_bytes().cast(pl.Int64).sum()).collect(
        engine="streaming"
    )
    check_bytes(path, sum(column.sum() for column in lengths))  # type: ignore[misc]
