"""Grounding utilities, learned by regressing each call's outcome on what was done in it.

    outcome = c + Σ U[action, state] · (expected count of that action in that state)

The estimates shrink towards the config's utilities, rescaled to the outcome's own unit.
"""

import numpy as np
import polars as pl

from nightly.learning import logistic, predict
from nightly.log import Table
from recovery.config import Grounding
from recovery.model import Regressions
from recovery.points.grounding import Utilities, modelled

MIN_CALLS = 200
SHRINKAGE = 2.0  # calls' worth of belief in the config's utilities


def learn(grounding: Grounding, table: Table, states: Regressions) -> Utilities | None:
    actions = [*grounding.actions]
    outcome = pl.coalesce("call_reward", pl.col("call_success").cast(pl.Float64))
    table = table.filter(outcome.is_not_null() & pl.col("action").is_in(actions))
    if table.rows["call"].n_unique() < MIN_CALLS:
        return None
    p = logistic.expit(predict.log_odds(states, table.features, len(table), modelled(grounding.states)))
    p = np.hstack([p, 1 - p]) if p.shape[1] == 1 else p / p.sum(1, keepdims=True)
    _, first, call = np.unique(table.rows["call"].to_numpy(), return_index=True, return_inverse=True)
    counts = np.zeros((len(first), len(actions), p.shape[1]))
    np.add.at(counts, (call, table.rows["action"].replace_strict(actions, range(len(actions))).to_numpy()), p)
    x, y = counts.reshape(len(first), -1), table.rows.select(outcome).to_series().to_numpy()[first]
    x, y = x - x.mean(0), y - y.mean()
    declared = np.array([action.utility[state] for action in grounding.actions.values() for state in grounding.states])
    guess = x @ declared
    prior = declared * max(0.0, guess @ y / (guess @ guess + 1e-9))
    learned = prior + np.linalg.solve(x.T @ x + SHRINKAGE * np.eye(len(prior)), x.T @ (y - x @ prior))
    rows = learned.reshape(len(actions), -1).tolist()
    return {action: dict(zip(grounding.states, row, strict=True)) for action, row in zip(actions, rows, strict=True)}
