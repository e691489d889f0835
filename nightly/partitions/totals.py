"""Sums over a partition's decisions, from which the whole log's counts and daily rates follow.

With s and n a call's sum and count of labels on one day, the variance of that day's rate p is
Σ(s - p·n)² / (Σn)². A call lies in one partition, so Σs², Σs·n and Σn² add up over partitions.
"""

from datetime import tzinfo

import polars as pl

GROUPS = ("point", "date", "action", "label", "why", "source", "stretch")


def local_date(zone: tzinfo) -> pl.Expr:
    """Gives the date of each row's `time`, as ISO text."""
    moment = (pl.col("time") * 1000).cast(pl.Int64).cast(pl.Datetime("ms", "UTC"))
    return moment.dt.convert_time_zone(str(zone)).dt.date().cast(pl.String)


def summed(rows: pl.DataFrame) -> pl.DataFrame:
    """Takes decisions with their `point` and `date`."""
    y = pl.col("y")
    of_call = ("point", "date", "call")
    return (
        rows.with_columns(s=y.sum().over(of_call), n=y.count().over(of_call).cast(pl.Float64))
        .group_by(GROUPS, maintain_order=True)
        .agg(
            decisions=pl.len().cast(pl.Int64),
            labelled=y.count().cast(pl.Int64),
            total=y.sum(),
            ss=(y * pl.col("s")).sum(),
            sn=(y * pl.col("n")).sum(),
            nn=(y.is_not_null() * pl.col("n")).sum(),
            first_position=pl.min("position"),
            earliest=pl.min("time"),
            latest=pl.max("time"),
        )
    )


def counts(totals: pl.DataFrame, column: str) -> dict[str, int]:
    """Counts the decisions by one of the groups, with the commonest first."""
    found = totals.drop_nulls(column).group_by(column).agg(pl.sum("decisions"))
    return dict(found.sort("decisions", column, descending=True).iter_rows())
