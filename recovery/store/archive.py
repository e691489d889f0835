"""The part of a Redis log that has moved to Parquet files."""

import os
from collections.abc import Collection, Sequence
from io import BytesIO
from pathlib import Path

import polars as pl

from recovery.errors import StoreRefused
from recovery.store.contract import Entry

_SCHEMA = pl.Schema(zip(Entry._fields, [pl.String, pl.String, pl.Binary, pl.Int64, pl.Binary, pl.Int64], strict=True))


class Archive:
    """`parts` holds the last position in each file, in order."""

    def __init__(self, folder: Path, parts: Sequence[int]) -> None:
        self._folder, self._parts = folder, parts

    def page(self, after: int, size: int) -> list[Entry]:
        for last in self._parts:
            if last > after and (found := self._select([last], pl.col("position") > after, size)):
                return found
        return []

    def having(self, column: str, values: Collection[str]) -> list[Entry]:
        return self._select(self._parts, pl.col(column).is_in([*values]))

    def add(self, entries: list[Entry]) -> int:
        last = entries[-1].position or 0
        self._write(last, pl.DataFrame(entries, _SCHEMA, orient="row"))
        if self._select([last], pl.lit(True)) != entries:
            raise StoreRefused(f"{self._path(last)} does not read back as written. Check that disk.")
        return last

    def erase(self, call_ids: Collection[str]) -> None:
        erased = pl.col("call_id").is_in([*call_ids])
        for last in self._parts:
            if self._select([last], erased, 1):
                self._write(last, pl.read_parquet(self._path(last), glob=False).filter(~erased))

    def _path(self, last: int) -> Path:
        return self._folder / f"log-{last:012}.parquet"

    def _select(self, parts: Sequence[int], wanted: pl.Expr, size: int | None = None) -> list[Entry]:
        try:
            rows = pl.scan_parquet([*map(self._path, parts)], glob=False).filter(wanted).slice(0, size).collect()
        except (OSError, pl.exceptions.PolarsError) as error:
            raise unreadable(self._folder, error) from None
        return [*map(Entry._make, rows.iter_rows())]

    def _write(self, last: int, rows: pl.DataFrame) -> None:

        rows.write_parquet(content := BytesIO())
        write_durably(self._path(last), content.getvalue())


def unreadable(folder: Path, error: Exception) -> StoreRefused:
    return StoreRefused(
        f"Older entries are in the archive {folder}, which cannot be read: {error}. "
        "Mount it on this host, or set `archive` under [redis]."
    )


def write_durably(path: Path, content: bytes) -> None:
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    draft = path.with_suffix(".draft")
    draft.touch(0o600)
    with draft.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
