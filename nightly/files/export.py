"""The models as a data frame, and the files that `recovery export` writes."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import msgspec
import polars as pl
from polars.io.plugins import register_io_source

from nightly.files.labelled import OWN_COLUMNS
from nightly.files.outputs import Output, start_of
from nightly.learning.effects import listed_terms
from recovery import limits
from recovery.deployment import Deployment
from recovery.errors import InvalidInput, NotFound
from recovery.models.format import Version
from recovery.models.layouts import exported

FORMULA = r"[=+\-@\t\r']"
"""A spreadsheet runs a cell that starts so, unless an apostrophe comes first."""
_TABLES = (".csv", ".tsv", ".jsonl", ".ndjson", ".parquet")
_TERM_TEXTS = ("point", "strategy", "term", "words")


def _begins_with_columns(path: Path, names: tuple[str, ...]) -> bool:
    suffix = path.suffix.lower()
    with suppress(pl.exceptions.PolarsError, msgspec.DecodeError, UnicodeDecodeError):
        if suffix == ".parquet":
            return (*pl.read_parquet_schema(path),)[: len(names)] == names
        if suffix in (".jsonl", ".ndjson"):
            with path.open("rb") as file:
                return (*msgspec.json.decode(file.readline(limits.BODY_BYTES * 2), type=dict),)[
                    : len(names)
                ] == names
        return start_of(path).replace(b"\t", b",").startswith(",".join(names).encode())
    return False


def _is_model(path: Path) -> bool:
    return re.match(rb'\{"number":\d+,"created":[\d.e]+,"checks":', start_of(path)) is not None


LOG = Output("export of the log", _TABLES, lambda path: _begins_with_columns(path, OWN_COLUMNS[:8]))
TERMS = Output("export of terms", _TABLES, lambda path: _begins_with_columns(path, _TERM_TEXTS))
MODEL = Output("export of a model", (".json",), _is_model)


def coefficients(deployment: Deployment, version: int | None = None) -> pl.DataFrame:
    """Gives each model's terms in the features' own units. A shared term has no `strategy`."""
    tables = [
        listed_terms(model.regressions).select(pl.lit(point).alias("point"), pl.all())
        for point, model in chosen_version(deployment, version).models.items()
        if model.regressions
    ]
    return (
        pl.concat(tables) if tables else pl.DataFrame(schema=dict.fromkeys(_TERM_TEXTS, pl.String))
    )


def chosen_version(deployment: Deployment, number: int | None) -> Version:
    """Gives that version, or else the serving one."""
    if (
        version := deployment.versions.serving()
        if number is None
        else deployment.versions.load(number)
    ):
        return version
    raise NotFound(
        "There is no model yet. Run `recovery nightly` once there are labelled decisions."
    )


def write_model(version: Version, path: Path) -> None:
    """Writes a whole model version as JSON."""
    with MODEL.writing(path) as file:
        file.write(exported(version))


def write(frame: pl.DataFrame, path: Path, kind: Output) -> int:
    """Writes a table in the format that the name ends in, and gives its number of rows."""
    return write_parts([frame], path, kind)


def write_parts(parts: Iterable[pl.DataFrame], path: Path, kind: Output) -> int:
    """Does the same for a table that comes as frames with the same columns."""
    suffix = path.suffix.lower()
    if suffix not in _TABLES:
        raise InvalidInput(
            f"Cannot tell the format of {path}. End the name in .csv, .tsv, .jsonl or .parquet."
        )
    sizes = []

    def counted() -> Iterator[pl.DataFrame]:
        for part in parts:
            sizes.append(len(part))
            yield part

    with kind.writing(path) as file:
        try:
            if suffix == ".parquet":
                _write_parquet(counted(), file)
            else:
                _write_text(counted(), file, suffix)
        except pl.exceptions.PolarsError as error:  # It wraps a full disk in an error of its own.
            raise OSError(f"cannot write {path}: {error}") from None
    return sum(sizes)


def _write_parquet(parts: Iterator[pl.DataFrame], file: BinaryIO) -> None:
    first = next(parts)
    register_io_source(lambda *_: chain([first], parts), schema=first.schema).sink_parquet(file)


def _write_text(parts: Iterator[pl.DataFrame], file: BinaryIO, suffix: str) -> None:
    for at, part in enumerate(parts):
        frame = part.with_columns(pl.col(pl.Datetime).dt.to_string("%Y-%m-%dT%H:%M:%S%.f%:z"))
        if suffix in (".jsonl", ".ndjson"):
            frame.write_ndjson(file)
            continue
        inert = pl.Series(frame.columns).str.replace(f"^({FORMULA})", "'$1")
        frame = frame.with_columns(pl.col(pl.String).str.replace(f"^({FORMULA})", "'$1"))
        frame.columns = inert.to_list()
        frame.write_csv(file, separator="\t" if suffix == ".tsv" else ",", include_header=not at)
