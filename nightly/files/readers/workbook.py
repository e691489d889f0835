"""xlsx."""

import re
import zipfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from xml.etree import ElementTree

import fastexcel
import polars as pl

from nightly.files.readers.base import HEADER_ROWS, HeaderScore, RawTable
from nightly.files.readers.sizes import check_bytes
from recovery import limits
from recovery.errors import InvalidInput

_WORKBOOK = "xl/workbook.xml"
_RELATIONS = "xl/_rels/workbook.xml.rels"
_CHUNK = 1 << 22  # bytes of a sheet that are searched at a time
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]+)(\d+)"[^>]*(?<!/)>\s*<(?!/)')


def read(path: Path, score: HeaderScore) -> RawTable:
    """Reads the sheet with the best header. Every cell is read as text, as from a CSV."""
    _check_size(path)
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


def _check_size(path: Path) -> None:
    """Measures each sheet from A1 to its last cell, since it is loaded as that rectangle."""
    with zipfile.ZipFile(path) as book:
        check_bytes(path, sum(member.file_size for member in book.infolist()))
        if not {_WORKBOOK, _RELATIONS} <= {*book.namelist()}:
            raise zipfile.BadZipFile("it holds no workbook")
        for name, member in _sheets(book):
            last_row, last_column = _extent(book, member)
            columns = _column_number(last_column)
            if columns > limits.FEATURES or last_row * columns > limits.FILE_CELLS:
                raise InvalidInput(
                    f"{path}, sheet `{name}`: its cells reach to {last_column}{last_row}, "
                    "and the limits are "
                    f"{limits.FEATURES:,} columns and {limits.FILE_CELLS:,} cells. "
                    "Delete any stray cell out there."
                )


def _sheets(book: zipfile.ZipFile) -> Iterator[tuple[str, str]]:
    """Gives each sheet's name, and the member of the zip file that holds it."""
    relations = ElementTree.fromstring(book.read(_RELATIONS))
    targets = {relation.get("Id"): relation.get("Target", "") for relation in relations}
    for sheet in ElementTree.fromstring(book.read(_WORKBOOK)).iterfind(".//{*}sheet"):
        relation = next(value for key, value in sheet.items() if key.endswith("}id"))
        yield sheet.get("name", ""), str(PurePosixPath("/xl", targets[relation]))[1:]


def _extent(book: zipfile.ZipFile, member: str) -> tuple[int, str]:
    """The size that a sheet states is of no use: it counts cells that are only formatted."""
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
