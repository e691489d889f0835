import subprocess
import sys
from datetime import datetime

import numpy as np
import polars as pl
import pytest

from nightly import labelled_log, retrain, schedule
from nightly.files.importing import import_log
from nightly.job import night
from recovery.errors import NotFound
from recovery.simulation.line import Clock
from tests.support import AB, b_is_better, play


def estimates(engine):
    return [score.estimate for score in engine.score({}).values()]


@pytest.fixture
def trained(open_engine):
    engine = open_engine(AB + "[policy]\nexplore = 0.5")
    play(engine, 600, b_is_better)
    assert retrain(engine).version == 1
    return engine


def test_nothing_is_published_from_nothing(engine):
    run = retrain(engine)
    assert (run.published, run.checks, engine.versions.numbers()) == (False, [], [])


def test_another_engine_uses_a_new_version_from_its_next_decision(engine, open_engine):
    other = open_engine()
    play(engine, 200, b_is_better)
    assert other.decide("x").model_version is None
    assert "B: " in "".join(retrain(engine).changes)
    assert other.decide("y").model_version == 1


@pytest.mark.parametrize("end", [None, {}, {"turns": 9}, {"hung_up": True}])
def test_a_log_that_cannot_show_successes_is_refused_with_what_to_send(engine, end):
    for at in range(40):
        engine.decide(f"c{at}")
        engine.decide(f"c{at}")
        if end is not None:
            engine.end(f"c{at}", **end)
    [check] = retrain(engine).checks
    assert not check.passed and "`turns`" in check.finding
    assert engine.versions.numbers() == []


def test_a_strategy_that_was_written_off_gets_another_chance(engine):
    def chance(improved):
        return lambda strategy, _: 0.45 if strategy == "B" else 0.8 if improved else 0.2

    shares = []
    for day in range(14):
        shares.append(play(engine, 200, chance(improved=day >= 4), seed=day).count("A") / 200)
        retrain(engine)
    assert shares[3] < 0.1 and shares[-1] > 0.9


def test_a_run_with_nothing_new_publishes_nothing(trained, open_engine):
    trained.decide("unlabelled")
    runs = [
        retrain(trained),
        retrain(trained, force=True),
        retrain(open_engine(AB + "[policy]\nexplore = 0.1")),
    ]
    assert [(run.published, run.checks[0].passed) for run in runs] == [(False, True)] * 3
    trained.label([{"decision_id": labelled_log(trained)["decision_id"][0], "label": "not_user"}])
    assert retrain(trained).version == 2
    assert retrain(open_engine(AB + '[policy]\nmethod = "published"')).version == 3


def test_a_candidate_that_predicts_worse_is_refused(open_engine):
    def step(_, features):
        return 0.9 if 3 <= features["words"] <= 6 else 0.1

    play(engine := open_engine(), 600, step)
    retrain(engine)
    # It has no steps, so it cannot see the band.
    engine = open_engine(AB + '[policy]\nmethod = "published"')
    play(engine, 400, step, seed=1)
    run = retrain(engine)
    assert not run.published and "held-out log loss" in run.checks[0].finding


def test_a_run_that_fails_leaves_the_serving_version(trained, monkeypatch):
    play(trained, 10, b_is_better, seed=1)
    monkeypatch.setattr("nightly.learning.methods.fit", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        retrain(trained)
    monkeypatch.undo()
    assert trained.decide("x").model_version == 1
    assert retrain(trained).version == 2


def test_a_rollback_holds_until_released(trained):
    with pytest.raises(NotFound):
        trained.versions.roll_back()
    play(trained, 10, b_is_better, seed=1)
    retrain(trained)
    trained.versions.roll_back()
    assert not retrain(trained).published
    play(trained, 10, b_is_better, seed=2)
    assert (retrain(trained).held_at, trained.decide("x").model_version) == (1, 1)
    trained.versions.roll_back(release=True)
    assert trained.decide("y").model_version == 3


@pytest.mark.parametrize("method", ["published", "shared"])
def test_easier_live_labels_do_not_flatter_the_strategy_played_live(open_engine, tmp_path, method):
    engine, rng = open_engine(AB + f'[policy]\nmethod = "{method}"'), np.random.default_rng(0)
    old = pl.DataFrame({"strategy": ["A", "B"] * 1500, "success": rng.random(3000) < 0.48})
    old.write_csv(tmp_path / "old.csv")
    import_log(engine, tmp_path / "old.csv")
    for at in range(1200):
        engine.decide(f"c{at}", exclude=["B"])
        engine.observe(f"c{at}", bool(rng.random() < 0.66))
    retrain(engine)
    assert estimates(engine) == pytest.approx([0.66, 0.66], abs=0.05)


@pytest.mark.parametrize(
    ("at", "start"), [("01:30", "2026-10-30"), ("02:30", "2026-03-06"), ("03:00", "2026-06-01")]
)
def test_training_is_due_once_a_night_also_when_the_clocks_change(open_engine, at, start):
    clock = Clock(datetime.fromisoformat(f"{start}T12:00-05:00").timestamp())
    engine, days = (
        open_engine(AB + f'[nightly]\nat = "{at}"\ntimezone = "America/New_York"', clock=clock),
        [],
    )
    for _ in range(4 * 24 * 6):
        if schedule.is_due(engine.config, engine.store, clock.now):
            assert night(engine, if_due=True) and not night(engine, if_due=True)
            days.append(datetime.fromtimestamp(clock.now, engine.config.zone).date())
        clock.now += 600
    assert len(days) == len(set(days)) == 4
    clock.now += 10 * 86_400
    assert night(engine, if_due=True) and not night(engine, if_due=True)


def test_training_can_be_due_more_often(open_engine):
    clock = Clock(1e9)
    engine, runs = open_engine(AB + "[nightly]\nevery_minutes = 30", clock=clock), 0
    for _ in range(121):
        runs += bool(night(engine, if_due=True))
        clock.now += 60
    assert runs == 4


@pytest.mark.parametrize("wrong", ["event", "run", "watch"])
def test_a_date_in_the_future_does_not_stop_training(open_engine, wrong):
    engine = open_engine(clock=(clock := Clock(1e9 + 365 * 86_400)))
    if wrong == "event":
        engine.decide("first", timestamp="2072-01-01T00:00:00Z")
    else:
        night(engine, if_due=wrong == "watch")
    clock.now = 1e9
    play(engine, 50, b_is_better)
    clock.now += 86_400
    assert night(engine, if_due=True).published


def test_a_feature_may_change_its_type_and_a_log_may_have_none(engine, tmp_path):
    (tmp_path / "bare.csv").write_text("strategy,success\n" + "A,1\nB,0\n" * 5000)
    import_log(engine, tmp_path / "bare.csv")
    for at, (loud, code) in enumerate([(True, 7), (1, "x"), (0.0, False)]):
        engine.decide(f"c{at}", {"loud": loud, "code": code})
        engine.observe(f"c{at}", at > 0)
    assert retrain(engine).checks[0].rows == 10_003
    assert labelled_log(engine).tail(3).select("loud", "code").rows() == [
        (1, "7"),
        (1, "x"),
        (0, "false"),
    ]


def test_one_reviewed_success_does_not_vouch_for_a_blind_bot(engine):
    play(engine, 120, lambda *_: 0.0)
    engine.label([{"decision_id": labelled_log(engine)["decision_id"][0], "label": "success"}])
    assert not retrain(engine).published


def test_training_needs_no_engine_and_leaves_its_process_alone(engine, tmp_path):
    play(engine, 50, b_is_better)
    script = """
import gc, os, sys
import numpy, polars, scipy, sklearn, statsmodels  # They set variables of their own.
environment, thresholds = dict(os.environ), gc.get_threshold()
gc.disable = gc.freeze = None
from nightly import night
from recovery.config.loading import load_config
from recovery.deployment import Deployment
assert night(Deployment(load_config("recovery.toml"))).published
assert (dict(os.environ), gc.get_threshold()) == (environment, thresholds)
assert "recovery.engine" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
