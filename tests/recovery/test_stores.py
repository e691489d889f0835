"""One contract, held against SQLite, and a real Redis, PostgreSQL and PgBouncer."""

import threading
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recovery.store.base import Entry
from tests.support import AB


@pytest.fixture
def store(open_engine, store_line):
    return open_engine(store_line + AB).store


def test_appends_agree_with_a_plain_list(store):
    runs = count()

    @settings(max_examples=40)
    @given(
        st.lists(
            st.lists(
                st.tuples(
                    st.integers(0, 9),
                    st.sampled_from(["x", "é:\0*"]),
                    st.sampled_from([None, 0, 1]),
                ),
                min_size=1,
                max_size=4,
            ),
            max_size=5,
        )
    )
    def check(batches):
        run, start, kept, steps = next(runs), store.position(), {}, {}
        for batch in batches:
            entries, expected = [], set()
            for number, call, ahead in batch:
                call, step = (
                    f"{run}{call}",
                    None if ahead is None else max(1, steps.get(f"{run}{call}", 0) + ahead),
                )
                entry = Entry(
                    f"{run}-{number}",
                    call,
                    f'"é{len(entries)}"'.encode(),
                    step,
                    step and b"[%d]" % step,
                )
                entries.append(entry)
                if entry.id not in kept and (step is None or step > steps.get(call, 0)):
                    kept[entry.id], steps[call] = entry, step or steps.get(call, 0)
                    expected.add(entry.id)
            assert store.append(entries) == expected
        assert [entry._replace(position=0) for entry in store.page(start)] == [*kept.values()]
        assert store.find([*kept, "absent"]) == {id_: entry.body for id_, entry in kept.items()}
        assert store.recall([*steps], []).histories == {
            call: b"[%d]" % step for call, step in steps.items() if step
        }
        for call in steps:
            assert [e.body for e in store.call(call)] == [
                entry.body for entry in kept.values() if entry.call_id == call
            ]

    check()


def test_documents_and_the_serving_pointer(store):
    assert (store.get("a"), store.names(), store.recall([], []).serving) == (None, [], None)
    store.put("latest", b"2")
    store.put("hold", b"1")
    assert (store.names(), store.recall([], []).serving) == (["hold", "latest"], b"1")
    store.put("hold", None)
    assert store.recall([], []).serving == b"2"


def test_a_document_is_added_only_once(store):
    assert [store.add("version/1", body) for body in (b"first", b"second")] == [True, False]
    assert store.get("version/1") == b"first"


def test_removal_takes_a_call_whole(store):
    store.append(
        [Entry("1", "gone", b"{}", 1, b"[1]"), Entry("2", "gone", b"{}"), Entry("3", "kept", b"{}")]
    )
    store.remove([entry.position for entry in store.call("gone")])
    assert [entry.id for entry in store.page(0)] == ["3"]
    assert (store.call("gone"), store.find(["1"]), store.recall(["gone"], []).histories) == (
        [],
        {},
        {},
    )


def test_a_lock_has_one_holder(store):
    inside, most = [], []

    def hold():
        with store.lock("job"):
            inside.append(1)
            threading.Event().wait(0.05)
            most.append(len(inside))
            inside.pop()

    threads = [threading.Thread(target=hold) for _ in range(4)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    assert most == [1] * 4
