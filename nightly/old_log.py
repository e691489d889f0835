"""A file of past decisions, checked and typed. Reading changes nothing; `importing` stores it."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, tzinfo
from pathlib import Path
from typing import Any

import polars as pl

from constraints import Kind, suggestion
from nightly.export import CLASH, FORMULA, OWN_COLUMNS
from nightly.files import Reading, Sheet, read_sheet
from nightly.files.cells import Cells
from nightly.files.sheet import key
from recovery import limits
from recovery.events import GROUNDING

OPTIONAL = ("call_id", "timestamp", "propensity", "allowed")
HINDSIGHT = ("call_success",)
"""Known only after the decision, so never a feature."""


@dataclass(frozen=True)
class OldLog:
    """`rows` has `strategy`, `success`, `decision_id` and the OPTIONAL columns, null where the file has none.

    Its `written_time` is the timestamp read as if the config's zone were UTC.
    """

    rows: pl.DataFrame
    features: pl.DataFrame


def read_old_log(
    path: Path,
    reading: Reading,
    point: str,
    strategies: Collection[str] | None,
    kinds: Mapping[str, Kind],
    zone: tzinfo,
) -> OldLog:
    """With no `strategies`, any name is taken."""
    outcome = "correct" if point == GROUNDING else "success"
    required = [outcome] if point == GROUNDING else ["strategy", outcome]
    sheet = read_sheet(path, required, [*OPTIONAL, *HINDSIGHT, *kinds], reading)
    exported = {"decision_id", "label_source"} <= {*sheet.frame.columns}
    sheet = _from_export(sheet) if exported else sheet
    cells, has = Cells(sheet), sheet.frame.columns

    strategy = None
    if point != GROUNDING:
        remedy = "Add a table for it under [strategies], or write a config with `recovery init --from`"
        strategy = cells.names("strategy") if strategies is None else cells.choices("strategy", strategies, remedy)
    columns: dict[str, tuple[pl.Series | None, Any]] = {
        "strategy": (strategy, pl.String),
        "success": (cells.flags(outcome), pl.Boolean),
        "decision_id": (cells.names("decision_id") if exported else None, pl.String),
        "call_id": (_calls(sheet, cells) if "call_id" in has else None, pl.String),
        "timestamp": (cells.times("timestamp", zone) if "timestamp" in has else None, pl.Float64),
        "propensity": (_propensities(sheet, cells) if "propensity" in has else None, pl.Float64),
        "allowed": (
            _allowed(sheet, strategy, strategies) if "allowed" in has and strategy is not None else None,
            pl.List(pl.String),
        ),
    }
    rows = pl.DataFrame({"row": sheet.rows}).with_columns(
        **{name: pl.lit(None, dtype) if column is None else column for name, (column, dtype) in columns.items()}
    )
    local = "timestamp" in has and str(zone) != "UTC"
    rows = rows.with_columns(written_time=cells.times("timestamp", UTC) if local else "timestamp")
    if exported and "reason" in has:  # Their propensity of 1 came from a rule, not from a draw.
        rows = rows.with_columns(pl.when(~sheet.frame["reason"].is_in(["forced", "holdout"])).then("propensity"))
    taken = {*required, *OPTIONAL, *HINDSIGHT, *(OWN_COLUMNS if exported else ())}
    names = {name: name.removeprefix(CLASH) for name in has if name not in taken}
    features = pl.DataFrame([cells.feature(name, kinds.get(feature)).alias(feature) for name, feature in names.items()])
    if "turn" in features and features["turn"].dtype == pl.Float64:
        wrong = ~features["turn"].is_between(0, limits.TURNS) | (features["turn"] % 1 != 0)
        sheet.refuse("turn", wrong, f"A turn is a whole number from 0 to {limits.TURNS}")
    if rows["timestamp"].null_count():
        return OldLog(rows, features)
    order = rows.select(pl.arg_sort_by("timestamp", maintain_order=True)).to_series()
    return OldLog(rows[order], features[order] if features.width else features)


def _from_export(sheet: Sheet) -> Sheet:
    """Takes back the apostrophes that made cells safe, and leaves out decisions that played no strategy."""
    frame = sheet.frame.with_columns(pl.col(pl.String).str.replace(f"^'({FORMULA})", "$1"))
    frame = frame if sheet.path.suffix.lower() in (".csv", ".tsv") else sheet.frame
    played = frame["strategy"].is_not_null()
    return replace(sheet, frame=frame.filter(played), rows=sheet.rows.filter(played))


def _calls(sheet: Sheet, cells: Cells) -> pl.Series:
    calls = cells.names("call_id")
    long = calls.to_frame().select(pl.len().over("call_id") > limits.TURNS).to_series()
    sheet.refuse(
        "call_id", long, f"A call may have {limits.TURNS} rows at most; if this is no call's id, pass --ignore call_id"
    )
    return calls


def _propensities(sheet: Sheet, cells: Cells) -> pl.Series:
    values = cells.numbers("propensity")
    sheet.refuse("propensity", ~values.is_between(0, 1, "right"), "A propensity is above 0 and at most 1")
    return values


def _allowed(sheet: Sheet, strategy: pl.Series, strategies: Collection[str] | None) -> pl.Series:
    column = sheet.frame["allowed"]
    column = column.cast(pl.List(pl.String)).list.join("|") if column.dtype == pl.List else column.cast(pl.String)
    known = {key(name): name for name in strategies or strategy.unique()}
    lists = {}
    for cell in column.drop_nulls().unique():
        names = [name for part in re.split(r"[|,;]", cell) for name in ([part] if key(part) in known else part.split())]
        for name in (name for name in names if strategies and key(name) and key(name) not in known):
            sheet.refuse(
                "allowed", column == cell, f"`{name}` is not in the config.{suggestion(name, known.values())} Add it"
            )
        lists[cell] = [known.get(key(name), name) for name in names if key(name)]
    allowed = column.replace_strict(lists, default=None, return_dtype=pl.List(pl.String))
    played = pl.select(pl.lit(allowed).list.contains(pl.lit(strategy))).to_series()
    if "label_source" not in sheet.frame:  # In shadow mode a bot may play what the rules forbid.
        sheet.refuse("allowed", ~played, "It must hold the strategy that was played")
    return allowed
