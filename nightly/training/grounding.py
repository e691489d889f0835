"""Learns the chance of each grounding state and, if asked to, what each action is worth.

Utilities come from regressing each call's outcome on what was done in it:

    outcome = c + Σ U[action, state] · (expected count of that action in that state)

The estimates shrink towards the config's utilities, rescaled to the outcome's own unit.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import cast

import numpy as np
import polars as pl

from nightly.labelling.decision_table import Decisions
from nightly.learning import logistic, predict, text_score
from nightly.learning.examples import Examples
from nightly.partitions.log import Log
from nightly.training.supervised import SupervisedTrainer
from nightly.training.trainer import Judge, Trained
from recovery.config.compiled import Config
from recovery.models.format import GroundingModel, Model, Regressions
from recovery.models.terms import Array
from recovery.models.text_score import TEXT_SCORE
from recovery.points.grounding import Utilities, modelled

MIN_CALLS = 200  # with an outcome, from which utilities are learned
SHRINKAGE = 2.0  # calls' worth of belief in the config's utilities

_OUTCOME = pl.coalesce("call_reward", pl.col("call_success").cast(pl.Float64))


class GroundingTrainer(SupervisedTrainer):
    """Fits one regression for each state against the rest."""

    remedy = (
        "Report the answer to each confirmation to /v1/turns, "
        "with `denies_previous` when it is a no"
    )

    def __init__(self, config: Config, points: list[str]) -> None:
        super().__init__(config, points)
        assert config.grounding
        self._section = config.grounding
        self._declared = {name: action.utility for name, action in self._section.actions.items()}

    def settings(self) -> object:
        prior = self._declared if self._section.learn_utilities else None
        config = self.config
        keep_text = config.privacy.keep_text
        return config.policy.method, config.features, self._section.states, prior, keep_text

    def train(
        self, log: Log, labelled: Mapping[str, Decisions], judge: Judge | None, force: bool
    ) -> Trained:
        """Learns the text score first, which is then one feature of the regressions."""
        every = log[self.name]
        is_learned = pl.col("position").is_in(labelled[self.name].rows["position"].implode())
        is_correct = pl.when(is_learned).then(pl.col("y") == 0)
        learned = text_score.learn(every.rows.select("text", "call_id", is_correct=is_correct))
        if not learned:
            return super().train(log, labelled, judge, force)
        text_model, scores = learned
        features = every.features.drop(TEXT_SCORE, strict=False).hstack([scores.alias(TEXT_SCORE)])
        every = replace(every, features=features)
        log = replace(log, tables=log.tables | {self.name: every})
        trained = super().train(log, {self.name: every.filter(is_learned)}, judge, force)
        cast(GroundingModel, trained.models[self.name]).words = text_model
        return trained

    def basis(self, log: Log, labelled: Mapping[str, Decisions]) -> list[pl.DataFrame]:
        basis = super().basis(log, labelled)
        if self._section.learn_utilities:
            basis.append(self._decisions(log).rows.select("position", _OUTCOME))
        return basis

    def examples(self, decisions: Decisions) -> Examples:
        names = modelled(self._section.states)
        examples = self._one_example_each(decisions, names, pl.lit(0), retired=pl.lit(False))
        if len(names) > 1:
            examples = examples.take(np.arange(len(decisions)).repeat(len(names)))
        state = np.tile(np.arange(len(names)), len(decisions))
        return examples.relabelled(state, examples.y == state)

    def _model(self, regressions: Regressions, labelled: Decisions, every: Decisions) -> Model:
        ended = every.filter(_OUTCOME.is_not_null() & pl.col("action").is_in([*self._declared]))
        if self._section.learn_utilities and ended.rows["call"].n_unique() >= MIN_CALLS:
            return GroundingModel(regressions, self._utilities(regressions, ended))
        return GroundingModel(regressions, None)

    def _utilities(self, regressions: Regressions, ended: Decisions) -> Utilities:
        states = self._section.states
        calls = ended.rows["call"].to_numpy()
        _, first_rows, call = np.unique(calls, return_index=True, return_inverse=True)
        outcomes = ended.rows.select(_OUTCOME).to_series().to_numpy()[first_rows]
        counts = self._expected_counts(regressions, ended, call)
        declared = np.array([row[state] for row in self._declared.values() for state in states])
        learned = _shrunk_regression(counts - counts.mean(0), outcomes - outcomes.mean(), declared)
        rows = learned.reshape(-1, len(states)).tolist()
        return {
            action: dict(zip(states, row, strict=True))
            for action, row in zip(self._declared, rows, strict=True)
        }

    def _expected_counts(self, regressions: Regressions, ended: Decisions, call: Array) -> Array:
        """Gives how often each action met each state: (calls, actions × states)."""
        names = modelled(self._section.states)
        chances = logistic.expit(predict.log_odds(regressions, ended.features, len(ended), names))
        if len(names) == 1:
            chances = np.hstack([chances, 1 - chances])
        chances /= chances.sum(1, keepdims=True)
        actions = [*self._declared]
        action = ended.rows["action"].replace_strict(actions, range(len(actions))).to_numpy()
        counts = np.zeros((call.max() + 1, len(actions), chances.shape[1]))
        np.add.at(counts, (call, action), chances)
        return counts.reshape(len(counts), -1)


def _shrunk_regression(x: Array, y: Array, declared: Array) -> Array:
    """It is a ridge regression towards the multiple of `declared` that fits best."""
    predicted = x @ declared
    prior = declared * max(0.0, predicted @ y / (predicted @ predicted + 1e-9))
    curvature = x.T @ x + SHRINKAGE * np.eye(len(prior))
    return np.asarray(prior + np.linalg.solve(curvature, x.T @ (y - x @ prior)))


TRAINER = GroundingTrainer
