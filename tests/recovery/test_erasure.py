"""What was erased or has expired stays gone."""

import pytest

from benchmarks.harness.inputs import logged
from nightly import labelled_log, night, retrain
from nightly.files import export
from nightly.files.importing import import_log
from nightly.files.sheet import Reading
from recovery.errors import NotFound
from recovery.events import Decided
from recovery.simulation.line import Clock
from tests.support import AB, b_is_better, files_holding, play

DAY = 86_400
RETAINING = AB + "[privacy]\nretention_days = 30\n"


def test_erasing_a_call_leaves_no_trace_in_the_files(open_engine, store_line, tmp_path):
    engine = open_engine(store_line + AB)
    play(engine, 20, b_is_better)
    engine.decide("secret-call", {"note": "secret-value"})
    engine.erase("secret-call")
    assert files_holding(b"secret-", tmp_path) == []
    assert len(logged(engine.store, Decided)) == 20
    with pytest.raises(NotFound):
        engine.erase("secret-call")


def test_no_import_brings_an_erased_call_back_but_its_caller_may_call_again(open_engine, tmp_path):
    engine = open_engine(clock=Clock(1.8e9))
    (old := tmp_path / "old.csv").write_text(
        "call_id,strategy,success,x\nu,A,1,1\nu,B,0,2\nv,A,1,3\n"
    )
    (bare := tmp_path / "bare.csv").write_text("strategy,success\nA,1\nB,0\n")
    import_log(engine, old)
    import_log(engine, bare)
    engine.decide("live")
    export.write(labelled_log(engine), exported := tmp_path / "export.csv", export.LOG)
    for call_id in ("u", "live", labelled_log(engine)["call_id"][3]):
        engine.erase(call_id)
    kept = labelled_log(engine)
    assert [import_log(engine, file).erased for file in (old, bare, exported)] == [2, 1, 4]
    assert labelled_log(engine).equals(kept)
    assert import_log(engine, old, reading=Reading(ignore=["x"])).erased == 2
    old.write_text("call_id,strategy,success,timestamp\nu,A,1,2030-01-01T00:00:00Z\n")
    assert import_log(engine, old).added == 1


def test_no_import_brings_an_expired_call_back(open_engine, tmp_path):
    clock = Clock(1.8e9)
    engine = open_engine(RETAINING, clock=clock)
    (undated := tmp_path / "undated.csv").write_text("call_id,strategy,success\nu,A,1\n")
    import_log(engine, undated)
    engine.decide("live")
    export.write(labelled_log(engine), exported := tmp_path / "export.csv", export.LOG)
    clock.now += 31 * DAY
    night(engine)
    assert [import_log(engine, file).erased for file in (undated, exported)] == [1, 2]
    assert len(labelled_log(engine)) == 0


def test_retention_erases_old_calls_only_where_it_is_set(open_engine):
    clock = Clock(1e9)
    engine = open_engine(clock=clock)
    play(engine, 10, b_is_better)
    clock.now += 31 * DAY
    play(engine, 7, b_is_better, seed=1)
    night(engine)
    assert len(labelled_log(engine)) == 17
    night(open_engine(RETAINING, clock=clock))
    assert labelled_log(engine)["call_id"].str.starts_with("c1-").to_list() == [True] * 7


def test_runs_with_the_clock_a_year_ahead_erase_nothing(open_engine):
    engine = open_engine(RETAINING, clock=(clock := Clock(1e9)))
    play(engine, 10, b_is_better)
    for days in (1, 366, 366.01, 2):
        clock.now = 1e9 + days * DAY
        night(engine)
    assert len(labelled_log(engine)) == 10


@pytest.mark.parametrize("then", ["trained", "refused"])
def test_an_erased_level_is_in_nothing_but_the_old_versions(open_engine, then):
    engine = open_engine(AB + '[points.p]\nactions = ["x", "y"]\nstate = ["town"]')
    for at in range(300):
        town = "tangerine" if at < 40 else f"town{at % 2}"
        engine.decide(f"c{at}", {"town": town})
        engine.choose("p", f"c{at}", {"town": town})
        engine.observe(f"c{at}", at < 40 or at % 5 == 0)
        engine.end(f"c{at}", reward=at % 3)
    assert "tangerine" in "".join(night(engine).changes)
    for at in range(40):
        engine.erase(f"c{at}")
    if then == "refused":
        play(engine, 300, lambda *_: 1.0)
    run = retrain(engine)
    assert run.version == 2 and run.checks[0].passed == (then == "trained")
    assert [name for name in engine.store.names() if b"tangerine" in engine.store.get(name)] == [
        "version/00000001"
    ]
    assert not retrain(engine).published
