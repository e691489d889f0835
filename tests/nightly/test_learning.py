import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from scipy.special import expit

from nightly.learning import candidates, logistic, predict, published
from nightly.learning.examples import Examples
from nightly.learning.logistic import Rows
from nightly.learning.methods import fit
from recovery.models.scorer import Scorer
from tests.nightly.fits import terms_of, world
from tests.support import data

METHODS = ["published", "shared"]


def rows_of(x, y):
    return Rows(
        sm.add_constant(np.asarray(x, float)),
        np.asarray(y, float),
        np.ones(len(y)),
        np.zeros(len(y)),
    )


def test_maximum_likelihood_matches_r_on_birthwt():
    d = pl.read_csv(data("birthwt.csv"))
    x = d.select(
        "lwt",
        "smoke",
        "ht",
        "ui",
        black=pl.col("race") == 2,
        other=pl.col("race") == 3,
        ptd=pl.col("ptl") > 0,
    )
    assert -2 * published.estimate(rows_of(x.to_numpy(), d["low"])).log_likelihood == pytest.approx(
        197.8516, abs=1e-4
    )


def test_separation_gives_the_published_bias_reduced_fit():
    d = pl.read_csv(data("endometrial.csv"))
    found = published.estimate(rows_of(d.select("NV", "PI", "EH").to_numpy(), d["HG"]))
    assert found.coefficients == pytest.approx([3.77456, 2.92927, -0.03475, -2.60416], abs=1e-5)


def exhaustive_stepwise(x, y):
    columns = [0]
    while True:
        moves = [
            [*columns, c] if c not in columns else [k for k in columns if k != c]
            for c in range(1, x.shape[1])
        ]
        best = min([columns, *moves], key=lambda kept: sm.Logit(y, x[:, kept]).fit(disp=0).bic)
        if best == columns:
            return columns
        columns = best


@pytest.mark.parametrize("seed", range(8))
def test_the_search_agrees_with_refitting_every_candidate(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(300, 8)) + rng.normal(size=(300, 1))
    # It tends to enter first, and to leave later.
    x[:, 7] = x[:, 0] + x[:, 1] + rng.normal(0, 0.8, 300)
    rows = rows_of(x, rng.random(300) < expit(x[:, 0] + x[:, 1] - 0.4 * x[:, 2]))
    assert published.stepwise(rows) == exhaustive_stepwise(rows.x, rows.y)


def test_published_scores_and_odds_ratios_agree_with_statsmodels():
    examples = world(800, lambda x, _: x[:, 0] - 0.7 * x[:, 3], arms=1)
    examples.features.replace_column(0, examples.features["x0"] * 1000 + 5000)
    model = fit(examples, "published")
    reference = sm.GLM(
        examples.y,
        sm.add_constant(examples.features.select("x0", "x3").to_numpy()),
        sm.families.Binomial(),
    ).fit()
    expected = reference.get_prediction([[1, 5500, -1]]).summary_frame().iloc[0]
    score = Scorer(model).score({"x0": 5500, "x3": -1})["A"]
    assert (score.estimate, score.lower, score.upper) == pytest.approx(
        expected.iloc[[0, 2, 3]].tolist(), abs=1e-5
    )
    assert score.bound == pytest.approx(score.upper)
    term = terms_of(model, "A")["x0"]
    assert (term.coefficient, term.standard_error, term.per) == pytest.approx(
        (reference.params[1], reference.bse[1], 1000), 1e-5
    )


RAMP = np.linspace(-1, 1, 60)
AWKWARD = {
    "one row": ({"x": [1.0]}, [1]),
    "two rows": ({"x": [1.0, 2.0]}, [0, 1]),
    "only successes": ({"x": RAMP}, [1] * 60),
    "only failures": ({"x": RAMP}, [0] * 60),
    "separation": ({"x": RAMP}, RAMP > 0),
    "quasi-separation": ({"x": RAMP > 0.5}, (RAMP > 0.5) | (np.arange(60) % 3 == 0)),
    "constant and copies": (
        {"k": [3.0] * 60, "x": RAMP, "y": RAMP, "z": -2 * RAMP},
        RAMP + np.sin(40 * RAMP) > 0,
    ),
    "huge and tiny": (
        {"x": RAMP * 1e90, "y": RAMP * 1e-200, "z": 1e15 + np.arange(60.0) % 2},
        RAMP + np.sin(40 * RAMP) > 0,
    ),
    "one outlier": ({"x": [*RAMP[1:], 1e12]}, np.sin(40 * RAMP) > 0),
    "no features": ({}, np.arange(60) % 2),
}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("case", AWKWARD)
def test_awkward_data_gives_finite_models_with_open_bounds(method, case):
    columns, y = AWKWARD[case]
    model = fit(
        Examples.plain(pl.DataFrame(columns), ["A", "unplayed"], np.zeros(len(y), int), y), method
    )
    assert [*model.by_name] == ["A"]
    assert np.isfinite(model.by_name["A"].coefficients + model.by_name["A"].covariance).all()
    for features in ({}, {"x": 0.1}, {"x": "text"}):
        score = Scorer(model).score(features)["A"]
        assert 0 < score.lower < score.estimate < score.upper < 1


@pytest.mark.parametrize("method", METHODS)
def test_missing_is_not_zero_and_ids_and_text_are_no_terms(method):
    rng, count = np.random.default_rng(0), 1500
    level, absent = rng.normal(10, 1, count), rng.random(count) < 0.3
    y = rng.random(count) < np.where(absent, 0.85, expit(level - 10))
    features = pl.DataFrame(
        {
            "level": pl.Series(np.where(absent, np.nan, level), nan_to_null=True),
            "steady": level,
            "token": [f"u{rng.integers(1e9)}" for _ in y],
            "said": [
                "yes" if ok and rng.random() < 0.4 else f"i want to go to {rng.integers(900)}"
                for ok in y
            ],
            "caller": 4_120_000_000 + y * 5_000_000 + rng.integers(0, 999_999, count),
            "user_id": y + rng.integers(0, 2, count),
        }
    )
    examples = Examples.plain(features, ["A"], np.zeros(count, int), y)
    assert {factor.input.feature for factor in candidates.factors(examples)} == {"level", "steady"}
    scorer = Scorer(fit(examples, method))
    assert scorer.score({"steady": 10})["A"].estimate == pytest.approx(0.85, abs=0.05)
    at_mean = scorer.score({"level": 10, "steady": level.mean()})["A"].estimate
    assert scorer.score({"level": 10})["A"].estimate == pytest.approx(at_mean)


@pytest.mark.parametrize("method", METHODS)
def test_training_and_scoring_read_features_alike(method):
    rng, count = np.random.default_rng(1), 900
    situations = [
        {
            "state": str(rng.choice(["a", "b", "c"])),
            "loud": bool(rng.random() < 0.5),
            "score": f"{rng.normal():.2f}",
        }
        | ({"late": float(rng.normal())} if at > 500 else {})
        for at in range(count)
    ]
    y = [
        rng.random()
        < expit(2 * (s["state"] == "b") - s["loud"] + float(s["score"]) + 2 * s.get("late", 0))
        for s in situations
    ]
    examples = Examples.plain(
        pl.DataFrame(situations, infer_schema_length=None), ["A"], np.zeros(count, int), y
    )
    model = fit(examples, method)
    assert {factor.input.feature for term in model.terms for factor in term} == {
        "state",
        "loud",
        "score",
        "late",
    }
    scorer = Scorer(model)
    assert [scorer.score(s)["A"].estimate for s in situations] == pytest.approx(
        predict.chances(model, examples)
    )
    assert 0 < scorer.score({"state": "never seen"})["A"].estimate < 1


def test_the_likelihoods_derivatives_match_finite_differences():
    rng = np.random.default_rng(0)
    rows = Rows(rng.normal(size=(50, 3)), rng.random(50), rng.random(50), rng.normal(size=50))
    at, steps = rng.normal(size=3), 1e-5 * np.eye(3)
    gradient, curvature = logistic.quadratic(rows, at)
    assert gradient == pytest.approx(
        [
            (logistic.log_likelihood(rows, at + h) - logistic.log_likelihood(rows, at - h)) / 2e-5
            for h in steps
        ]
    )
    assert curvature == pytest.approx(
        np.array(
            [
                (logistic.quadratic(rows, at - h)[0] - logistic.quadratic(rows, at + h)[0]) / 2e-5
                for h in steps
            ]
        )
    )
