"""Calibrates a table of recoveries by its sampled reviews, with the clues that the log offers."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from nightly.labelling.decision_table import Decisions
from nightly.learning import text_score
from nightly.learning.calibration import Reviews, calibrate
from nightly.partitions.log import Log
from recovery.config.compiled import Config
from recovery.models.terms import Array
from recovery.protocol.messages import GROUNDING

JUDGES = 3  # with the most labels, whose verdicts are clues
STRONG = 2.5  # times as large as another clue's, a verdict's or a text score's effect may be
OLDER_WEIGHT = 1e-6  # It is not zero, since a strategy may have no other rows.

CALIBRATES = pl.col("automatic").is_not_null() & (pl.col("sampled") | pl.col("y").is_not_null())
"""Selects the sample, and the rows that it was drawn from."""


def without_older(table: Decisions) -> Decisions:
    """Reviews are drawn unevenly, so those that have outlived their stratum must bend no rate."""
    weight = pl.when("is_older").then(OLDER_WEIGHT).otherwise("weight")
    return replace(table, rows=table.rows.with_columns(weight=weight))


def calibrated(table: Decisions, log: Log, config: Config) -> Decisions:
    """Gives the table with the labels, weights and doubts that its reviews imply."""
    if not table.rows["sampled"].any() or config.policy.success == "call":
        return table
    rows = table.rows.with_row_index("row").filter(CALIBRATES)
    if not rows["sampled"].any():
        return table
    scores = _text_scores(rows, log) if config.privacy.keep_text else None
    labels = calibrate(
        Reviews(
            arm=(rows["action"].rank("dense") - 1).cast(pl.Int32).to_numpy(),
            is_imported=(rows["reason"] == "imported").to_numpy(),
            automatic=rows["automatic"].to_numpy(),
            clues=np.column_stack([*_clues(rows, scores)]),
            is_sampled=rows["sampled"].to_numpy(),
            is_corrected=((rows["source"] == "reviewed") & ~rows["sampled"]).to_numpy(),
            verdict=rows["y"].to_numpy(),
        )
    )
    columns = [
        table.rows[name].clone().scatter(rows["row"], pl.Series(values, nan_to_null=True))
        for name, values in labels._asdict().items()
    ]
    return replace(table, rows=table.rows.with_columns(columns))


def _clues(rows: pl.DataFrame, text_scores: pl.Series | None) -> Iterator[Array]:
    yield _standardised(rows["reply_confidence"])
    if text_scores is not None:
        yield STRONG * _standardised(text_scores)
    yield from _indicators(rows["after_reply"])
    yield from _indicators(rows["call_success"])
    judges = rows["judge"].drop_nulls().value_counts().sort("count", "judge", descending=True)
    for judge in judges["judge"].head(JUDGES):
        verdicts = rows.select(pl.when(judge=judge).then("judged")).to_series()
        yield from (STRONG * indicator for indicator in _indicators(verdicts))


def _standardised(values: pl.Series) -> Array:
    column = pl.col(values.name)
    scaled = values.to_frame().select((column - column.mean()) / (column.std() + 1e-9))
    return scaled.to_series().fill_null(0.0).to_numpy()


def _indicators(values: pl.Series) -> Iterator[Array]:
    for level in values.drop_nulls().unique().sort():
        yield (values == level).fill_null(False).cast(pl.Float64).to_numpy()


def _text_scores(rows: pl.DataFrame, log: Log) -> pl.Series | None:
    """Scores the replies that passed for understood. Labelled groundings teach the same thing."""
    replies = rows.select(
        "call_id",
        text=pl.when(pl.col("automatic") > 0).then("reply_text"),
        is_correct=pl.when("sampled").then(pl.col("y") == 1),
    )
    groundings = log[GROUNDING].rows.select("call_id", "text", is_correct=pl.col("y") == 0)
    learned = text_score.learn(pl.concat([groundings.drop_nulls(), replies]))
    return learned[1].tail(len(rows)) if learned else None
