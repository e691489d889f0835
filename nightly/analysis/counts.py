"""Counts the whole log's decisions. It is quick, and loads no learning library."""

import polars as pl

from nightly.analysis.findings import Counts, store_counts, stored_counts
from nightly.partitions import totals
from nightly.partitions.contents import IS_IMPORTED
from nightly.partitions.log import Log
from nightly.partitions.reader import Reader
from recovery.deployment import Deployment
from recovery.protocol.messages import RECOVERY

LATEST = 200  # live recoveries, among which the unknown labels are counted
FEWEST = 30  # of them, from which that share is given
SETTLING = 600  # seconds in which a call may still bring a decision's label


def update_counts(deployment: Deployment, log: Log | None = None) -> Counts:
    """Labels what is new in the log, counts, and stores that."""
    config = deployment.config
    now = deployment.clock()
    log = log or Log.of(Reader(deployment.store, config), config, most=LATEST)
    recoveries = log.totals.filter(point=RECOVERY)
    counts = Counts(
        time=now,
        position=log.position,
        labels=totals.counts(recoveries, "label"),
        unknown=totals.counts(recoveries.filter(label="unknown"), "why"),
        actions={p: totals.counts(log.totals.filter(point=p), "action") for p in config.menus},
        labelled_at=_labelled_at(recoveries),
        unknown_share=_unknown_share(log[RECOVERY].rows, now),
    )
    stored = stored_counts(deployment.store)
    if not stored or stored.position <= counts.position:  # A night may have been overtaken.
        store_counts(deployment.store, counts)
    return counts


def _labelled_at(recoveries: pl.DataFrame) -> float | None:
    live = recoveries.filter(pl.col("source") != "imported")
    newest = pl.col("latest").filter(pl.col("labelled") > 0).max()
    time: float | None = live.select(newest.fill_null(pl.min("earliest"))).item()
    return time


def _unknown_share(rows: pl.DataFrame, now: float) -> float | None:
    is_due = ~IS_IMPORTED & (pl.col("label") != "none") & (pl.col("time") < now - SETTLING)
    labels = rows.filter(is_due)["label"].tail(LATEST)
    return int((labels == "unknown").sum()) / len(labels) if len(labels) >= FEWEST else None
