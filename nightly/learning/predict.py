"""A fitted model's estimates for many rows at once."""

import numpy as np
import polars as pl

from nightly.learning.design import CHUNK, design
from nightly.learning.examples import SOURCES, Examples
from nightly.learning.logistic import expit
from recovery.models.format import Regressions
from recovery.models.terms import Array


def log_odds(model: Regressions, features: pl.DataFrame, count: int, names: list[str]) -> Array:
    """Gives the log-odds (count, names), with NaN for a name that has no regression."""
    coefficients = np.zeros((len(model.terms), len(names)))
    for column, name in zip(coefficients.T, names, strict=True):
        fit = model.by_name.get(name)
        column[fit.columns if fit else 0] = fit.coefficients if fit else np.nan
    parts = np.array_split(np.arange(count), count // CHUNK + 1)
    return np.vstack([design(features, rows, model.terms) @ coefficients for rows in parts])


def chances(model: Regressions, examples: Examples) -> Array:
    """Gives each example's chance at the level of its source, or one half with no regression."""
    every = log_odds(model, examples.features, len(examples), [*examples.names])
    offsets = np.array([model.offsets.get(source, 0.0) for source in SOURCES])
    return expit(
        np.nan_to_num(every[np.arange(len(examples)), examples.arm]) + offsets[examples.source]
    )


def log_loss(y: Array, p: Array) -> Array:
    """Gives each row's log loss. A label may lie between 0 and 1."""
    return np.asarray(-y * np.log(p) - (1 - y) * np.log1p(-p))
