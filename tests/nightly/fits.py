"""Examples with a known truth, and what a model says of them."""

import numpy as np
import polars as pl
from scipy.special import expit

from nightly.learning.effects import explain
from nightly.learning.examples import Examples


def world(count, log_odds, seed=0, arms=2, width=5):
    rng = np.random.default_rng(seed)
    x, arm = rng.normal(size=(count, width)), rng.integers(arms, size=count)
    y = rng.random(count) < expit(log_odds(x, arm))
    return Examples.plain(
        pl.DataFrame(x, [f"x{at}" for at in range(width)]), [*"ABCDEF"[:arms]], arm, y
    )


def terms_of(model, name=None):
    return {
        term.term: term
        for term in explain(model, model.by_name[name].effects if name else model.shared)
    }
