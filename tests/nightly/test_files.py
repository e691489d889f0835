import json
import math
from datetime import UTC, datetime

import polars as pl
import pytest
import xlsxwriter

from nightly import coefficients, labelled_log, retrain
from nightly.files import export
from nightly.files.corrections import import_labels
from nightly.files.importing import import_log
from nightly.files.sheet import Reading
from nightly.labelling.lookup import Lookup
from recovery.errors import InvalidInput, NotFound, StoreUnavailable
from recovery.models.layouts import exported
from tests.support import AB, b_is_better, play

CLEAN = """call_id,timestamp,strategy,success,turn,score,loud,state
c1,2026-03-14T09:30:00,A,0,2,1234.5,true,café
c1,2026-03-14T09:31:00,A,1,3,,false,ask
c2,2026-03-15T17:05:00,B,1,1,-0.25,true,
"""
FRAME = pl.read_csv(CLEAN.encode(), try_parse_dates=True)
TEXTS = {
    "semicolons and decimal commas": CLEAN.replace(",", ";")
    .replace("1234.5", "1.234,5")
    .replace("0.25", "0,25"),
    "a real minus sign": CLEAN.replace("-0.25", "−0.25"),
    "tabs": CLEAN.replace(",", "\t"),
    "title and empty rows": "Calls, March\n\n" + CLEAN.replace("\nc2", "\n,,,,,,,\n\nc2") + "\n\n",
    "old Mac lines": CLEAN.replace("\n", "\r"),
    "restyled header": CLEAN.replace(
        "call_id,timestamp,strategy,success,turn,score",
        "Call ID,Timestamp,Strategy,Success,Turn,Score",
    ),
    "spellings": CLEAN.replace("A,0", " a ,No")
    .replace(",1,3,,", ",YES,3,N/A,")
    .replace("true", "Y")
    .replace("1234.5", '"1,234.5"'),
    "day first": CLEAN.replace("2026-03-14T", "14.03.2026 ").replace("2026-03-15T", "15.03.2026 "),
    "month first": CLEAN.replace("2026-03-14T09", "3/14/26 9").replace(
        "2026-03-15T17:05:00", "3/15/26 5:05 PM"
    ),
    "month names": CLEAN.replace("2026-03-14T", "14 Mar 2026 ").replace(
        "2026-03-15T17:05:00", '"March 15, 2026 17:05"'
    ),
    "offsets": CLEAN.replace("T09:30:00", "T11:30:00+02:00")
    .replace(":31:00", ":31:00Z")
    .replace("T17:05:00", " 12:05:00-0500"),
}


def write_xlsx(path):
    with xlsxwriter.Workbook(path) as book:
        book.add_worksheet("Notes").write("A1", "Read me")
        (sheet := book.add_worksheet("Calls")).write("A1", "March")
        FRAME.write_excel(book, sheet, position="A3")


WRITERS = {
    **{
        f"{name}.csv": lambda path, text=text: path.write_bytes(text.encode())
        for name, text in TEXTS.items()
    },
    **{
        f"{code}.csv": lambda path, code=code: path.write_bytes(CLEAN.encode(code))
        for code in ("utf-8-sig", "utf-16", "cp1252")
    },
    "epoch.csv": FRAME.with_columns(pl.col("timestamp").dt.epoch("ms")).write_csv,
    "log.jsonl": FRAME.write_ndjson,
    "array.json": FRAME.write_json,
    "nan.jsonl": lambda path: path.write_text(
        FRAME.write_ndjson().replace('"score":null', '"score":NaN')
    ),
    "log.parquet": FRAME.select(FRAME.columns[::-1]).write_parquet,
    "log.xlsx": write_xlsx,
}


@pytest.fixture
def take(engine, tmp_path):
    def take(text, **reading):
        (tmp_path / "log.csv").write_text(text)
        return import_log(engine, tmp_path / "log.csv", reading=Reading(**reading))

    return take


@pytest.mark.parametrize("name", WRITERS)
def test_every_form_of_a_file_is_the_same_file(engine, take, tmp_path, name):
    WRITERS[name](tmp_path / name)
    assert import_log(engine, tmp_path / name).added == 3
    assert labelled_log(engine).select(
        "strategy", "success", "score", "loud", "state", "timestamp"
    ).rows() == [
        ("A", 0, 1234.5, True, "café", datetime(2026, 3, 14, 9, 30, tzinfo=UTC)),
        ("A", 1, None, False, "ask", datetime(2026, 3, 14, 9, 31, tzinfo=UTC)),
        ("B", 1, -0.25, True, None, datetime(2026, 3, 15, 17, 5, tzinfo=UTC)),
    ]
    assert take(CLEAN)[:2] == (0, 3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("A,1", "A,perhaps"), "row 3, column `success`: 'perhaps'"),
        (
            "Title\n\n" + CLEAN.replace("\nc2", "\n\nc2").replace(",B,", ",C,"),
            "row 7, column `strategy`: 'C'",
        ),
        (CLEAN.replace(",B,", ",,"), "row 4, column `strategy`: the cell is empty"),
        (CLEAN.replace("2026-03-15T", "soon "), "row 4, column `timestamp`"),
        (CLEAN.replace("ask", "ask,more"), "row 3: it has 9 cells"),
        (
            CLEAN.replace("2026-03-14T", "01/02/2026 ").replace("2026-03-15T", "02/02/2026 "),
            "row 2.*--dates",
        ),
        ('strategy,success,x\nA,1,"1,234"\n', "row 2, column `x`.*--decimal"),
        ("strategy,success,x\n" + "A,1,5\n" * 9 + "A,1,five\n", "row 11, column `x`: 'five'"),
        ("strategy,success,x\nA,1,inf\n", "row 2, column `x`"),
        ("strategy,success,propensity\nA,1,0\n", "row 2, column `propensity`"),
        ("strategy,success,allowed\nA,1,B\n", "row 2, column `allowed`"),
        ("strategy,success,x,x\nA,1,1,2\n", "two columns"),
        ("arm,click\nA,1\n", "no column `strategy`.*--column"),
        ("strategy,success\n", "no rows"),
        ("", "empty"),
    ],
)
def test_errors_name_row_and_column_and_import_nothing(engine, take, text, message):
    with pytest.raises(InvalidInput, match=message):
        take(text)
    assert engine.store.position() == 0


def test_options_settle_what_is_ambiguous(engine, take):
    columns = {"strategy": "Arm", "success": "click"}
    take(
        "Arm;click;timestamp;x;junk\nA;1;01/02/2026;1,234;q\n",
        columns=columns,
        ignore=["junk"],
        decimal="comma",
        dates="day-first",
    )
    [row] = labelled_log(engine).to_dicts()
    assert (row["x"], row["timestamp"].month, "junk" in row) == (1.234, 2, False)


def test_identical_rows_are_separate_decisions_and_a_longer_file_adds_only_its_new_ones(take):
    header = "strategy,success\n"
    assert [take(header + "A,1\n" * count)[:2] for count in (3, 3, 5)] == [(3, 0), (0, 3), (2, 3)]


def test_an_import_cut_short_counts_for_nothing_until_it_is_run_again(engine, take, monkeypatch):
    text, append = (
        "strategy,success,x\n" + "".join(f"A,{at % 2},{at}\n" for at in range(2500)),
        engine.store.append,
    )

    def fill_up(entries):
        if engine.store.position():
            raise StoreUnavailable("full")
        return append(entries)

    with monkeypatch.context() as patch, pytest.raises(StoreUnavailable):
        patch.setattr(engine.store, "append", fill_up)
        take(text)
    assert engine.store.position() > 0 and len(labelled_log(engine)) == 0
    take(text)
    assert labelled_log(engine)["x"].to_list() == [*range(2500)]


def test_import_derives_the_built_ins_that_the_engine_would(engine, take):
    for turn, strategy in [(2, "A"), (3, "A"), (4, "B"), (7, "A")]:
        engine.decide("live", turn=turn, played=strategy, timestamp="2026-03-14T09:30:00Z")
    take(
        "call_id,turn,strategy,success,timestamp\n"
        + "".join(f"old,{t},{s},1,2026-03-14 09:30\n" for t, s in zip("2347", "AABA", strict=True))
    )
    features = labelled_log(engine).drop(export.OWN_COLUMNS, strict=False)
    assert features.width == 10 and features[:4].rows() == features[4:].rows()


def test_import_derives_only_what_the_columns_determine(engine, take):
    take("call_id,strategy,success\nc,A,0\nc,B,1\n")
    assert labelled_log(engine).drop(export.OWN_COLUMNS, strict=False).to_dicts()[1] == {
        "nonu_count": 2,
        "last_strategy": "A",
        "repeats": 1,
    }


@pytest.mark.parametrize("suffix", ["csv", "tsv", "jsonl", "parquet"])
def test_an_export_imports_elsewhere_and_never_doubles_its_own_log(
    engine, open_engine, tmp_path, suffix
):
    play(engine, 30, b_is_better)
    engine.decide("=cmd()", {"note": "=1+1", "label": "-x", "=name": -3})
    export.write(original := labelled_log(engine), path := tmp_path / f"out.{suffix}", export.LOG)
    assert import_log(engine, path).added == 0
    import_log(other := open_engine('store = "sqlite:///other.db"\n' + AB), path)
    kept = [
        "call_id",
        "strategy",
        "success",
        "propensity",
        "allowed",
        "noise",
        "note",
        "feature:label",
        "nonu_count",
    ]
    assert labelled_log(other).select(kept).rows() == original.select(kept).rows()
    assert labelled_log(other).width == original.width
    if suffix == "csv":
        cells = path.read_text().replace("\n", ",").split(",")
        assert {"'=cmd()", "'=1+1", "'-x", "'=name", "-3"} <= {*cells}


def test_corrections_arrive_as_a_file(engine, tmp_path):
    play(engine, 2, b_is_better)
    first, second = labelled_log(engine)["decision_id"]
    (path := tmp_path / "labels.csv").write_text(
        f"Decision ID;Label\n{first};Not user\nnope;success\n"
    )
    with pytest.raises(InvalidInput, match="row 3, column `Decision ID`"):
        import_labels(engine, path)
    assert "reviewed" not in labelled_log(engine)["label_source"]
    path.write_text(path.read_text().replace("nope", second))
    assert import_labels(engine, path) == 2
    assert labelled_log(engine)["label"].to_list() == ["not_user", "success"]


def test_an_export_gives_corrections_only_for_rows_marked_as_reviewed(engine, tmp_path):
    play(engine, 3, b_is_better)
    export.write(log := labelled_log(engine), path := tmp_path / "log.csv", export.LOG)
    with pytest.raises(
        InvalidInput, match=r"row 2, column `label_source`: 'automatic'. Write `reviewed`"
    ):
        import_labels(engine, path)
    export.write(
        log.head(1).with_columns(label=pl.lit("not_user"), label_source=pl.lit("Reviewed")),
        path,
        export.LOG,
    )
    assert import_labels(engine, path) == 1
    assert labelled_log(engine)["label_source"].to_list() == ["reviewed", "automatic", "automatic"]


def test_a_score_can_be_recomputed_by_hand_from_the_export(engine):
    play(
        engine,
        1500,
        lambda s, f: 0.15 + 0.4 * (f["words"] > 4) + 0.3 * (s == "B" and f["noise"] > 0),
    )
    retrain(engine)
    model, features = (
        json.loads(exported(export.chosen_version(engine, None)))["recovery"],
        {"words": 7, "noise": 0.4},
    )

    def value(factor):
        v = features.get(factor["input"]["feature"], factor["input"]["if_missing"])
        v = (
            v > factor["above"]
            if "above" in factor
            else min(max(v, factor.get("low", 0)), factor.get("high", 1))
        )
        return (v - factor["centre"]) / factor["scale"]

    fit = model["by_name"]["B"]
    x = [math.prod(map(value, model["terms"][column])) for column in fit["columns"]]
    eta = sum(a * b for a, b in zip(x, fit["coefficients"], strict=True))
    pairs = [(i, j) for i in range(len(x)) for j in range(i + 1)]
    variance = sum(
        v * x[i] * x[j] * (1 if i == j else 2)
        for v, (i, j) in zip(fit["covariance"], pairs, strict=True)
    )
    score = engine.score(features)["B"]
    assert (score.estimate, score.upper) == pytest.approx(
        [1 / (1 + math.exp(-eta - z * variance**0.5)) for z in (0, 1.96)]
    )
    step = coefficients(engine).filter(pl.col("term") == "words > 4", pl.col("strategy").is_null())
    assert step["lower"].item() > 2


def test_a_changed_config_does_not_make_an_old_file_new(open_engine, take, tmp_path):
    take(CLEAN)
    edits = '[nightly]\ntimezone = "Asia/Tokyo"\n[features]\nscore = "category"\nturn = "category"'
    assert import_log(open_engine(AB + edits), tmp_path / "log.csv").added == 0


def test_every_reader_leaves_out_an_unfinished_import(engine, take, monkeypatch):
    append = engine.store.append
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(
            engine.store, "append", lambda e: 1 / 0 if engine.store.position() else append(e)
        )
        take("call_id,strategy,success\nc,A,1\n")
    [entry] = engine.store.call("c")
    lookup = Lookup(engine.store, engine.config)
    assert (len(labelled_log(engine)), lookup.call("c").events, lookup.newest(10)) == (0, [], [])
    with pytest.raises(NotFound):
        lookup.decision(entry.id)
    with pytest.raises(NotFound):
        engine.label([{"decision_id": entry.id, "label": "failure"}])
