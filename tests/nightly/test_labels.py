from datetime import UTC, datetime
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nightly import labelled_log
from nightly.labelling.lookup import Lookup
from nightly.partitions.log import Log
from recovery.errors import InvalidInput, NotFound
from recovery.events import Outage
from recovery.log import records
from recovery.simulation.line import Clock
from tests.support import AB


def run(engine, script, call="c"):
    """Decide, Understood, Not understood, X denies, End, Hang up, Succeed, Outage, Refused.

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
        elif word[0] == "R":
            with pytest.raises(InvalidInput):
                engine.decide(call, turn=number, exclude=["no such strategy"])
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
        ("D1 O H", "unknown"),
        ("D1 O H1", "failure"),
        ("D1 U2 O U4", "unknown"),
        ("U D E3", "unknown"),
        ("U1 U2 D3 U5", "unknown"),
        ("D1 R2 E5", "unknown"),
        ("D1 R2 D2 E5", "failure success"),
        ("D1 U2 R2 U3", "unknown"),
        ("D1 R7 E9", "success"),
        ("D R U", "unknown"),
        ("D H U", "failure"),
        ("D1 H U1 U2", "failure"),
        ("D1 H1 D1 U2", "failure success"),
        ("D2 H2 U1 U2 U3", "failure"),
        ("U1 U2 E2 D1 H1", "failure"),
        ("D1 H1 E5", "failure"),
        ("D1 U2 H2 D2", "failure failure"),
        ("U1 D1 U2 O U3", "unknown"),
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


FATES = st.sampled_from(["sent"] * 6 + ["lost", "repeated", "late", "refused"])
TURNS = st.lists(st.tuples(st.sampled_from("UUDX"), FATES), min_size=1, max_size=6)


def true_label(kinds, at, hung_up):
    """U is understood, D is not, and X is understood and denies the turn before."""
    if at + 1 == len(kinds):
        return "failure" if hung_up else "unknown"
    return "failure" if kinds[at + 1] == "D" or kinds[at + 2 : at + 3] == ["X"] else "success"


def test_a_mishap_may_make_a_label_unknown_but_never_wrong(open_engine):
    clock, serial = Clock(1.8e9), count()
    engine = open_engine(clock=clock)
    known = []

    def deliver(call, kind, fields, is_refused=False):
        clock.now += 1
        if is_refused:
            with pytest.raises(InvalidInput):
                deliver(call, kind, fields | {"text": 5})
        elif kind == "D":
            return engine.decide(call, **fields).decision_id
        else:
            engine.observe(call, True, denies_previous=kind == "X", **fields)

    def lose():
        clock.now += 1
        outage = Outage(id=f"o{next(serial)}", since=clock.now, time=clock.now, cause="restart")
        engine.store.append([records.entry(outage)])

    def play_call(call, turns, style, hung_up, slow):
        def stamp():
            moment = datetime.fromtimestamp(clock.now + 1 - slow, UTC)
            return {"event_id": f"e{next(serial)}", "timestamp": moment}

        ids, late = {}, []
        for at, (kind, fate) in enumerate(turns):
            naming = {"counted": {}, "ids": {"turn_id": f"t{at}"}}.get(style, {"turn": at + 1})
            fields = stamp() | naming
            if style == "failures only" and kind == "U":
                clock.now += 1
            elif fate == "lost":
                lose()
            elif fate == "late" and kind != "D":
                clock.now += 1
                late.append((kind, fields))
            else:
                for _ in range(2 if fate == "repeated" else 1):
                    ids[at] = deliver(call, kind, fields, fate == "refused")
        ending = stamp()
        clock.now += 1
        engine.end(call, turns=len(turns), hung_up=hung_up, **ending)
        kinds = [kind for kind, _ in turns]
        return {id_: true_label(kinds, at, hung_up) for at, id_ in ids.items() if id_}, late

    @settings(max_examples=400)
    @given(
        st.lists(
            st.tuples(TURNS, st.booleans(), st.sampled_from([40, 86_400])), min_size=1, max_size=2
        ),
        st.sampled_from(["numbered", "failures only", "counted", "ids"]),
        st.sampled_from([0, 60]),
    )
    def check(calls, style, slow):
        call, truth, late = f"user-{next(serial)}", {}, []
        for turns, hung_up, pause in calls:
            labels, delayed = play_call(call, turns, style, hung_up, slow)
            truth |= labels
            late += delayed
            clock.now += pause
        for kind, fields in late:
            deliver(call, kind, fields)
        labels = Lookup(engine.store, engine.config).call(call).labels
        is_smooth = all(fate in ("sent", "repeated") for turns, *_ in calls for _, fate in turns)
        for id_, true in truth.items():
            assert labels[id_].label in ([true] if is_smooth else [true, "unknown"])
            known.append(labels[id_].label != "unknown")
        everything.update({id_: labels[id_].label for id_ in truth})

    everything = {}
    check()
    assert sum(known) > len(known) / 2
    assert dict(labelled_log(engine).select("decision_id", "label").iter_rows()) == everything
