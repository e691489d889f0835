"""A file's columns under the names that we use, and errors that point into the file."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import polars as pl

from constraints import suggestion
from nightly.files import formats
from recovery.errors import InvalidInput
from recovery.features import check_name


@dataclass(frozen=True)
class Reading:
    """What a file cannot always say of itself."""

    columns: Mapping[str, str] = field(default_factory=dict)
    """Our name, and the file's."""
    ignore: Collection[str] = ()
    decimal: Literal["point", "comma"] | None = None
    dates: Literal["day-first", "month-first"] | None = None


@dataclass(frozen=True)
class Sheet:
    path: Path
    frame: pl.DataFrame
    rows: pl.Series
    """Where each record stands in the file."""
    headers: Mapping[str, str]
    """Our name, and the file's."""
    reading: Reading

    def refuse(self, column: str, wrong: pl.Series, problem: str) -> None:
        """Raises an error for the first row where `wrong` is true, if there is one."""
        if len(places := wrong.arg_true()):
            value = self.frame[column][int(places[0])]
            shown = "the cell is empty" if value is None else repr(str(value)[:60])
            others = f" {len(places) - 1:,} more rows are like it." if len(places) > 1 else ""
            where = f"{self.path}, row {self.rows[int(places[0])]}, column `{self.headers[column]}`"
            raise InvalidInput(f"{where}: {shown}. {problem}.{others} Nothing was imported.")


def key(name: str) -> str:
    """Equal for spellings that differ only in case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold())


def read_sheet(path: Path, required: Collection[str], known: Iterable[str], reading: Reading) -> Sheet:
    """Columns that match a required or known name get that name's spelling."""
    ours = {key(name): name for name in (*known, *required) if name not in reading.columns}
    ours |= {key(theirs): name for name, theirs in reading.columns.items()}
    header, frame, first = formats.read(path, lambda cells: len({ours.get(key(c)) for c in cells} & {*required}))
    header = [cell.strip() for cell in header]
    for name in (*reading.columns.values(), *reading.ignore):
        if key(name) not in map(key, header):
            raise InvalidInput(f"{path} has no column `{name}`.{suggestion(name, header) or ' Check its header.'}")
    for name in required:
        if name not in (ours.get(key(cell)) for cell in header):
            found = ", ".join(header[:12])[:300]
            raise InvalidInput(f"{path} has no column `{name}`, among: {found}. Name it with --column {name}=THEIRS.")

    frame = frame.with_columns(pl.col(pl.Categorical, pl.Enum, pl.Null).cast(pl.String))
    frame = frame.with_columns(pl.col(pl.String).str.strip_chars().replace("", None))
    # Where even our own names are restyled, the other headers have been restyled too.
    restyled = all(
        c != c.lower() for c in header if ours.get(key(c)) in required and ours[key(c)] not in reading.columns
    )
    restyled &= any(name not in reading.columns for name in required)
    spaces_are_style = "label_source" not in header  # Our own export has the names that the bot sent.
    headers: dict[str, str] = {}
    columns = []
    for cell, column in zip(header, frame, strict=True):
        if not cell or cell.startswith("Unnamed: ") or key(cell) in map(key, reading.ignore):
            continue
        name = ours.get(key(cell)) or (
            re.sub(r"[\s-]+", "_", cell.lower()) if restyled or (" " in cell and spaces_are_style) else cell
        )
        check_name(name)
        if name in headers:
            raise InvalidInput(f"{path} has two columns for `{name}`: `{headers[name]}` and `{cell}`. Rename one.")
        headers[name] = cell
        columns.append(column.alias(name))
    frame = pl.DataFrame(columns)
    filled = frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    if not filled.any():
        raise InvalidInput(f"{path} has a header but no rows.")
    return Sheet(path, frame.filter(filled), filled.arg_true() + first, headers, reading)
