"""JSON Lines, and an array of JSON objects."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from nightly.columns import of_records
from nightly.files.readers.base import HeaderScore, RawTable, text_of
from nightly.files.readers.sizes import check_table
from recovery import limits
from recovery.errors import InvalidInput

JSON_PAGE = 1000  # records

_objects = msgspec.json.Decoder(dict[str, Any])


def read(path: Path, score: HeaderScore) -> RawTable:
    """Reads either form."""
    text = text_of(path)
    is_array = text.lstrip().startswith("[")
    _check_size(path, _pages(path, text, is_array))
    try:
        frame = (pl.read_json if is_array else pl.read_ndjson)(
            text.encode(), infer_schema_length=None
        )
    except pl.exceptions.PolarsError:
        # It takes neither mixed types nor the NaN that Python writes.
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
        raise _too_deep(path) from None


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


def _check_size(path: Path, pages: Iterable[list[dict[str, Any]]]) -> None:
    """Counts every key of JSON, nested or not, since each becomes a whole column."""
    keys: set[tuple[str, ...]] = set()
    rows = 0
    for records in pages:
        rows += len(records)
        keys.update((key,) for key in set().union(*records))
        for record in records:
            if not {dict, list}.isdisjoint(map(type, record.values())):
                keys.update(_nested_keys(path, record, (), depth=1))
        check_table(path, rows, len(keys))


def _too_deep(path: Path) -> InvalidInput:
    """Makes the error for JSON that is nested past the limit."""
    return InvalidInput(
        f"{path} is nested more than {limits.FILE_NESTING} levels deep. Flatten it."
    )


def _nested_keys(
    path: Path, value: object, place: tuple[str, ...], depth: int
) -> Iterator[tuple[str, ...]]:
    if isinstance(value, dict | list) and depth > limits.FILE_NESTING:
        raise _too_deep(path)
    if isinstance(value, dict):
        for key, member in value.items():
            yield (*place, key)
            yield from _nested_keys(path, member, (*place, key), depth + 1)
    elif isinstance(value, list):
        for item in value:
            yield from _nested_keys(path, item, place, depth + 1)
