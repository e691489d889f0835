import re
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from scipy.special import expit
from scipy.stats import norm

from nightly.learning import logistic
from nightly.learning.logistic import Probe, Rows
from nightly.learning.methods import fit
from nightly.learning.settings import SETTINGS
from nightly.learning.shared import stages
from nightly.learning.shared.expansion import Expansion
from nightly.learning.shared.families import HYPERPRIORS, SCALES, Family
from nightly.learning.shared.joint import Evidence, Likelihood, Outside, Posterior
from nightly.learning.shared.priors import Priors
from recovery.models.scorer import Scorer
from tests.nightly.fits import terms_of, world


def random_rows(rng, count=logistic.CHUNK + 50, width=6):
    return Rows(
        rng.normal(size=(count, width)),
        rng.random(count),
        rng.random(count),
        rng.normal(size=count),
    )


def test_the_block_arrow_posterior_equals_the_dense_one():
    rng, arms, size = np.random.default_rng(0), 3, 4
    x, z, pull = (
        rng.normal(size=(arms, 30, size)),
        rng.normal(size=(arms, 30, 1)),
        rng.normal(size=(arms, 30)),
    )
    precision = rng.uniform(0.5, 50, (arms + 1, size))
    posterior = Posterior(Likelihood(x.mT @ x, np.vecmat(pull, x)), precision)

    def prior_variance(blocks):
        return np.vstack(
            [
                np.hstack([b, *(b * (other == arm) for other in range(arms))])
                for arm, b in enumerate(blocks)
            ]
        )

    dense = prior_variance(x)
    covariance = np.linalg.inv(dense.T @ dense + np.diag(precision.ravel()))
    mean = covariance @ dense.T @ pull.ravel()
    assert posterior.mean.ravel() == pytest.approx(mean)
    assert posterior.variance.ravel() == pytest.approx(covariance.diagonal())
    to_theta = prior_variance([np.eye(size)] * arms)[size : 2 * size]
    assert posterior.covariance[1] == pytest.approx(to_theta @ covariance @ to_theta.T)

    evidence = posterior.test(Outside(np.vecmat(pull, z), (z * z).sum(1), x.mT @ z))
    new = prior_variance(z)
    assert evidence.score.ravel() == pytest.approx(new.T @ (pull.ravel() - dense @ mean))
    assert evidence.information.ravel() == pytest.approx(
        (new.T @ (new - dense @ covariance @ dense.T @ new)).diagonal()
    )


def test_an_expansion_gives_any_terms_part_of_the_whole_quadratic():
    rng = np.random.default_rng(0)
    blocks, theta = [random_rows(rng), random_rows(rng, 40)], np.zeros((2, 6))
    theta[:, [3, 0]] = rng.normal(size=(2, 2))
    gradient, curvature = map(np.array, zip(*map(logistic.quadratic, blocks, theta), strict=True))
    pull = gradient + np.matvec(curvature, theta)
    expansion = Expansion(blocks, np.array([3, 0]), theta[:, [3, 0]])
    for terms in ([3, 0], [0, 5, 1], [5]):
        inside, outside = expansion.of(np.array(terms))
        assert inside.curvature == pytest.approx(curvature[:, terms][..., terms])
        assert inside.gradient_at_zero == pytest.approx(pull[:, terms])
        assert outside.cross == pytest.approx(curvature[:, terms])
        assert outside.curvature == pytest.approx(curvature.diagonal(0, 1, 2))


def test_pairs_are_probed_as_if_their_columns_were_built():
    rng = np.random.default_rng(0)
    rows, at = random_rows(rng), rng.normal(size=6)
    anchors, z = rng.normal(size=(2, len(rows.y), 3))
    built = [Probe(rows, at, z * anchor[:, None]).of_columns() for anchor in anchors.T]
    assert np.array(Probe(rows, at, z).of_products(anchors)) == pytest.approx(np.stack(built, 1))


def test_a_verdict_agrees_with_integrating_over_effects_and_regimes():
    information, estimates = np.array([50.0, 200.0, 10.0]), np.array([0.5, -0.02, 0.3])
    evidence = Evidence(np.tile(information, (2, 1)), np.tile(information * estimates, (2, 1)))
    verdict = Priors(1).judge(evidence, np.full(3, Family.PLAIN))

    mixtures, log_odds = HYPERPRIORS[Family.PLAIN][0]
    effect = np.linspace(-5, 5, 20_001)
    priors = mixtures @ norm.pdf(effect, scale=SCALES[:, None])
    likelihoods = norm.pdf(effect, estimates[:, None], information[:, None] ** -0.5)
    posteriors = (np.exp(log_odds) * (priors @ likelihoods.T).prod(1)) @ priors * likelihoods
    means = [np.average(effect, weights=posterior) for posterior in posteriors]
    assert verdict.mean[0] == pytest.approx(means)
    assert verdict.variance[0] == pytest.approx(
        [np.cov(effect, aweights=p, ddof=0).item() for p in posteriors]
    )
    assert evidence.score[0] / (information + 1 / verdict.prior_variance[0]) == pytest.approx(means)


def test_a_doubtful_effect_is_believed_more_among_many_like_it_or_where_other_strategies_have_it():
    def belief(company):
        estimates = np.zeros((9, 30))
        estimates[company], estimates[1, 0] = 0.45, 0.2
        evidence = Evidence(np.full_like(estimates, 100), 100 * estimates)
        return Priors(8).judge(evidence, np.full(30, Family.PLAIN)).mean[1, 0]

    alone, other_terms, same_term = belief(np.s_[:0]), belief(np.s_[2, 1:7]), belief(np.s_[2:8, 0])
    assert 0 < 2 * alone < other_terms < same_term / 2 < 0.1


def test_a_pair_is_found_although_one_of_its_factors_has_no_effect():
    model = fit(world(4000, lambda x, _: x[:, 0] * (0.5 + 0.5 * x[:, 27]), width=30), "shared")
    assert [name for name in terms_of(model) if "×" in name] == ["x0 × x27"]


def test_noise_shows_next_to_no_effects():
    models = [
        fit(world(2000, lambda x, arm: 0.0 * arm, seed, 4, 30), "shared") for seed in range(10)
    ]
    assert sum(len(terms_of(model, name)) for model in models for name in [None, *"ABCD"]) <= 5


def test_terms_chosen_on_a_sample_are_fitted_on_all_rows(monkeypatch):
    monkeypatch.setattr(stages, "SETTINGS", replace(SETTINGS, first_rows=600, second_rows=1000))
    examples = world(60_000, lambda x, arm: x[:, 0] - (arm == 1) * x[:, 1])
    found, rows = terms_of(fit(examples, "shared"), "B")["x1"], examples.arm == 1
    reference = sm.Logit(
        examples.y[rows], examples.features.select("x0", "x1").to_numpy()[rows]
    ).fit(disp=0)
    assert found.coefficient == pytest.approx(reference.params[1], abs=reference.bse[1])
    # That of a thousand rows is eight times as large.
    assert found.standard_error < 4 * reference.bse[1]


def test_shared_own_step_and_pair_effects_are_told_apart():
    model = fit(
        world(
            9000,
            lambda x, arm: (
                0.8 * x[:, 0]
                + (arm == 1) * x[:, 1]
                + 1.5 * (x[:, 2] > 0)
                + 0.6 * x[:, 0] * (x[:, 2] > 0)
            ),
            arms=4,
        ),
        "shared",
    )
    common = terms_of(model)
    assert (
        "x0" in common
        and any(name.startswith("x2 >") for name in common)
        and any("×" in name for name in common)
    )
    assert [[*terms_of(model, name)] for name in "ABCD"] == [[], ["x1"], [], []]
    assert terms_of(model, "B")["x1"].coefficient == pytest.approx(1, abs=0.15)


def test_the_learner_follows_a_change_but_invents_none():
    def truth(x, arm):
        return np.where(np.arange(len(x)) < 4500, 1, -1) * (x[:, 0] + 0.8 * (arm == 0))

    changed = fit(world(6000, truth), "shared")
    scores = Scorer(changed).score({"x0": 1})
    assert scores["A"].estimate == pytest.approx(expit(-1.8), abs=0.07)
    assert scores["B"].estimate == pytest.approx(expit(-1.0), abs=0.07)
    assert (
        changed.changes
        and not fit(world(6000, lambda x, arm: x[:, 0] + 0.8 * (arm == 0)), "shared").changes
    )


def test_one_change_is_reported_once():
    def truth(x, arm):
        return x[:, 0] + np.where(np.arange(len(x)) < 27_000, 1, -3) * (arm == 0)

    (change,) = fit(world(30_000, truth, arms=4), "shared").changes
    newest, oldest = re.fullmatch(
        r"A: the rate of success changed between (.*) and (.*) labels ago", change
    ).groups()
    assert int(newest.replace(",", "")) < 3000 < int(oldest.replace(",", ""))


def test_a_new_level_is_learned_on_a_large_log():
    examples = world(100_000, lambda x, arm: 1.0 + 0 * arm, width=1)
    new = (examples.age < 200) & (examples.age % 5 == 1)
    examples.y[new] = 0
    states = np.array(["place", "time", "route"])[examples.age % 3]
    examples.features.insert_column(0, pl.Series("state", np.where(new, "new", states)))
    scorer = Scorer(fit(examples, "shared"))
    assert scorer.score({"state": "new"})["A"].estimate < 0.15
    assert scorer.score({"state": "time"})["A"].estimate == pytest.approx(expit(1), abs=0.03)


@pytest.mark.parametrize("outlier", [1000.0, 2.0**63])
@pytest.mark.parametrize("others", [0, 160])
def test_an_outlier_in_a_number_that_is_nearly_constant_spoils_nothing(outlier, others):
    def estimates(odd_one):
        count = np.zeros(30_000)
        count[: 100 * others : 100], count[20_001] = np.arange(others) % 4 + 1, odd_one
        examples = world(30_000, lambda x, _: x[:, 0] + 0.8 * count.clip(0, 4))
        examples.features.insert_column(0, pl.Series("count", count))
        scorer = Scorer(fit(examples, "shared"))
        return [
            scorer.score({"x0": -1, "count": value})["A"].estimate
            for value in (0, 1, 3)[: 3 if others else 1]
        ]

    assert estimates(outlier) == pytest.approx(estimates(4.0), abs=0.07)


@pytest.mark.parametrize("noise", [0, 0.01, 0.2])
def test_many_copies_of_a_feature_neither_leave_together_nor_upset_the_fit(noise):
    examples, rng = world(5000, lambda x, _: 1.5 * x[:, 0], arms=4), np.random.default_rng(1)
    copies = {f"copy{at}": pl.col("x0") + rng.normal(0, noise, 5000) for at in range(50)}
    scorer = Scorer(
        fit(replace(examples, features=examples.features.with_columns(**copies)), "shared")
    )
    assert scorer.score(dict.fromkeys(["x0", *copies], 1))["A"].estimate == pytest.approx(
        expit(1.5), abs=0.04
    )


@pytest.mark.parametrize("seed", range(6))
def test_a_rare_flag_that_makes_rare_successes_common_does_not_upset_the_fit(seed):
    examples = world(20_000, lambda x, _: -5 + 5.5 * (x[:, 0] > 3), seed, width=1)
    scorer = Scorer(
        fit(replace(examples, features=examples.features.select(pl.col("x0") > 3)), "shared")
    )
    flagged = examples.y[examples.features["x0"] > 3].mean()
    assert scorer.score({"x0": True})["A"].estimate == pytest.approx(flagged, abs=0.2)
    assert scorer.score({"x0": False})["A"].estimate == pytest.approx(expit(-5), abs=0.004)


def test_a_strategy_that_is_no_longer_played_grows_uncertain():
    def width(stale):
        examples = world(6000, lambda x, arm: 0.0 * arm)
        examples.arm[:] = np.arange(6000) < 600 if stale else np.arange(6000) % 10 == 0
        score = Scorer(fit(examples, "shared")).score({})["B"]
        return score.bound - score.estimate

    assert width(stale=True) > 1.15 * width(stale=False)


def test_intervals_cover_the_truth_although_terms_were_selected():
    covered = []
    for seed in range(25):
        rng = np.random.default_rng(seed)
        effects = rng.normal(0, 0.4, 10) * (rng.random(10) < 0.4) + rng.normal(0, 0.6, (4, 10)) * (
            rng.random((4, 10)) < 0.15
        )
        scorer = Scorer(
            fit(world(1500, lambda x, arm, e=effects: (x * e[arm]).sum(1), seed, 4, 10), "shared")
        )
        for x in rng.normal(size=(20, 10)):
            scores = scorer.score({f"x{at}": value for at, value in enumerate(x.tolist())}).values()
            covered += [
                s.lower <= p <= s.upper for s, p in zip(scores, expit(effects @ x), strict=True)
            ]
    assert 0.92 < np.mean(covered) < 0.99
