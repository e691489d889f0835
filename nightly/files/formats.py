"""CSV, TSV, JSON Lines, Parquet and xlsx as a frame, with the line or row on which each record stands."""

import csv
import json
from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import Path
from typing import Any

import charset_normalizer
import fastexcel
import polars as pl

from nightly.columns import of_records
from recovery.errors import InvalidInput

HEADER_ROWS = 30  # within which the header must stand
ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # The first that fits counts: valid UTF-8 is never a coincidence.
SEPARATORS = ",;\t|"
TOP = 1 << 20  # characters in which the header is looked for

Fit = Callable[[Iterable[str]], int]
"""How many of the required columns a row of cells names."""


def read(path: Path, fit: Fit) -> tuple[list[str], pl.DataFrame, int]:
    """The column names, the records, and the row of the first record."""
    readers = {".parquet": _parquet, ".jsonl": _json_lines, ".ndjson": _json_lines, ".json": _json_lines}
    reader = (readers | dict.fromkeys([".xlsx", ".xlsm", ".xls", ".ods"], _workbook)).get(
        path.suffix.lower(), _delimited
    )
    try:
        return reader(path, fit)
    except (OSError, csv.Error, pl.exceptions.PolarsError, fastexcel.FastExcelError) as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise InvalidInput(f"Cannot read {path}: {cause}. It must be CSV, TSV, JSON Lines, Parquet or xlsx.") from None


def _parquet(path: Path, _: Fit) -> tuple[list[str], pl.DataFrame, int]:
    frame = pl.read_parquet(path, glob=False)
    return frame.columns, frame, 1


def _json_lines(path: Path, _: Fit) -> tuple[list[str], pl.DataFrame, int]:
    text = _text(path)
    try:
        frame = (pl.read_json if text.lstrip().startswith("[") else pl.read_ndjson)(
            text.encode(), infer_schema_length=None
        )
    except pl.exceptions.PolarsError:  # It neither says where, nor takes mixed types or the NaN that Python writes.
        frame = of_records([_record(path, number, line) for number, line in enumerate(text.split("\n"), 1)])
    return frame.columns, frame, 1


def _record(path: Path, number: int, line: str) -> dict[str, Any]:
    try:
        return {**json.loads(line.strip() or "{}", parse_constant=lambda name: None if name == "NaN" else float(name))}
    except (ValueError, TypeError, RecursionError) as error:
        cause = getattr(error, "msg", "it is no JSON object")
        raise InvalidInput(f"{path}, row {number}: {cause}. Put one JSON object on each line.") from None


def _workbook(path: Path, fit: Fit) -> tuple[list[str], pl.DataFrame, int]:
    """The sheet with the best header. Every cell is read as text, as from a CSV."""
    book = fastexcel.read_excel(path)
    sheets = [
        book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars() for name in book.sheet_names
    ]
    tops = [
        ([cell or "" for cell in row], at, sheet)
        for sheet in sheets
        for at, row in enumerate(sheet.head(HEADER_ROWS).rows())
    ]
    header, at, sheet = max(tops, key=lambda top: fit(top[0]), default=([], 0, pl.DataFrame()))
    return header, sheet.slice(at + 1), at + 2


def _delimited(path: Path, fit: Fit) -> tuple[list[str], pl.DataFrame, int]:
    """The header is the first line that, under some separator, names the most required columns."""
    text = _text(path)
    lines = text[:TOP].split("\n")[:HEADER_ROWS]
    tops = [(next(csv.reader([line], delimiter=s), []), at, s) for at, line in enumerate(lines) for s in SEPARATORS]
    header, at, separator = max(tops, key=lambda top: (fit(top[0]), len(top[0]) if fit(top[0]) else -top[1]))
    if not fit(header):
        return max((top[0] for top in tops[: len(SEPARATORS)]), key=len), pl.DataFrame(), 1
    schema = {f"column_{place}": pl.String for place in range(len(header))}
    try:
        frame = pl.read_csv(text.encode(), has_header=False, skip_lines=at, separator=separator, schema=schema)
    except pl.exceptions.PolarsError:
        _locate_fault(path, islice(text.splitlines(keepends=True), at, None), separator, at)
        raise
    return header, frame.slice(1), at + 2


def _locate_fault(path: Path, lines: Iterable[str], separator: str, skipped: int) -> None:
    rows = csv.reader(lines, delimiter=separator, strict=True)
    width, start = len(next(rows)), 2
    try:
        for row in rows:
            if len(row) > width:
                raise csv.Error(f"it has {len(row)} cells, and the header has {width}")
            start = rows.line_num + 1
    except csv.Error as error:
        remedy = f"Put quotes around cells that hold {separator!r} or a quote, and double the quotes inside"
        raise InvalidInput(f"{path}, row {start + skipped}: {error}. {remedy}.") from None


def _text(path: Path) -> str:
    matches = charset_normalizer.from_path(path, cp_isolation=ENCODINGS, threshold=1)
    decoded = min(matches, key=lambda match: ENCODINGS.index(match.encoding), default=None)
    if decoded is None or not (text := str(decoded)).strip():
        raise InvalidInput(f"{path} is empty, or is not text. Save it as CSV in UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")
