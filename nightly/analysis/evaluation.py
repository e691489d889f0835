"""How other policies would have fared on the logged calls: off-policy evaluation."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
import polars as pl
from msgspec import Struct
from sklearn.model_selection import KFold

from nightly.analysis.findings import Interval, Lift, Verdict
from nightly.analysis.intervals import Estimate
from nightly.analysis.lift import CausalEvidence
from nightly.analysis.policies import MIN_EFFECTIVE_ROWS, UNSUPPORTED, Trial
from nightly.analysis.verdict import assess
from nightly.evidence import propensities
from nightly.evidence.log import read_log
from nightly.labelling.decision_table import Decisions
from nightly.learning import logistic, methods, predict
from nightly.training.recovery import RecoveryTrainer
from recovery.config.compiled import Config
from recovery.deployment import Deployment
from recovery.errors import InvalidInput
from recovery.models.terms import Array
from recovery.protocol.messages import RECOVERY

FOLDS = 5
MIN_CALLS = 30
AMPLE_ROWS = 400  # effective ones, which fix a rate to about five points

Basis = Literal["propensities", "model"]


class PolicyValue(Interval):
    """A policy's rate of success, and that by the self-normalised estimator."""

    self_normalised: Interval
    effective_rows: float
    rests_on: Basis
    """The estimate is doubly robust or, where too few draws went its way, by the lift's model."""


class Evaluation(Struct, kw_only=True):
    """The overview's lift, and each policy's estimated rate of success or why it has none."""

    lift: dict[str, Lift]
    verdict: Verdict
    decisions: int
    left_out: int
    """Labelled decisions with no sound propensity, or with no choice to make."""
    logged: Interval
    policies: dict[str, PolicyValue] = {}
    refused: dict[str, str] = {}
    warnings: list[str]


def evaluate(deployment: Deployment) -> Evaluation:
    """Estimates `learned`, `random`, `baseline` and each `always:`, or says why it cannot."""
    config = deployment.config
    log = read_log(deployment.store, config, may_be_read_only=True)
    table = log[RECOVERY]
    labelled = RecoveryTrainer(config).usable(table)
    trial = Trial.of(config, table)
    if trial.table.rows["call"].n_unique() < MIN_CALLS:
        raise InvalidInput(" ".join(propensities.advice(table)) or _too_few(labelled, trial))
    evidence = CausalEvidence.of(config, table)
    assessment = assess(config, table.rows, evidence)
    evaluation = Evaluation(
        lift=assessment.lifts,
        verdict=assessment.verdict,
        decisions=len(trial.table),
        left_out=len(labelled) - len(trial.table),
        logged=trial.outcomes.mean().interval(),
        warnings=propensities.advice(table),
    )
    if older := log.left_out(RECOVERY):
        evaluation.warnings.append(
            f"This rests on the newest decisions, and not on {older:,} older."
        )
    chances = cross_fitted(config, labelled, trial)
    fitted = np.nan_to_num(chances, nan=float(trial["y"].mean()))
    plays = dict(trial.table.rows["action"].value_counts().iter_rows())
    too_rare = {
        f"always:{name}": f"no support: that strategy was played only {count} times"
        for name in config.modelled_strategies
        if (count := plays.get(name, 0)) < MIN_EFFECTIVE_ROWS
    }
    for name, policy in _policies(trial, chances):
        if name in too_rare:
            evaluation.refused[name] = too_rare[name]
        elif evidence and _is_seldom_drawn(trial, policy):
            evaluation.policies[name] = _by_model(trial, policy, evidence)
        elif why := trial.lack_of_support(policy):
            evaluation.refused[name] = why
        else:
            evaluation.policies[name] = _doubly_robust(trial, policy, fitted)
    return evaluation


def _too_few(labelled: Decisions, trial: Trial) -> str:
    return (
        f"Of {len(labelled):,} labelled decisions, {len(trial.table):,} have a propensity, "
        f"and an estimate needs them from {MIN_CALLS} calls. "
        "Without propensities a log cannot show what another policy would achieve. "
        "Let the service steer for a while, or import a log with a `propensity` column."
    )


def _doubly_robust(trial: Trial, policy: Array, fitted: Array) -> PolicyValue:
    weights = trial.weights(policy)
    plain = trial.outcomes.mean(weights)
    robust = trial.outcomes.doubly_robust(weights, fitted[trial.played], (policy * fitted).sum(1))
    return _value(robust, plain, "propensities")


def _is_seldom_drawn(trial: Trial, policy: Array) -> bool:
    """Says whether the service itself gave the policy's choices a chance, but too small a one."""
    weights = trial.weights(policy)
    is_live = "imported" not in trial.table.rows["reason"]
    if not (is_live and weights.any() and trial.ruled_out(policy) <= UNSUPPORTED):
        return False
    return trial.outcomes.mean(weights).size < AMPLE_ROWS or bool(trial.lack_of_support(policy))


def _by_model(trial: Trial, policy: Array, evidence: CausalEvidence) -> PolicyValue:
    logged = trial.outcomes.mean()
    gain = evidence.gain(trial, policy)
    estimate = Estimate(
        logged.value - gain.value, np.append(logged.errors, gain.error), logged.size
    )
    plain = trial.outcomes.mean(trial.weights(policy))
    return _value(estimate, plain, "model")


def _value(estimate: Estimate, plain: Estimate, rests_on: Basis) -> PolicyValue:
    rate = estimate.interval()
    return PolicyValue(
        rate.estimate, rate.lower, rate.upper, plain.interval(), plain.size, rests_on
    )


def _policies(trial: Trial, chances: Array) -> Iterator[tuple[str, Array]]:
    yield "learned", trial.best(chances)
    yield "random", trial.random()
    yield "baseline", trial.baseline()
    for strategy in trial.config.modelled_strategies:
        yield f"always:{strategy}", trial.always(strategy)


def cross_fitted(config: Config, labelled: Decisions, trial: Trial) -> Array:
    """Gives the chances (rows, strategies), each from a model that saw nothing of that call."""
    chances = np.empty(trial.allowed.shape)
    calls = labelled.rows["call"].unique().sort()
    for _, held_out in KFold(FOLDS, shuffle=True, random_state=0).split(calls):
        inside = pl.col("call").is_in(calls.gather(held_out).implode())
        model = methods.fit(
            RecoveryTrainer(config).examples(labelled.filter(~inside)), config.policy.method
        )
        test = trial.table.filter(inside)
        offsets = (test.rows["reason"] == "imported") * model.offsets.get("imported", 0.0)
        log_odds = (
            predict.log_odds(model, test.features, len(test), config.modelled_strategies)
            + offsets.to_numpy()[:, None]
        )
        chances[trial.table.rows.select(inside).to_series().to_numpy()] = logistic.expit(log_odds)
    return chances
