"""Which outcome model gives the best doubly robust estimates: the learner's, or scikit-learn's.

All meet the same simulated logs. The truth is each policy's chance on the logged situations.
"""

import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.accuracy import BOOSTING
from benchmarks.common import table, with_interval
from benchmarks.race.course import LETS_GO_CONFIG
from nightly import retrain
from nightly.analysis.evaluation import FOLDS, cross_fitted
from nightly.analysis.policies import Trial
from nightly.partitions.log import Log
from recovery.protocol.messages import RECOVERY
from recovery.simulation.line import Line
from recovery.simulation.worlds import World

SEEDS = 12
NAMES = LETS_GO_CONFIG.modelled_strategies
RIVALS = {
    "gradient boosting": HistGradientBoostingClassifier(**BOOSTING),
    "logistic regression": make_pipeline(StandardScaler(), LogisticRegression(C=0.1)),
}


def simulated_trial(seed):
    """Gives the randomised decisions of a log, and each one's true chances."""
    world = World(LETS_GO_CONFIG, "few-strong", seed, extra_features=6)
    with tempfile.TemporaryDirectory() as folder:
        line = Line(LETS_GO_CONFIG, world, Path(folder, "log.db"), seed)
        nights = line.nights(retrain, baseline=2, learning=3, size=600)
        chances = {turn.decision.decision_id: turn.chances for night in nights for turn in night}
        trial = Trial.of(LETS_GO_CONFIG, Log.read(line.engine.store, LETS_GO_CONFIG)[RECOVERY])
    return trial, np.array([[chances[id_][name] for name in NAMES] for id_ in trial["id"]])


def cross_fitted_by(rival, trial):
    features = trial.table.features.to_dummies(pl.selectors.string()).cast(pl.Float64)
    x = features.fill_null(strategy="mean").to_numpy()
    arms = np.eye(len(NAMES))
    played = np.hstack([x, arms[trial.played[1]]])
    chances = np.empty(trial.allowed.shape)
    for train, test in GroupKFold(FOLDS).split(x, groups=trial["call"]):
        rival.fit(played[train], trial["y"][train])
        for at, arm in enumerate(arms):
            supposed = np.hstack([x[test], np.tile(arm, (len(test), 1))])
            chances[test, at] = rival.predict_proba(supposed)[:, 1]
    return chances


def main():
    errors, widths = defaultdict(list), defaultdict(list)
    for seed in range(SEEDS):
        trial, truth = simulated_trial(seed)
        models = {"`shared`": cross_fitted(LETS_GO_CONFIG, trial.table, trial)}
        models |= {name: cross_fitted_by(rival, trial) for name, rival in RIVALS.items()}
        policies = [trial.random(), trial.baseline(), trial.always("HLP"), trial.always("RP")]
        true_values = [(policy * truth).sum(1).mean() for policy in policies]
        for name, chances in models.items():
            found = [
                trial.outcomes.doubly_robust(
                    trial.weights(policy),
                    chances[trial.played],
                    (policy * chances).sum(1),
                ).interval()
                for policy in policies
            ]
            estimates = np.array([each.estimate for each in found])
            errors[name].append(100 * abs(estimates - true_values).mean())
            widths[name].append(100 * np.mean([each.upper - each.lower for each in found]))
    own = np.array(errors["`shared`"])
    table(
        ["outcome model", "error, points", "more than `shared`", "interval's width, points"],
        [
            (
                name,
                with_interval(errors[name]),
                with_interval(errors[name] - own),
                with_interval(widths[name]),
            )
            for name in errors
        ],
    )


if __name__ == "__main__":
    main()
