"""The learner as scikit-learn and statsmodels users meet it."""

import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from scipy.special import expit
from sklearn.impute import SimpleImputer
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from nightly import StepwiseLogisticRegression, labelled_log, retrain, summary
from nightly.files.labelled import OWN_COLUMNS
from recovery.errors import InvalidInput
from tests.support import AB, b_is_better, play

METHODS = ["shared", "published"]


def calls(count=1500):
    rng = np.random.default_rng(0)
    words, state = rng.normal(size=count), rng.choice(["ask", "confirm"], count)
    strategy = rng.choice(["A", "B"], count)
    y = rng.random(count) < expit(2 * words * (strategy == "B") + 1.5 * (state == "ask") - 1)
    gappy = [None if at % 7 == 0 else value for at, value in enumerate(words.tolist())]
    return {"words": gappy, "state": state.tolist(), "strategy": strategy.tolist()}, y


@pytest.mark.parametrize("method", METHODS)
def test_it_passes_scikit_learns_checks(method):
    results = check_estimator(StepwiseLogisticRegression(method), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40


@pytest.mark.parametrize("method", METHODS)
def test_it_cross_validates_alike_on_pandas_and_polars(method):
    columns, y = calls()
    pipeline = make_pipeline(StepwiseLogisticRegression(method, strategy="strategy"))
    scores = [
        cross_val_score(pipeline, frame(columns), y, cv=3, scoring="roc_auc")
        for frame in (pd.DataFrame, pl.DataFrame)
    ]
    assert scores[0] == pytest.approx(scores[1]) and scores[0].min() > 0.72
    after_a_step = make_pipeline(SimpleImputer(), StepwiseLogisticRegression(method))
    assert (
        after_a_step.fit(pd.DataFrame(columns)[["words"]], y).score(
            pd.DataFrame(columns)[["words"]], y
        )
        > 0.58
    )


@pytest.mark.parametrize("method", METHODS)
def test_it_is_the_nightly_jobs_learner(open_engine, method):
    engine = open_engine(AB + f'[policy]\nmethod = "{method}"')
    play(engine, 500, lambda strategy, features: 0.1 + 0.08 * features["words"] * (strategy == "B"))
    retrain(engine)
    log = labelled_log(engine)
    frame = log.drop(set(OWN_COLUMNS) - {"strategy"}, strict=False)
    fitted = StepwiseLogisticRegression(method, "strategy", oldest_first=True)
    fitted.fit(frame, log["success"])
    served = [engine.score(row)[row["strategy"]].estimate for row in frame.head(20).to_dicts()]
    assert fitted.predict_proba(frame.head(20))[:, 1] == pytest.approx(served, abs=1e-6)


def test_the_summary_of_a_published_model_is_what_statsmodels_would_print(open_engine):
    engine = open_engine(AB + '[policy]\nmethod = "published"')
    play(engine, 600, lambda strategy, features: 0.1 + 0.08 * features["words"])
    retrain(engine)
    rows = labelled_log(engine).filter(strategy="B")
    expected = sm.Logit(rows["success"].to_numpy(), sm.add_constant(rows["words"].to_numpy())).fit(
        disp=0
    )
    table = summary(engine, "B").tables[1].data
    assert [row[0] for row in table[1:]] == ["intercept", "words"]
    assert [row[1:] for row in table] == [row[1:] for row in expected.summary().tables[1].data]
    with pytest.raises(InvalidInput, match="Did you mean"):
        summary(engine, "b")


def test_the_summary_scores_the_live_estimates(engine):
    play(engine, 200, b_is_better)
    retrain(engine)
    play(engine, 200, b_is_better, seed=1)
    live = labelled_log(engine).filter(pl.col("estimate").is_not_null(), strategy="B")
    brier = ((live["success"] - live["estimate"]) ** 2).mean()
    assert re.search(rf"Brier score: +{brier:.3f}", str(summary(engine, "B")))


@pytest.mark.parametrize("method", METHODS)
def test_a_category_of_numbers_is_no_slope_whatever_its_name(method):
    rng = np.random.default_rng(0)
    menu = rng.integers(1, 4, 900)
    frame = pd.DataFrame({"menu_id": pd.Categorical(menu)})
    fitted = StepwiseLogisticRegression(method).fit(
        frame, rng.random(900) < 0.2 + 0.6 * (menu == 2)
    )
    chances = fitted.predict_proba(pl.DataFrame({"menu_id": ["1", "2", "3"]}))[:, 1]
    assert chances == pytest.approx([0.2, 0.8, 0.2], abs=0.07)


def test_the_order_of_rows_counts_only_when_asked():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 1))
    y = rng.random(3000) < np.repeat([0.2, 0.8], [2500, 500])
    plain = StepwiseLogisticRegression().fit(x, y)
    timed = StepwiseLogisticRegression(oldest_first=True).fit(x, y)
    assert plain.predict_proba(x)[:, 1].mean() == pytest.approx(y.mean(), abs=0.02)
    assert timed.predict_proba(x)[:, 1].mean() == pytest.approx(0.8, abs=0.07)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_infinity_in_a_frame_is_refused(frame):
    with pytest.raises(ValueError, match="'words' holds infinity"):
        StepwiseLogisticRegression().fit(frame({"words": [1.0, np.inf]}), [0, 1])
