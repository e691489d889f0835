"""Where a model's numbers and flags lie, and which of them move together."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from scipy.cluster.hierarchy import fcluster, linkage

from nightly.columns import numbers
from recovery.models.format import Profile, Regressions
from recovery.models.terms import Array

ROWS = 5000  # at most, spread over the log
POINTS = 10  # of a path; the first and the last are at about the 5th and the 95th percentile
TOGETHER = 0.6  # mean rank correlation, from which features form a group
DIGITS = 3  # significant ones, of the difference between a feature's values


def profile(model: Regressions, features: pl.DataFrame) -> Profile:
    """Gives each feature a path of its own, and one to each group of correlated features."""
    inputs = (factor.input for term in model.terms for factor in term)
    names = sorted({source.feature for source in inputs if source.kind in ("number", "flag")})
    sample = features.select(pl.selectors.by_name(names)).gather_every(len(features) // ROWS + 1)
    columns = [pl.Series(column.name, numbers(column), nan_to_null=True) for column in sample]
    table = pl.DataFrame([column for column in columns if column.count()])
    typical = {
        column.name: _rounded(column, [_middle(column.drop_nulls().to_numpy())])[0]
        for column in table
    }
    table = pl.DataFrame([c.fill_null(typical[c.name]) for c in table if c.min() != c.max()])
    alone = [_path_alone(column) for column in table]
    return Profile(typical, [*(_path(group, order) for group, order in _groups(table)), *alone])


def _groups(table: pl.DataFrame) -> Iterator[tuple[pl.DataFrame, Array]]:
    """Gives each group's columns, with each row's place between its low and its high end."""
    if table.width < 2:
        return
    ranks = table.select(pl.all().rank()).to_numpy()
    ranks = (ranks - ranks.mean(0)) / (ranks.std(0) + 1e-12)
    correlation = ranks.T @ ranks / len(ranks)
    distances = (1 - abs(correlation))[np.triu_indices(table.width, 1)].clip(0)
    labels = fcluster(linkage(distances, "average"), 1 - TOGETHER, "distance")
    for label in np.unique(labels):
        members = np.flatnonzero(labels == label)
        if len(members) > 1:
            directions = np.sign(correlation[members[0], members])
            yield table[:, members.tolist()], ranks[:, members] @ directions


def _path_alone(column: pl.Series) -> dict[str, list[float]]:
    """A feature that is nearly constant runs from its least value to its greatest."""
    path = _path(column.to_frame(), column.to_numpy())
    if len(path[column.name]) > 1:
        return path
    return {column.name: _rounded(column, column.sort().gather([0, -1]).to_list())}


def _path(columns: pl.DataFrame, order: Array) -> dict[str, list[float]]:
    """Cuts the rows into equal parts by their order, and takes the medians of each."""
    parts = np.array_split(np.argsort(order, kind="stable"), min(POINTS, len(order)))
    medians = {
        c.name: _rounded(c, [_middle(c.to_numpy()[part]) for part in parts]) for c in columns
    }
    return pl.DataFrame(medians).unique(maintain_order=True).to_dict(as_series=False)


def _middle(values: Array) -> float:
    """It is a value that occurs, so that a count stays whole and a flag stays a flag."""
    return float(np.sort(values)[(len(values) - 1) // 2])


def _rounded(column: pl.Series, values: list[float]) -> list[float]:
    spread = float(np.nanstd(column.to_numpy())) or 1.0
    places = max(0, DIGITS - 1 - int(np.floor(np.log10(spread))))
    return [round(value, places) for value in values]
