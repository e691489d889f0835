"""The labelled log and the models as data frames, and as files."""

from pathlib import Path

import msgspec
import polars as pl

from nightly.explain import Explained, explain
from nightly.log import Log
from recovery.engine import Engine
from recovery.errors import InvalidInput, NotFound
from recovery.events import GROUNDING, RECOVERY
from recovery.model import Version

OWN_COLUMNS = (
    "decision_id", "call_id", "timestamp", "strategy", "success", "label", "label_source", "label_reason",
    "propensity", "allowed", "reason", "model_version", "estimate", "wording", "holdout", "call_success", "step_reward",
)  # fmt: skip
_GLANCE = 1 << 18  # bytes at each end of a file, where its column names are
CLASH = "feature:"
"""Goes before the name of a feature that is called like one of those."""
FORMULA = r"[=+\-@\t\r']"
"""A spreadsheet runs a cell that starts so, unless an apostrophe comes first."""


def labelled_log(engine: Engine, point: str = RECOVERY) -> pl.DataFrame:
    """One row for each decision at that point, with its label and its features."""
    engine.setup.menu(point)
    table = Log.read(engine.store, engine.setup)[point]
    offers = pl.Series(["|".join(offer.allowed) for offer in table.offers], dtype=pl.String)
    rows = table.rows.with_columns(
        decision_id="id",
        timestamp=(pl.col("time") * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us", "UTC")),
        strategy="action",
        success=pl.col("label").replace_strict({"success": 1, "failure": 0}, default=None, return_dtype=pl.Int8),
        label_source="source",
        label_reason="why",
        allowed=offers.gather(table.rows["offer"]),
        step_reward=pl.when(pl.col("label") == "none").then("y"),
    ).select(OWN_COLUMNS)
    features = table.features.rename(lambda name: CLASH + name if name in OWN_COLUMNS else name)
    return rows.drop(["step_reward"] if point in (RECOVERY, GROUNDING) else []).hstack(features.get_columns())


def coefficients(engine: Engine, version: int | None = None) -> pl.DataFrame:
    """Each model's terms in the features' own units. A shared term has no `strategy`."""
    found = chosen_version(engine, version)
    rows = [
        {"point": point, "strategy": name, **msgspec.structs.asdict(term)}
        for point, model in {RECOVERY: found.recovery, GROUNDING: found.grounding and found.grounding.states}.items()
        if model
        for name, effects in [(None, model.shared), *((name, fit.effects) for name, fit in model.by_name.items())]
        for term in explain(model, effects)
    ]
    texts = dict.fromkeys(["point", "strategy", "term", "words"], pl.String)
    return pl.DataFrame(
        rows, {**texts, **{name: pl.Float64 for name in Explained.__struct_fields__ if name not in texts}}
    )


def chosen_version(engine: Engine, number: int | None) -> Version:
    if version := engine.versions.serving() if number is None else engine.versions.load(number):
        return version
    raise NotFound("There is no model yet. Run `recovery nightly` once there are labelled decisions.")


def refuse_to_replace(path: Path) -> None:
    """Unless it is an earlier export, a file that is there may be someone's only copy of a log."""
    if path.is_file() and (size := path.stat().st_size):
        with path.open("rb") as file:
            ends = file.read(_GLANCE)
            file.seek(max(0, size - _GLANCE))
            ends += file.read()
        if not any(mark in ends for mark in (b"label_source", b"odds_ratio", b"learned_to")):
            raise InvalidInput(f"{path} exists, and is no earlier export. Choose another name, or delete it.")


def private(path: Path) -> Path:
    """Creates the file, if it is new, so that only its owner can read it."""
    path.touch(0o600)
    return path


def write(frame: pl.DataFrame, path: Path) -> None:
    """In the format that the name ends in."""
    suffix = path.suffix.lower()
    if suffix not in (".csv", ".tsv", ".jsonl", ".ndjson", ".parquet"):
        raise InvalidInput(f"Cannot tell the format of {path}. End the name in .csv, .tsv, .jsonl or .parquet.")
    private(path)
    if suffix == ".parquet":
        return frame.write_parquet(path)
    frame = frame.with_columns(pl.col(pl.Datetime).dt.to_string("%Y-%m-%dT%H:%M:%S%.f%:z"))
    if suffix in (".jsonl", ".ndjson"):
        return frame.write_ndjson(path)
    inert = pl.Series(frame.columns).str.replace(f"^({FORMULA})", "'$1")
    frame = frame.with_columns(pl.col(pl.String).str.replace(f"^({FORMULA})", "'$1"))
    frame.columns = inert.to_list()
    return frame.write_csv(path, separator="\t" if suffix == ".tsv" else ",")
