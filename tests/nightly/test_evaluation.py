import numpy as np
import polars as pl
import pytest
from scipy.stats import binomtest

from nightly import evaluate, retrain
from nightly.analysis.days import fit_curve
from nightly.analysis.intervals import Outcomes
from nightly.analysis.overview import update_findings
from nightly.analysis.strategies import _calibration
from nightly.files.importing import import_log
from nightly.files.sheet import Reading
from nightly.files.starter import config_for
from recovery.errors import InvalidInput
from recovery.simulation.line import Clock
from tests.support import AB, b_is_better, data, play

OPEN_BANDIT = Reading({"strategy": "item_id", "success": "click", "propensity": "propensity_score"})


def test_a_plain_rate_has_wilsons_interval_and_clusters_widen_it():
    y = np.repeat([1.0, 0.0], [30, 70])
    plain = Outcomes.plain(y, np.arange(100)).mean().interval()
    clustered = Outcomes.plain(y, np.arange(100) // 10).mean().interval()
    of_turns = binomtest(30, 100).proportion_ci(method="wilson")
    of_calls = binomtest(3, 10).proportion_ci(method="wilson")
    assert (plain.lower, plain.upper) == pytest.approx(of_turns, abs=1e-4)
    assert (clustered.lower, clustered.upper) == pytest.approx(of_calls, abs=1e-4)


def test_intervals_cover_the_truth_under_a_skewed_policy_and_clustered_calls():
    rng, covered = np.random.default_rng(0), []
    for _ in range(400):
        calls = np.arange(1200) // 4
        chance = np.repeat(rng.choice([0.1, 0.5], 300), 4)[:, None] + [0, 0.2]
        played = (rng.random(1200) < 0.85).astype(int)
        y = (rng.random(1200) < chance[np.arange(1200), played]).astype(float)
        weights, wrong_model = (played == 0) / 0.15, np.full(1200, 0.6)
        outcomes = Outcomes.plain(y, calls)
        found = [outcomes.mean(weights), outcomes.doubly_robust(weights, wrong_model, wrong_model)]
        covered.append(
            [i.lower <= 0.3 <= i.upper for i in (estimate.interval() for estimate in found)]
        )
    assert np.mean(covered, 0) == pytest.approx(0.95, abs=0.025)


def test_policies_are_estimated_from_a_live_log(open_engine):
    def chance(strategy, features):
        return (
            0.7 if (strategy == "B") == (features["words"] >= 5) else 0.2 + 0.1 * (strategy == "B")
        )

    engine = open_engine(AB + "[policy]\nexplore = 0.3")
    for seed in range(3):
        play(engine, 700, chance, seed)
        retrain(engine)
    truth = {"learned": 0.7, "random": 0.475, "baseline": 0.45, "always:A": 0.45, "always:B": 0.5}
    found = evaluate(engine).policies
    assert found.keys() == truth.keys()
    for name, value in found.items():
        assert value.lower - 0.01 < truth[name] < value.upper + 0.01 < value.lower + 0.12
    assert update_findings(engine).lifts["random"].estimate == pytest.approx(0.7 * 0.225, abs=0.05)


def test_no_model_is_scored_on_rows_that_trained_it(open_engine, tmp_path):
    """On noise the published method finds chance terms, which look like lift in-sample."""
    rng, names = np.random.default_rng(0), [f"S{at}" for at in range(12)]
    engine = open_engine(
        "".join(f"[strategies.{name}]\n" for name in names) + '[policy]\nmethod = "published"'
    )
    noise = pl.DataFrame(rng.normal(size=(900, 40)))
    noise.with_columns(
        strategy=pl.Series(rng.choice(names, 900)),
        success=pl.Series(rng.random(900) < 0.4),
        propensity=1 / 12,
    ).write_parquet(tmp_path / "noise.parquet")
    import_log(engine, tmp_path / "noise.parquet")
    learned = evaluate(engine).policies["learned"]
    assert learned.lower < 0.4 < learned.upper


def test_it_refuses_without_propensities_or_support(engine, tmp_path):
    (path := tmp_path / "log.csv").write_text("strategy,success\n" + "A,1\nB,0\n" * 100)
    import_log(engine, path)
    with pytest.raises(InvalidInput, match="0 have a propensity"):
        evaluate(engine)
    path.write_text("strategy,success,propensity\n" + "A,1,1\nA,0,1\n" * 100)
    import_log(engine, path)
    found = evaluate(engine)
    assert found.policies["always:A"].estimate == pytest.approx(0.5, abs=0.02)
    assert all("no support" in found.refused[name] for name in ("always:B", "random"))


def test_on_open_bandit_data_one_log_predicts_the_other_policys_rate(open_engine):
    engine = open_engine(config_for(data("obd_bts.csv"), OPEN_BANDIT).text)
    import_log(engine, data("obd_bts.csv"), reading=OPEN_BANDIT)
    random = evaluate(engine).policies["random"]
    assert random.lower < pl.read_csv(data("obd_random.csv"))["click"].mean() < random.upper < 0.03


def test_the_learning_curve_of_the_paper_is_recovered():
    days = np.arange(55.0)
    curve = fit_curve(days, 0.3385 + 0.047 / (1 + np.exp(11.44 - 0.5566 * days)), np.full(55, 200))
    assert (curve.a, curve.b, curve.c, curve.d) == pytest.approx(
        (0.3385, 0.047, 0.5566, -11.44), rel=0.01
    )


def test_the_findings_flag_what_an_analyst_should_know(open_engine):
    never = (
        '[strategies.C]\nwhen = "clipping > 1"\n[features]\nclipping = "number"\n[policy]\n'
        "holdout = 0.3\n"
    )
    engine, rng = open_engine(AB + never, clock=Clock(1e9)), np.random.default_rng(0)
    for at in range(1500):
        late = at >= 1200
        features = {
            "gain": None if late else rng.normal(),
            "seconds": rng.normal(3) * (1000 if late else 1),
            "fine": rng.normal(),
        }
        recovered = bool(
            rng.random() < b_is_better(engine.decide(f"c{at}", features).strategy, None)
        )
        engine.end(
            f"c{at}", turns=1 + recovered, hung_up=True, success=recovered
        ) if not recovered else engine.observe(f"c{at}", True)
        engine.end(f"c{at}", hung_up=True, success=recovered)
        if at == 300:
            retrain(engine)
    findings = update_findings(engine)
    assert [(name, (s.warning or "")[:6]) for name, s in findings.strategies.items()] == [
        ("A", "Beaten"),
        ("B", ""),
        ("C", "Never "),
    ]
    assert [warning.split(":")[0].split(",")[0] for warning in findings.health] == [
        "A rule needs `clipping`",
        "`gain` has vanished",
        "`seconds` has shifted",
    ]
    gains = {
        name: comparison.difference.estimate
        for name, comparison in findings.holdout.measures.items()
    }
    assert gains == pytest.approx(
        {"Recovery": 0.44, "Hang-ups": -0.44, "Call success": 0.44}, abs=0.08
    )


def test_policies_that_the_default_seldom_draws_are_estimated_by_the_model(engine):
    for seed, count in enumerate([100, 1500]):
        play(engine, count, b_is_better, seed)
        retrain(engine)
    found = evaluate(engine).policies["always:A"]
    assert found.rests_on == "model" and found.lower < 0.25 < found.upper < 0.5


def test_two_distinct_estimates_are_two_bins_of_calibration():
    rows = pl.DataFrame({"estimate": [0.3, 0.6] * 300, "y": [0.0, 1.0] * 300, "call": range(600)})
    rows = rows.with_columns(weight=1.0, cell=0, own_error=0.0, shared_error=0.0)
    assert [part.estimate for part in _calibration(rows)] == pytest.approx([0.3, 0.6])
