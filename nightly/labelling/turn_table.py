"""Every live turn as a row, for the survey of failing questions."""

from collections.abc import Iterator
from typing import Any

import polars as pl
from msgspec import Struct

from nightly.labelling.call import Call
from recovery.events import Turn, Value
from recovery.features import level
from recovery.protocol.messages import RECOVERY

_COLUMNS: dict[str, Any] = {
    "call": pl.Int64,
    "turn": pl.Int64,
    "understood": pl.Boolean,
    "state": pl.String,
    "position": pl.Int64,
    "is_lost": pl.Boolean,
}

TurnRow = tuple[object, ...]


class _Place(Struct, gc=False, frozen=True):
    state: Value | None = None


class PlacedTurn(Turn, kw_only=True, tag="turn"):
    """Keeps only the state of a turn's features."""

    features: _Place = _Place()  # type: ignore[assignment]


def rows_of(number: int, call: Call) -> Iterator[TurnRow]:
    """Gives a call's turns. One that had a decision has that decision's `position`."""
    for turn, heard in (call.understood | call.missed).items():
        report = call.reports.get(turn)
        state = report.features.state if isinstance(report, PlacedTurn) else None
        is_missed = turn in call.missed
        is_lost = is_missed and call.was_lost_at(turn)
        place = None if state is None else level(state)
        yield number, turn, not is_missed, place, getattr(heard, "position", None), is_lost


def frame_of(rows: list[TurnRow], decisions: pl.DataFrame) -> pl.DataFrame:
    """Makes the table. A turn takes its `state`, `text` and `strategy` from its decision."""
    columns = [*zip(*rows, strict=True)] or [()] * len(_COLUMNS)
    turns = pl.DataFrame(dict(zip(_COLUMNS, columns, strict=True)), _COLUMNS)
    strategy = pl.when(point=RECOVERY).then("action")
    decided = decisions.select("position", "text", decided_in="state", strategy=strategy)
    turns = turns.join(decided, "position", how="left", maintain_order="left")
    return turns.with_columns(state=pl.coalesce("decided_in", "state")).drop(
        "decided_in", "position"
    )
