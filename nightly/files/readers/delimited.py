"""CSV and TSV."""

import csv
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

import polars as pl

from nightly.files.readers.base import HEADER_ROWS, HeaderScore, RawTable, text_of
from nightly.files.readers.sizes import check_table
from recovery.errors import InvalidInput

SEPARATORS = ",;\t|"
TOP = 1 << 20  # characters in which the header is looked for


def read(path: Path, score: HeaderScore) -> RawTable:
    """The header is the first line that, under some separator, names the most required columns."""
    text = text_of(path)
    lines = text[:TOP].split("\n")[:HEADER_ROWS]
    tops = [
        (next(csv.reader([line], delimiter=s), []), at, s)
        for at, line in enumerate(lines)
        for s in SEPARATORS
    ]
    header, at, separator = max(
        tops, key=lambda top: (score(top[0]), len(top[0]) if score(top[0]) else -top[1])
    )
    if not score(header):
        return max((top[0] for top in tops[: len(SEPARATORS)]), key=len), pl.DataFrame(), 1
    check_table(path, text.count("\n") - at - 1, len(header))
    schema = {f"column_{place}": pl.String for place in range(len(header))}
    try:
        frame = pl.read_csv(
            text.encode(), has_header=False, skip_lines=at, separator=separator, schema=schema
        )
    except pl.exceptions.PolarsError:
        _locate_fault(path, islice(text.splitlines(keepends=True), at, None), separator, at)
        raise
    return header, frame.slice(1), at + 2


def _locate_fault(path: Path, lines: Iterable[str], separator: str, skipped: int) -> None:
    rows = csv.reader(lines, delimiter=separator, strict=True)
    width = len(next(rows))
    start = 2
    try:
        for row in rows:
            if len(row) > width:
                raise csv.Error(f"it has {len(row)} cells, and the header has {width}")
            start = rows.line_num + 1
    except csv.Error as error:
        remedy = (
            f"Put quotes around cells that hold {separator!r} or a quote, "
            "and double the quotes inside"
        )
        raise InvalidInput(f"{path}, row {start + skipped}: {error}. {remedy}.") from None
