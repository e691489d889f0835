"""Reads CSV, TSV, JSON Lines, Parquet and xlsx, and knows where each record stands."""

import csv
from pathlib import Path
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

import fastexcel
import msgspec
import polars as pl

from nightly.files.readers import delimited, json_records, parquet, workbook
from nightly.files.readers.base import HeaderScore, RawTable
from nightly.files.readers.sizes import check_bytes
from recovery.errors import InvalidInput

_UNREADABLE = (
    OSError,
    csv.Error,
    pl.exceptions.PolarsError,
    msgspec.DecodeError,
    fastexcel.FastExcelError,
    BadZipFile,
    ParseError,
)
_READERS = {
    ".parquet": parquet,
    ".jsonl": json_records,
    ".ndjson": json_records,
    ".json": json_records,
    ".xlsx": workbook,
    ".xlsm": workbook,
}


def read(path: Path, score: HeaderScore) -> RawTable:
    """Reads a file in the format that its name ends in, and else as CSV."""
    suffix = path.suffix.lower()
    if suffix in (".xls", ".ods"):  # Nothing tells, before they are loaded, how large they will be.
        raise InvalidInput(f"{path} is in a format that cannot be read. Save it as xlsx or CSV.")
    try:
        check_bytes(path, path.stat().st_size)
        table: RawTable = _READERS.get(suffix, delimited).read(path, score)
        return table
    except _UNREADABLE as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise InvalidInput(
            f"Cannot read {path}: {cause}. It must be CSV, TSV, JSON Lines, Parquet or xlsx."
        ) from None
