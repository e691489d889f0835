"""Files as other systems write them, files that come again, and taking an import back."""

import json

import polars as pl
import pytest

from nightly import labelled_log, retrain
from nightly.files.corrections import import_labels
from nightly.files.importing import import_log, undo_import
from nightly.files.sheet import Reading
from nightly.files.starter import config_for
from nightly.labelling.lookup import Lookup
from recovery.errors import InvalidInput, NotFound
from tests.support import AB, b_is_better, cli, data, play

CALLS = pl.DataFrame(
    {
        "call_id": [f"c{at}" for at in range(80)],
        "turn": 2,
        "timestamp": range(1_790_000_000, 1_790_000_080),
        "strategy": ["A", "B"] * 40,
        "success": [1, 1, 0, 1] * 20,
        "words": [1, 2, 3, 4, 5] * 16,
    }
)


@pytest.fixture
def take(engine, tmp_path):
    def take(frame, **reading):
        frame.write_csv(tmp_path / "log.csv")
        return import_log(engine, tmp_path / "log.csv", reading=Reading(**reading))

    return take


@pytest.fixture
def start_from(open_engine):
    def start(file):
        engine = open_engine(config_for(file, Reading()).text)
        import_log(engine, file)
        return engine

    return start


@pytest.mark.parametrize("early", [0, None])
def test_late_outcomes_replace_the_early_ones_until_that_is_undone(engine, take, early):
    first = CALLS.with_columns(success=pl.Series([*CALLS["success"][:40], *[early] * 40]))
    take(first)
    assert take(CALLS).added == 0
    assert labelled_log(engine).sort("timestamp")["success"].to_list() == CALLS["success"].to_list()
    assert len(Lookup(engine.store, engine.config).call("c79").events) == 1
    undo_import(engine)
    assert labelled_log(engine)["success"].to_list() == first["success"].to_list()
    take(CALLS)
    take(first)
    assert labelled_log(engine).sort("timestamp")["success"].to_list() == first["success"].to_list()


NAMELESS = CALLS.drop("call_id", "timestamp")


@pytest.mark.parametrize("frame", [CALLS, CALLS.drop("timestamp")])
def test_late_outcomes_and_then_other_options_count_each_row_once(engine, take, frame):
    take(frame.with_columns(success=pl.Series([*CALLS["success"][:40], *[None] * 40])))
    assert take(frame)[:3] == (0, 40, 40)
    assert take(frame, ignore=["words"]).added == 0
    assert (len(log := labelled_log(engine)), log["success"].sum()) == (80, 60)


def test_undated_files_may_use_the_same_ids_for_other_calls(take):
    take(CALLS.drop("timestamp"))
    assert take(CALLS.drop("timestamp").with_columns(pl.col("words") + 9))[:3] == (80, 0, 0)


def test_a_longer_file_read_with_other_options_adds_nothing(engine, take):
    take(NAMELESS.head(40))
    take(NAMELESS)
    assert take(NAMELESS, ignore=["words"])[:3] == (0, 40, 40)
    assert len(labelled_log(engine)) == 80


@pytest.mark.parametrize(("frame", "ignored"), [(NAMELESS, "words"), (CALLS, "call_id")])
def test_no_other_reading_and_no_undoing_brings_an_erased_row_back(engine, take, frame, ignored):
    take(frame)
    engine.erase(labelled_log(engine)["call_id"][0])
    assert take(frame, ignore=[ignored]).erased == 1
    engine.erase(labelled_log(engine)["call_id"][0])
    assert len(labelled_log(engine)) == 78
    undo_import(engine)
    assert len(labelled_log(engine)) == 78


@pytest.mark.parametrize("frame", [CALLS, NAMELESS])
def test_a_persons_label_stays_with_a_row_that_is_stated_anew(engine, take, frame):
    take(frame)
    engine.label([{"decision_id": labelled_log(engine)["decision_id"][0], "label": "failure"}])
    take(frame, ignore=["words"])
    take(frame)
    assert labelled_log(engine)["success"].to_list() == [0, *CALLS["success"][1:]]


@pytest.mark.parametrize("frame", [CALLS, NAMELESS])
def test_a_file_again_with_ignore_replaces_itself(engine, take, frame):
    take(frame)
    assert take(frame, ignore=["words"])[:3] == (0, 0, 80)
    assert len(log := labelled_log(engine)) == 80 and "words" not in log


def test_rows_that_repeat_call_turn_and_time_count_once(take):
    assert take(pl.concat([CALLS] * 3)).added == 80


def test_an_undone_import_leaves_the_log_and_the_models_and_can_come_again(engine, take, tmp_path):
    play(engine, 100, b_is_better)
    retrain(engine)
    before = engine.score({})
    take(CALLS)
    retrain(engine, force=True)
    assert "80 rows" in cli("import", "--undo", cwd=tmp_path)
    assert len(labelled_log(engine)) == 100 and retrain(engine).published
    assert engine.score({})["A"].estimate == pytest.approx(before["A"].estimate, abs=0.01)
    with pytest.raises(NotFound):
        undo_import(engine)
    assert take(CALLS).added == 80


def test_undoing_the_only_import_leaves_no_model(engine, take):
    take(CALLS)
    retrain(engine)
    undo_import(engine)
    retrain(engine)
    assert engine.decide("c").reason == "uniform"


def test_undo_takes_back_labels_if_they_came_last(engine, take, tmp_path):
    take(CALLS)
    id_ = labelled_log(engine)["decision_id"][0]
    (tmp_path / "labels.csv").write_text(f"decision_id,label\n{id_},failure")
    import_labels(engine, tmp_path / "labels.csv")
    assert labelled_log(engine)["success"][0] == 0
    undo_import(engine)
    assert labelled_log(engine)["success"].to_list() == CALLS["success"].to_list()


NESTED = {"asr": {"confidence": 0.5, "text": "tangerine"}, "nbest": [0.75, 0.5, 0.1]}
NESTED["intents"] = [
    {"name": "book", "score": 0.5, "said": "tangerine"},
    {"name": "x", "score": 0.25},
]
FLAT = {"asr_confidence": 0.5, "nbest_count": 3, "nbest_first": 0.75, "nbest_margin": 0.25}
FLAT |= {
    "intents_count": 2,
    "intents_first_name": "book",
    "intents_first_score": 0.5,
    "intents_margin_score": 0.25,
}
RECORD = {"strategy": "A", "success": 1, **NESTED}
IN_CELLS = {name: json.dumps(value) if name in NESTED else value for name, value in RECORD.items()}
FORMS = {
    "lines.jsonl": lambda path: path.write_text(json.dumps(RECORD)),
    "indented.jsonl": lambda path: path.write_text(json.dumps(RECORD, indent=2)),
    "wrapped.json": lambda path: path.write_text(
        json.dumps({"page": 1, "rows": [RECORD]}, indent=1)
    ),
    "cells.csv": pl.DataFrame([IN_CELLS]).write_csv,
    "structs.parquet": pl.DataFrame([RECORD]).write_parquet,
}


@pytest.mark.parametrize("name", FORMS)
def test_nested_values_are_flattened_alike_in_a_file_and_in_a_request(engine, tmp_path, name):
    FORMS[name](tmp_path / name)
    import_log(engine, tmp_path / name)
    assert engine.decide("c", NESTED).ignored == {}
    assert labelled_log(engine).select(*FLAT).to_dicts() == [FLAT, FLAT]
    assert not any(b"tangerine" in entry.body for entry in engine.store.page(0))


def test_a_request_that_is_nested_too_deep_or_too_wide_keeps_its_other_features(engine):
    deep = 0
    for _ in range(40):
        deep = {"a": deep}
    answer = engine.decide(
        "c", {"deep": deep, "wide": dict.fromkeys(map(str, range(2000)), 1), "words": 2}
    )
    assert answer.ignored.keys() == {"deep", "wide"} and labelled_log(engine)["words"][0] == 2


def test_negative_numbers_may_be_written_as_in_a_ledger(engine, take):
    take(CALLS.head(3).with_columns(gain=pl.Series(["(3.25)", "3.25-", "1.5"])))
    assert labelled_log(engine)["gain"].to_list() == [-3.25, -3.25, 1.5]


def test_names_that_differ_in_case_are_one_strategy(start_from):
    assert len(start_from(data("../inputs/names_differ_in_case.csv")).config.strategies) == 2


def test_a_padded_code_is_a_category(start_from):
    engine = start_from(data("../inputs/zero_padded_codes.csv"))
    assert engine.config.features == {"area_code": "category"}
    assert engine.decide("c", {"area_code": "0113"}).ignored == {}


def test_a_confidence_inside_a_cell_decides_which_strategy_wins(start_from):
    retrain(engine := start_from(data("../inputs/json_in_a_cell.csv")))
    scores = [engine.score({"attributes": {"confidence": value}}) for value in (0.1, 0.9)]
    assert [each["HELP"].estimate > each["REPEAT"].estimate for each in scores] == [True, False]


@pytest.mark.parametrize("name", ["vowpal_wabbit.dsjson", "nested_features.jsonl"])
def test_the_reported_files_have_six_decisions_and_four_successes(start_from, name):
    log = labelled_log(start_from(data(f"../inputs/{name}")))
    assert (len(log), log["success"].sum(), {*log["strategy"]}) == (6, 4, {"HELP", "REPEAT"})
    if "dsjson" in name:
        assert log["propensity"].to_list() == [0.5] * 6 and log["words"][0] == 2


def test_graded_costs_are_not_guessed_at(open_engine, tmp_path):
    lines = [
        {"_label_cost": cost, "a": [1], "p": [1], "c": {"_multi": [{"_tag": "A"}]}}
        for cost in (0, -0.5)
    ]
    (tmp_path / "log.dsjson").write_text("\n".join(map(json.dumps, lines)))
    with pytest.raises(InvalidInput, match="cost of -1"):
        import_log(open_engine(AB), tmp_path / "log.dsjson")


def test_nested_words_reach_neither_the_log_nor_a_digest(engine):
    for word in ("tangerine", "lime"):  # With another digest, the second would be a conflict.
        said = {"text": {"raw": word}, "asr": {"hypothesis": word}, "people": [{"surname": word}]}
        engine.observe("c", True, features=said, event_id="e")
        engine.listen("d", text="yes", features=said, event_id="f")
    assert not any(b"tangerine" in entry.body for entry in engine.store.page(0))


def test_an_import_reads_earlier_imports_and_not_the_live_log(engine, take, monkeypatch):
    play(engine, 50, b_is_better)
    take(CALLS)
    play(engine, 50, b_is_better, seed=1)
    read, bodies = [], engine.store.bodies
    monkeypatch.setattr(engine.store, "bodies", lambda *at: read.extend(p := bodies(*at)) or p)
    assert take(CALLS).known == len(read) == 80
