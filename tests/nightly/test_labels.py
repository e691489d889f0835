import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nightly import labelled_log
from nightly.labelling.log import Log
from nightly.labelling.lookup import Lookup
from recovery.errors import NotFound
from recovery.events import Outage
from recovery.log import records
from tests.support import AB


def run(engine, script, call="c"):
    """Decide, Understood, Not understood, X denies, End, Hang up, Succeed, Outage.

    Digits are turns.
    """
    ids = []
    for word in script.split():
        number = int(word[1:]) if word[1:] else None
        if word[0] == "D":
            ids.append(engine.decide(call, turn=number).decision_id)
        elif word[0] in "UNX":
            engine.observe(
                call, word[0] != "N", turn=number, denies_previous=word[0] == "X", confidence=0.7
            )
        elif word[0] in "EHS":
            engine.end(call, turns=number, hung_up=word[0] == "H", success=word[0] == "S" or None)
        else:
            engine.store.append(
                [records.entry(Outage(id="o", since=engine.clock(), time=engine.clock()))]
            )
    return ids


@pytest.mark.parametrize(
    ("script", "labels"),
    [
        ("D U", "success"),
        ("D N", "failure"),
        ("N D N D U E", "failure success"),
        ("D1 D2 D5 E9", "failure success success"),
        ("D3 H4", "success"),
        ("D3 H3", "failure"),
        ("D H", "failure"),
        ("D U H", "success"),
        ("D U X", "failure"),
        ("D U U X", "success"),
        ("D2 X4 E4", "failure"),
        ("U D", "unknown"),
        ("D3 E3", "unknown"),
        ("D2 D3 D6", "unknown unknown unknown"),
        ("D2 D3 E", "unknown unknown"),
        ("D1 D2 S", "unknown unknown"),
        ("N1 D1 N2 D2", "failure unknown"),
        ("D D E7", "unknown unknown"),
        ("D1 D1 U2", "not_played success"),
        ("E5 U4 D3", "success"),
        ("D1 U2 D2 U3", "failure success"),
        ("D1 O D4 E5", "unknown success"),
        ("D O U", "unknown"),
        ("D1 O U2", "success"),
    ],
)
def test_the_table(engine, script, labels):
    ids = run(engine, script)
    assert labelled_log(engine)["label"].to_list() == labels.split()
    story = Lookup(engine.store, engine.config).call("c")
    assert [story.labels[id_].label for id_ in ids] == labels.split()


def test_the_latest_correction_wins_and_a_batch_is_all_or_nothing(engine):
    [decision] = run(engine, "D U E")
    for label, success in [("failure", 0), ("not_user", None), ("success", 1)]:
        engine.label([{"decision_id": decision, "label": label}])
        assert labelled_log(engine).select("label", "success", "label_source").row(0) == (
            label,
            success,
            "reviewed",
        )
    with pytest.raises(NotFound, match="nope"):
        engine.label(
            [
                {"decision_id": decision, "label": "failure"},
                {"decision_id": "nope", "label": "failure"},
            ]
        )
    assert labelled_log(engine)["label"].to_list() == ["success"]


@pytest.mark.parametrize(
    ("success", "y"),
    [("correct", [0, 0]), ("understood", [0, 1]), ("confidence", [0, 0.7]), ("call", [1, 1])],
)
def test_what_counts_as_success(open_engine, success, y):
    engine = open_engine(AB + f'[policy]\nsuccess = "{success}"')
    run(engine, "D D U X")
    engine.end("c", success=True)
    assert Log.read(engine.store, engine.config)["recovery"].rows["y"].to_list() == y


def test_neither_order_nor_sparseness_changes_a_label(engine):
    @settings(max_examples=60)
    @given(
        st.lists(st.booleans(), min_size=1, max_size=7), st.booleans(), st.booleans(), st.randoms()
    )
    def check(understood, sparse, hung_up, random):
        call = f"call-{engine.store.position()}"
        script = [
            f"{'U' if ok else 'D'}{turn}"
            for turn, ok in enumerate(understood, 1)
            if not (ok and sparse)
        ]
        script.append(f"{'H' if hung_up else 'E'}{len(understood)}")
        random.shuffle(script)
        ids = run(engine, " ".join(script), call)
        after = ["success" if ok else "failure" for ok in understood[1:]] + [
            "failure" if hung_up else "unknown"
        ]
        labels = Lookup(engine.store, engine.config).call(call).labels
        assert [labels[id_].label for id_ in ids] == [
            after[int(word[1:]) - 1] for word in script if word[0] == "D"
        ]

    check()
