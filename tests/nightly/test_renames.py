"""A strategy that is renamed keeps what it learned."""

import pytest

from nightly import labelled_log, retrain
from nightly.files.importing import import_log
from recovery.errors import ConfigError
from tests.support import AB, b_is_better, cli, play

RENAMED = AB.replace("strategies.B", "strategies.HELP")
DECLARED = RENAMED + 'was = ["B"]\n'


def test_was_keeps_the_model_at_once_and_the_evidence_in_training(engine, open_engine):
    for at in range(400):
        first = engine.decide(f"c{at}").strategy
        engine.decide(f"c{at}")
        engine.observe(f"c{at}", at % 10 < (9 if first == "B" else 2))
    retrain(engine)
    before = engine.score({"last_strategy": "B", "tried_B": True, "tried_A": False})["B"].estimate

    renamed = open_engine(DECLARED)
    situation = {"last_strategy": "HELP", "tried_HELP": True, "tried_A": False}
    assert renamed.score(situation)["HELP"].estimate == pytest.approx(before)
    run = retrain(renamed)
    assert (run.checks[0].rows, run.warnings) == (800, [])
    assert renamed.score(situation)["HELP"].estimate == pytest.approx(before, abs=0.02)
    log = labelled_log(renamed)
    assert {*log["strategy"]} == {"A", "HELP"} and {*log["allowed"]} == {"A|HELP"}
    assert {*log["last_strategy"]} == {"none", "A", "HELP"} and "tried_B" not in log


def test_an_old_file_is_still_the_same_file(engine, open_engine, tmp_path):
    (file := tmp_path / "old.csv").write_text("strategy,success\nA,0\nB,1\n")
    import_log(engine, file)
    file.write_text(file.read_text() + "B,0\n")
    renamed = open_engine(DECLARED)
    assert import_log(renamed, file)[:2] == (1, 2)
    assert labelled_log(renamed)["strategy"].to_list() == ["A", "HELP", "HELP"]


def test_an_apparent_rename_is_pointed_out_and_a_removal_is_not(engine, configure, tmp_path):
    play(engine, 100, b_is_better)
    configure(RENAMED)
    assert all(
        '`HELP` is new. If it was renamed, add `was = ["B"]`' in cli(c, cwd=tmp_path)
        for c in ("check", "nightly")
    )
    configure(AB.partition("[strategies.B]")[0])
    assert "renamed" not in cli("check", cwd=tmp_path)


@pytest.mark.parametrize("text", [AB + 'was = ["A"]', DECLARED + '[strategies.C]\nwas = ["B"]'])
def test_an_earlier_name_belongs_to_one_strategy(open_engine, text):
    with pytest.raises(ConfigError, match=r"\.was"):
        open_engine(text)
