"""How other policies would have fared on the logged calls: off-policy evaluation."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from msgspec import Struct

from nightly import estimators, learning
from nightly.findings import Interval
from nightly.learning import logistic, predict
from nightly.learning.examples import SOURCES
from nightly.log import Log, Table
from nightly.policies import MIN_EFFECTIVE_ROWS, Trial
from nightly.tasks import RecoveryTask
from recovery.engine import Engine
from recovery.errors import InvalidInput
from recovery.events import RECOVERY
from recovery.setup import Setup
from recovery.terms import Array

FOLDS = 5
MIN_CALLS = 30


class Value(Interval):
    """A policy's rate of success by the doubly robust estimator, and by the self-normalised one."""

    self_normalised: Interval
    effective_rows: float


class Evaluation(Struct):
    decisions: int
    left_out: int
    """Labelled decisions with no propensity, or with no choice to make."""
    logged: Interval
    policies: dict[str, Value]
    refused: dict[str, str]


def evaluate(engine: Engine) -> Evaluation:
    """Estimates `learned`, `random`, `baseline` and each `always:STRATEGY`, or says why it cannot."""
    setup, table = engine.setup, Log.read(engine.store, engine.setup)[RECOVERY]
    labelled, trial = RecoveryTask(setup).labelled(table), Trial.of(setup, table)
    if trial.table.rows["call"].n_unique() < MIN_CALLS:
        raise InvalidInput(
            f"Of {len(labelled):,} labelled decisions, {len(trial.table):,} have a propensity, and an estimate needs "
            f"them from {MIN_CALLS} calls. Without propensities a log cannot show what another policy would achieve. "
            "Let the service steer for a while, or import a log with a `propensity` column."
        )
    y, calls, chances = trial["y"], trial["call"], _cross_fitted(setup, labelled, trial)
    fitted = np.nan_to_num(chances, nan=float(y.mean()))
    logged = estimators.weighted(y, np.ones(len(y))).interval(calls)
    evaluation = Evaluation(len(y), len(labelled) - len(y), logged, {}, {})
    plays = dict(trial.table.rows["action"].value_counts().iter_rows())
    too_rare = {
        f"always:{name}": f"no support: that strategy was played only {count} times"
        for name in setup.strategies
        if (count := plays.get(name, 0)) < MIN_EFFECTIVE_ROWS
    }
    for name, policy in _policies(trial, chances):
        if why := too_rare.get(name) or trial.lack_of_support(policy):
            evaluation.refused[name] = why
            continue
        weights = trial.weights(policy)
        plain = estimators.weighted(y, weights)
        robust = estimators.doubly_robust(y, weights, fitted[trial.played], (policy * fitted).sum(1)).interval(calls)
        evaluation.policies[name] = Value(
            robust.estimate, robust.lower, robust.upper, plain.interval(calls), plain.size
        )
    return evaluation


def _policies(trial: Trial, chances: Array) -> Iterator[tuple[str, Array]]:
    yield "learned", trial.best(chances)
    yield "random", trial.random()
    yield "baseline", trial.baseline()
    for strategy in trial.setup.strategies:
        yield f"always:{strategy}", trial.always(strategy)


def _cross_fitted(setup: Setup, labelled: Table, trial: Trial) -> Array:
    """Each strategy's chance on each row, from a model that saw no row of that call: (rows, strategies)."""
    chances = np.empty(trial.allowed.shape)
    order = pl.Series(np.random.default_rng(0).permutation(labelled.rows["call"].unique().sort().to_numpy()))
    for fold in range(FOLDS):
        inside = pl.col("call").is_in(order.gather_every(FOLDS, fold).implode())
        model = learning.fit(RecoveryTask(setup).examples(labelled.filter(~inside)), setup.config.policy.method)
        test = trial.table.filter(inside)
        offsets = test.rows["source"].replace_strict(
            {s: model.offsets.get(s, 0.0) for s in SOURCES}, return_dtype=pl.Float64
        )
        log_odds = predict.log_odds(model, test.features, len(test), setup.strategies) + offsets.to_numpy()[:, None]
        chances[trial.table.rows.select(inside).to_series().to_numpy()] = logistic.expit(log_odds)
    return chances
