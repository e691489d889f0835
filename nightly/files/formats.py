"""CSV, TSV, JSON Lines, Parquet and xlsx as a frame, with the line or row on which each record stands."""

import csv
import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

import charset_normalizer
import fastexcel
import msgspec
import polars as pl

from nightly.columns import of_records
from nightly.files import sizes
from recovery.errors import InvalidInput

HEADER_ROWS = 30  # within which the header must stand
ENCODINGS = [
    "utf_8",
    "utf_16",
    "cp1252",
]  # The first that fits counts: valid UTF-8 is never a coincidence.
SEPARATORS = ",;\t|"
TOP = 1 << 20  # characters in which the header is looked for
JSON_PAGE = 1000  # records

_UNREADABLE = (
    OSError,
    csv.Error,
    pl.exceptions.PolarsError,
    msgspec.DecodeError,
    fastexcel.FastExcelError,
    BadZipFile,
    ParseError,
)
_objects = msgspec.json.Decoder(dict[str, Any])

HeaderScore = Callable[[Iterable[str]], int]
"""How many of the required columns a row of cells names."""


def read(path: Path, score: HeaderScore) -> tuple[list[str], pl.DataFrame, int]:
    """The column names, the records, and the row of the first record."""
    readers = {".parquet": _parquet, ".jsonl": _json, ".ndjson": _json, ".json": _json}
    readers |= {".xlsx": _workbook, ".xlsm": _workbook}
    if path.suffix.lower() in (
        ".xls",
        ".ods",
    ):  # Nothing tells, before they are loaded, how large they will be.
        raise InvalidInput(f"{path} is in a format that cannot be read. Save it as xlsx or CSV.")
    try:
        sizes.check_bytes(path, path.stat().st_size)
        return readers.get(path.suffix.lower(), _delimited)(path, score)
    except _UNREADABLE as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise InvalidInput(
            f"Cannot read {path}: {cause}. It must be CSV, TSV, JSON Lines, Parquet or xlsx."
        ) from None


def _parquet(path: Path, score: HeaderScore) -> tuple[list[str], pl.DataFrame, int]:
    sizes.check_parquet(path)
    frame = pl.read_parquet(path, glob=False)
    return frame.columns, frame, 1


def _json(path: Path, score: HeaderScore) -> tuple[list[str], pl.DataFrame, int]:
    text = _text(path)
    is_array = text.lstrip().startswith("[")
    sizes.check_records(path, _pages(path, text, is_array))
    try:
        frame = (pl.read_json if is_array else pl.read_ndjson)(
            text.encode(), infer_schema_length=None
        )
    except (
        pl.exceptions.PolarsError
    ):  # It takes neither mixed types nor the NaN that Python writes.
        records = [*chain.from_iterable(_pages(path, text, is_array))]
        frame = of_records(records, dict.fromkeys(chain.from_iterable(records)))
    return frame.columns, frame, 1


def _pages(path: Path, text: str, is_array: bool) -> Iterator[list[dict[str, Any]]]:
    """Decodes the records a few at a time, so that they are never all in memory."""
    try:
        items: Iterator[Any] = (
            iter(msgspec.json.decode(text, type=list[msgspec.Raw])) if is_array else _lines(text)
        )
        numbered = enumerate(items, 1)
        while page := [_record(path, number, item) for number, item in islice(numbered, JSON_PAGE)]:
            yield page
    except RecursionError:
        raise sizes.too_deep(path) from None


def _lines(text: str) -> Iterator[str]:
    return (line[0] for line in re.finditer(r".*\n|.+", text))


def _record(path: Path, number: int, item: str | msgspec.Raw) -> dict[str, Any]:
    with suppress(msgspec.DecodeError):
        return _objects.decode(item)
    line = item.strip() if isinstance(item, str) else bytes(item)
    try:
        return {
            **json.loads(
                line or "{}", parse_constant=lambda name: None if name == "NaN" else float(name)
            )
        }
    except (ValueError, TypeError) as error:
        cause = getattr(error, "msg", "it is no JSON object")
        raise InvalidInput(
            f"{path}, row {number}: {cause}. Put one JSON object on each line."
        ) from None


def _workbook(path: Path, score: HeaderScore) -> tuple[list[str], pl.DataFrame, int]:
    """The sheet with the best header. Every cell is read as text, as from a CSV."""
    sizes.check_workbook(path)
    book = fastexcel.read_excel(path)

    def load(name: str) -> pl.DataFrame:
        return book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()

    def best_header(sheet: pl.DataFrame) -> tuple[list[str], int]:
        tops = [
            ([cell or "" for cell in row], at)
            for at, row in enumerate(sheet.head(HEADER_ROWS).rows())
        ]
        return max(tops, key=lambda top: score(top[0]), default=([], 0))

    sheet = max(
        map(load, book.sheet_names),
        key=lambda sheet: score(best_header(sheet)[0]),
        default=pl.DataFrame(),
    )
    header, at = best_header(sheet)
    return header, sheet.slice(at + 1), at + 2


def _delimited(path: Path, score: HeaderScore) -> tuple[list[str], pl.DataFrame, int]:
    """The header is the first line that, under some separator, names the most required columns."""
    text = _text(path)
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
    sizes.check_table(path, text.count("\n") - at - 1, len(header))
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
        remedy = f"Put quotes around cells that hold {separator!r} or a quote, and double the quotes inside"
        raise InvalidInput(f"{path}, row {start + skipped}: {error}. {remedy}.") from None


def _text(path: Path) -> str:
    matches = charset_normalizer.from_path(path, cp_isolation=ENCODINGS, threshold=1)
    decoded = min(matches, key=lambda match: ENCODINGS.index(match.encoding), default=None)
    if decoded is None or not (text := str(decoded)).strip():
        raise InvalidInput(f"{path} is empty, or is not text. Save it as CSV in UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")
