"""Refuses a file that is past a limit before it is loaded. A tiny file can unpack into any amount of memory."""

import re
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import Any
from xml.etree import ElementTree

import polars as pl

from recovery import limits
from recovery.errors import InvalidInput

_SPLIT = "Split it, and import each part"
_WORKBOOK = "xl/workbook.xml"
_RELATIONS = "xl/_rels/workbook.xml.rels"
_CHUNK = 1 << 22  # bytes of a sheet that are searched at a time
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]+)(\d+)"[^>]*(?<!/)>\s*<(?!/)')


def check_bytes(path: Path, size: int) -> None:
    """Takes the size of the file, or of what it unpacks to."""
    if size > limits.FILE_BYTES:
        raise InvalidInput(
            f"{path} holds {size:,} bytes, and the limit is {limits.FILE_BYTES:,}. {_SPLIT}."
        )


def check_table(path: Path, rows: int, columns: int) -> None:
    """Counts empty rows and cells too, since they take memory like any other."""
    if columns > limits.FEATURES:
        raise InvalidInput(
            f"{path} has {columns:,} columns or more, and the limit is {limits.FEATURES:,}. Remove some."
        )
    if rows > limits.FILE_ROWS:
        raise InvalidInput(
            f"{path} has {rows:,} rows or more, and the limit is {limits.FILE_ROWS:,}. {_SPLIT}."
        )
    if rows * columns > limits.FILE_CELLS:
        raise InvalidInput(
            f"{path} has {rows:,} rows of {columns:,} columns, and the limit is {limits.FILE_CELLS:,} cells. {_SPLIT}."
        )


def check_parquet(path: Path) -> None:
    """The rows are counted from the file's footer, and its text is measured without being kept."""
    table = pl.scan_parquet(path, glob=False)
    check_table(path, table.select(pl.len()).collect().item(), len(table.collect_schema()))
    lengths = table.select(pl.col(pl.String).str.len_bytes().cast(pl.Int64).sum()).collect(
        engine="streaming"
    )
    check_bytes(path, sum(column.sum() for column in lengths))  # type: ignore[misc]


def check_records(path: Path, pages: Iterable[list[dict[str, Any]]]) -> None:
    """Each key of JSON, nested or not, becomes a column that is as long as the file."""
    keys: set[tuple[str, ...]] = set()
    rows = 0
    for records in pages:
        rows += len(records)
        keys.update((key,) for key in set().union(*records))
        for record in records:
            if not {dict, list}.isdisjoint(map(type, record.values())):
                keys.update(_nested_keys(path, record, (), depth=1))
        check_table(path, rows, len(keys))


def check_workbook(path: Path) -> None:
    """A sheet is loaded as one rectangle from A1 to its last cell, however little of that is filled."""
    with zipfile.ZipFile(path) as book:
        check_bytes(path, sum(member.file_size for member in book.infolist()))
        if not {_WORKBOOK, _RELATIONS} <= {*book.namelist()}:
            raise zipfile.BadZipFile("it holds no workbook")
        for name, member in _sheets(book):
            last_row, last_column = _extent(book, member)
            columns = _column_number(last_column)
            if columns > limits.FEATURES or last_row * columns > limits.FILE_CELLS:
                raise InvalidInput(
                    f"{path}, sheet `{name}`: its cells reach to {last_column}{last_row}, and the limits are "
                    f"{limits.FEATURES:,} columns and {limits.FILE_CELLS:,} cells. Delete any stray cell out there."
                )


def too_deep(path: Path) -> InvalidInput:
    return InvalidInput(
        f"{path} is nested more than {limits.FILE_NESTING} levels deep. Flatten it."
    )


def _nested_keys(
    path: Path, value: object, place: tuple[str, ...], depth: int
) -> Iterator[tuple[str, ...]]:
    if isinstance(value, dict | list) and depth > limits.FILE_NESTING:
        raise too_deep(path)
    if isinstance(value, dict):
        for key, member in value.items():
            yield (*place, key)
            yield from _nested_keys(path, member, (*place, key), depth + 1)
    elif isinstance(value, list):
        for item in value:
            yield from _nested_keys(path, item, place, depth + 1)


def _sheets(book: zipfile.ZipFile) -> Iterator[tuple[str, str]]:
    """Gives each sheet's name, and the member of the zip file that holds it."""
    relations = ElementTree.fromstring(book.read(_RELATIONS))
    targets = {relation.get("Id"): relation.get("Target", "") for relation in relations}
    for sheet in ElementTree.fromstring(book.read(_WORKBOOK)).iterfind(".//{*}sheet"):
        relation = next(value for key, value in sheet.items() if key.endswith("}id"))
        yield sheet.get("name", ""), str(PurePosixPath("/xl", targets[relation]))[1:]


def _extent(book: zipfile.ZipFile, member: str) -> tuple[int, str]:
    """The size that a sheet states for itself also counts cells that are merely formatted, so it is of no use."""
    last_row = 0
    columns = {b"A"}
    with book.open(member) as sheet:
        unfinished = b""
        while chunk := sheet.read(_CHUNK):
            text = unfinished + chunk
            unfinished = text[-1000:]
            if cells := _FILLED_CELL.findall(text):
                letters, rows = zip(*cells, strict=True)
                columns.update(letters)
                last_row = max(last_row, *map(int, set(rows)))
    return last_row, max(map(bytes.decode, columns), key=_column_number)


def _column_number(letters: str) -> int:
    return sum(
        (ord(letter) - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters))
    )
