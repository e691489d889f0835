"""A file of past decisions, checked and typed. Reading changes nothing; `importing` stores it."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, tzinfo
from pathlib import Path
from typing import Any

import polars as pl

from constraints import Kind, suggestion
from nightly.evidence import hindsight
from nightly.files.cells import Cells
from nightly.files.export import FORMULA
from nightly.files.labelled import CLASH, OWN_COLUMNS
from nightly.files.sheet import MissingColumn, Reading, Sheet, key, read_sheet
from nightly.files.turns import tables
from nightly.learning import candidates
from recovery import limits
from recovery.calls import SILENCE
from recovery.errors import InvalidInput
from recovery.protocol.messages import GROUNDING

OPTIONAL = ("call_id", "timestamp", "propensity", "allowed")
TEXT = "text"
HINDSIGHT = ("call_success",)
"""Known only after the decision, so never a feature."""
COLUMNS: dict[str, Any] = {
    "strategy": pl.String,
    "success": pl.Boolean,
    "decision_id": pl.String,
    "call_id": pl.String,
    "timestamp": pl.Float64,
    "written_time": pl.Float64,
    "propensity": pl.Float64,
    "allowed": pl.List(pl.String),
}


class LogOfTurns(InvalidInput):
    """A file that was given as decisions holds every turn."""


@dataclass(frozen=True)
class PastDecisions:
    """`rows` has every column in `COLUMNS`, null where the file has none, and its `place` there.

    Its `written_time` is the timestamp read as if the config's zone were UTC. `words` names the
    features that hold what was said.
    """

    rows: pl.DataFrame
    features: pl.DataFrame
    words: list[str]
    repeats: int = 0
    """This many rows were dropped, for a later one with the same call, turn and time."""
    is_derived: bool = False
    """The rows were worked out from a log of turns."""

    def calls(self) -> pl.Series:
        """Numbers the calls. Rows of one `call_id` with a long silence between them are two."""
        is_new = (pl.col("timestamp").diff() > SILENCE).fill_null(False)
        number = pl.struct("call_id", part=is_new.cum_sum().over("call_id")).rank("dense")
        return self.rows.select(pl.when(pl.col("call_id").is_not_null()).then(number)).to_series()


def read_past_decisions(
    path: Path,
    reading: Reading,
    point: str,
    strategies: Collection[str] | None,
    kinds: Mapping[str, Kind],
    zone: tzinfo,
) -> PastDecisions:
    """Reads a file of one point's decisions. With no `strategies`, any name is taken."""
    required = ["correct"] if point == GROUNDING else ["strategy", "success"]
    sheet = _sheet(path, reading, required, kinds)
    taken = {*required, *OPTIONAL, *HINDSIGHT}
    if _is_export(sheet):
        sheet = _from_export(sheet)
        taken.update(OWN_COLUMNS)
    rows = _rows(sheet, Cells(sheet), required, strategies, zone)
    return checked_decisions(path, rows, features_of(sheet, taken, kinds), kinds)


def checked_decisions(
    path: Path, rows: pl.DataFrame, features: pl.DataFrame, kinds: Mapping[str, Kind]
) -> PastDecisions:
    """Refuses a column from hindsight, drops repeated rows, and puts the rest in order."""
    undeclared = [column for column in features if column.name not in kinds]
    for column in undeclared:
        _refuse_hindsight(path, column, rows["success"])
    words = [column.name for column in undeclared if candidates.holds_words(column)]
    rows = rows if "place" in rows else rows.with_row_index("place")
    places = rows.with_row_index("at").with_columns(turn=features.get_column("turn", default=None))
    has_identity = pl.all_horizontal(pl.col("call_id", "turn", "written_time").is_not_null())
    places = places.filter(
        ~has_identity | pl.struct("call_id", "turn", "written_time").is_last_distinct()
    )
    if not rows["timestamp"].null_count():
        places = places.sort("timestamp", maintain_order=True)
    order = places["at"]
    features = features[order] if features.width else features
    return PastDecisions(rows[order], features, words, repeats=len(rows) - len(order))


def _sheet(path: Path, reading: Reading, required: list[str], kinds: Mapping[str, Kind]) -> Sheet:
    refusal = LogOfTurns(
        f"{path} is a log of turns, and not of decisions. Look at it with `recovery inspect`, and "
        "add it with `recovery import --turns`. Nothing was imported."
    )
    is_recovery = "strategy" in required
    if is_recovery and tables.is_a_platforms_log(path):
        raise refusal
    try:
        sheet = read_sheet(path, required, [*OPTIONAL, *HINDSIGHT, TEXT, "turn", *kinds], reading)
    except MissingColumn as error:
        has_own = not {*required}.isdisjoint([*map(key, error.header), *reading.columns])
        if is_recovery and not has_own and tables.suggests_turns(error.header):
            raise refusal from None
        if is_recovery and "understood" in [*map(key, error.header), *reading.columns]:
            raise refusal from None
        raise
    if is_recovery and _holds_understood_turns(sheet):
        raise refusal
    return sheet


def _holds_understood_turns(sheet: Sheet) -> bool:
    """After a recovery that worked, a table of decisions skips a turn. One of turns does not."""
    names = {key(header): name for name, header in sheet.headers.items()}
    if not {"understood", "turn"} <= names.keys() or "call_id" not in sheet.frame:
        return False
    cells = Cells(sheet)
    understood = cells.flags(names["understood"])
    steps = sheet.frame.select("call_id", turn=cells.numbers(names["turn"]), understood=understood)
    step = pl.col("turn").diff(-1).over("call_id").abs()
    goes_on = steps.select((step == 1).filter("understood").mean()).item()
    return bool(goes_on and goes_on > 0.5)


def _refuse_hindsight(path: Path, column: pl.Series, success: pl.Series) -> None:
    if how := hindsight.how_it_tells(column, success):
        raise InvalidInput(
            f"{path}: the column `{column.name}` gives the outcome away: {how}. "
            f"Leave it out with --ignore {column.name}. If the bot does know it when it asks, "
            "declare it under [features]. Nothing was imported."
        )


def _rows(
    sheet: Sheet,
    cells: Cells,
    required: list[str],
    strategies: Collection[str] | None,
    zone: tzinfo,
) -> pl.DataFrame:
    found = {}
    if "strategy" in required:
        found["strategy"] = _strategies(cells, strategies)
    found["success"] = cells.flags(required[-1])
    if _is_export(sheet):
        found["decision_id"] = cells.names("decision_id")
    if "call_id" in sheet.frame:
        found["call_id"] = _calls(sheet, cells)
    if "timestamp" in sheet.frame:
        found["timestamp"] = times = cells.times("timestamp", zone)
        found["written_time"] = times if str(zone) == "UTC" else cells.times("timestamp", UTC)
    if "propensity" in sheet.frame:
        found["propensity"] = _propensities(sheet, cells)
    if "allowed" in sheet.frame and "strategy" in found:
        found["allowed"] = _allowed(sheet, found["strategy"], strategies)
    absent = {name: pl.lit(None, dtype) for name, dtype in COLUMNS.items() if name not in found}
    return pl.DataFrame(found).with_columns(**absent)


def features_of(sheet: Sheet, taken: set[str], kinds: Mapping[str, Kind]) -> pl.DataFrame:
    """Types every column that is not taken, and flattens those that are nested."""
    sheet = sheet.flattened(but={*taken, *kinds, TEXT})
    cells = Cells(sheet)
    names = {
        column: column.removeprefix(CLASH) for column in sheet.frame.columns if column not in taken
    }
    kinds = {TEXT: "category", **kinds}
    features = pl.DataFrame(
        [cells.feature(column, kinds.get(name)).alias(name) for column, name in names.items()]
    )
    if features.schema.get("turn") == pl.Float64:
        wrong = ~features["turn"].is_between(0, limits.TURNS) | (features["turn"] % 1 != 0)
        sheet.refuse("turn", wrong, f"A turn is a whole number from 0 to {limits.TURNS}")
    return features


def _strategies(cells: Cells, known: Collection[str] | None) -> pl.Series:
    if known is None:
        return _spelt_alike(cells.names("strategy"))
    remedy = "Add a table for it under [strategies], or write a config with `recovery init --from`"
    return cells.choices("strategy", known, remedy)


def _spelt_alike(names: pl.Series) -> pl.Series:
    """Gives names that differ only in letter case their commonest spelling."""
    usual = pl.col("strategy").mode().min().over(pl.col("strategy").str.to_lowercase())
    return names.to_frame("strategy").select(usual).to_series()


def _is_export(sheet: Sheet) -> bool:
    return "decision_id" in sheet.frame and "label_source" in sheet.frame


def _from_export(sheet: Sheet) -> Sheet:
    """Takes back the apostrophes that made cells safe, and drops rows with no strategy."""
    frame = sheet.frame.with_columns(pl.col(pl.String).str.replace(f"^'({FORMULA})", "$1"))
    frame = frame if sheet.path.suffix.lower() in (".csv", ".tsv") else sheet.frame
    played = frame["strategy"].is_not_null()
    return replace(sheet, frame=frame.filter(played), rows=sheet.rows.filter(played))


def _calls(sheet: Sheet, cells: Cells) -> pl.Series:
    calls = cells.names("call_id")
    long = calls.to_frame().select(pl.len().over("call_id") > limits.TURNS).to_series()
    sheet.refuse(
        "call_id",
        long,
        f"A call may have {limits.TURNS} rows at most; if this is no call's id, "
        "pass --ignore call_id",
    )
    return calls


def _propensities(sheet: Sheet, cells: Cells) -> pl.Series:
    values = cells.numbers("propensity")
    sheet.refuse(
        "propensity", ~values.is_between(0, 1, "right"), "A propensity is above 0 and at most 1"
    )
    if _is_export(sheet) and "reason" in sheet.frame:
        was_drawn = ~sheet.frame["reason"].is_in(["forced", "holdout"])  # A rule chose the others.
        return pl.select(pl.when(was_drawn).then(values)).to_series()
    return values


def _allowed(sheet: Sheet, strategy: pl.Series, strategies: Collection[str] | None) -> pl.Series:
    column = sheet.frame["allowed"]
    column = (
        column.cast(pl.List(pl.String)).list.join("|")
        if column.dtype == pl.List
        else column.cast(pl.String)
    )
    known = {key(name): name for name in strategies or strategy.unique()}
    lists = {}
    for cell in column.drop_nulls().unique():
        names = [
            name
            for part in re.split(r"[|,;]", cell)
            for name in ([part] if key(part) in known else part.split())
        ]
        for name in (name for name in names if strategies and key(name) and key(name) not in known):
            sheet.refuse(
                "allowed",
                column == cell,
                f"`{name}` is not in the config.{suggestion(name, known.values())} Add it",
            )
        lists[cell] = [known.get(key(name), name) for name in names if key(name)]
    allowed = column.replace_strict(lists, default=None, return_dtype=pl.List(pl.String))
    played = pl.select(pl.lit(allowed).list.contains(pl.lit(strategy))).to_series()
    if "label_source" not in sheet.frame:  # In shadow mode a bot may play what the rules forbid.
        sheet.refuse("allowed", ~played, "It must hold the strategy that was played")
    return allowed
