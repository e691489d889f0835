"""One contract, held against SQLite and a real Redis."""

import shutil
import sqlite3
import subprocess
import threading
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nightly import labelled_log, retrain
from recovery.config import Redis
from recovery.errors import StoreRefused, StoreUnavailable
from recovery.store import Entry, open_store
from recovery.store.contract import FORMAT
from recovery.store.migration import migrate
from tests.support import AB, ROOT, b_is_better, free_port, logged, play, program, wait_for

DAY = 86_400


@pytest.fixture
def store(open_engine, store_line):
    return open_engine(store_line + AB).store


def test_appends_agree_with_a_plain_list(store):
    runs = count()

    @settings(max_examples=40)
    @given(
        st.lists(
            st.lists(
                st.tuples(st.integers(0, 9), st.sampled_from(["x", "é:\0*"]), st.sampled_from([None, 0, 1])),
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
                call, step = f"{run}{call}", None if ahead is None else max(1, steps.get(f"{run}{call}", 0) + ahead)
                entry = Entry(f"{run}-{number}", call, f'"é{len(entries)}"'.encode(), step, step and b"[%d]" % step)
                entries.append(entry)
                if entry.id not in kept and (step is None or step > steps.get(call, 0)):
                    kept[entry.id], steps[call] = entry, step or steps.get(call, 0)
                    expected.add(entry.id)
            assert store.append(entries) == expected
        assert [entry._replace(position=None) for entry in store.page(start)] == [*kept.values()]
        assert store.find([*kept, "absent"]) == {id_: entry.body for id_, entry in kept.items()}
        assert store.recall([*steps], []).histories == {call: b"[%d]" % step for call, step in steps.items() if step}
        for call in steps:
            assert store.call(call) == [entry.body for entry in kept.values() if entry.call_id == call]

    check()


def test_documents_and_the_serving_pointer(store):
    assert (store.get("a"), store.names(), store.recall([], []).serving) == (None, [], None)
    store.put("latest", b"2")
    store.put("hold", b"1")
    assert (store.names(), store.recall([], []).serving) == (["hold", "latest"], b"1")
    store.put("hold", None)
    assert store.recall([], []).serving == b"2"


def test_erasure_removes_one_call_whole(store):
    store.append([Entry("1", "gone", b"{}", 1, b"[1]"), Entry("2", "gone", b"{}"), Entry("3", "kept", b"{}")])
    store.erase(["gone"])
    assert [entry.id for entry in store.page(0)] == ["3"]
    assert (store.call("gone"), store.find(["1"]), store.recall(["gone"], []).histories) == ([], {}, {})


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


def test_migration_there_and_back_keeps_everything(engine, start_redis, tmp_path):
    play(engine, 700, b_is_better)
    engine.erase("c0-5")
    retrain(engine)
    stores = [open_store(url, tmp_path, Redis()) for url in (start_redis().url, "sqlite:///back.db")]
    migrate(engine.store, stores[0])
    play(engine, 5, b_is_better, seed=1)
    engine.erase("c0-7")
    assert migrate(engine.store, stores[0]) == migrate(*stores) == 1408
    assert stores[1].page(0) == engine.store.page(0)
    assert {n: stores[1].get(n) for n in stores[1].names()} == {n: engine.store.get(n) for n in engine.store.names()}
    stores[1].append([Entry("other", "c", b"{}")])
    with pytest.raises(StoreRefused, match="another log"):
        migrate(engine.store, stores[1])


def test_redis_stays_bounded_and_the_archive_stays_readable(open_engine, start_redis, tmp_path):
    server, sizes = start_redis("appendfsync no"), []
    engine = open_engine(f'store = "{server.url}"\n' + AB)
    first = engine.decide("early", {"note": "secret"}).decision_id
    for day in range(18):
        play(engine, 30, b_is_better, seed=day)
        retrain(engine, force=True)
        engine.store.tidy(day * DAY)
        sizes.append((server.client.dbsize(), server.client.xlen("recovery:log"), server.client.hlen("recovery:ids")))
    assert sizes[-1] == sizes[3] and sizes[-1][1] == 60
    assert server.client.hlen("recovery:documents") == 16
    assert len(labelled_log(engine)) == 541
    assert engine.versions.load(1).number == 1
    engine.label([{"decision_id": first, "label": "failure"}])
    assert labelled_log(engine)["label"][0] == "failure"
    engine.erase("early")
    assert engine.store.call("early") == [] and len(labelled_log(engine)) == 540

    shutil.rmtree(tmp_path / "recovery-archive")
    with pytest.raises(StoreRefused, match="Mount it"):
        retrain(engine)


@pytest.mark.parametrize(
    ("setting", "message"), [("maxmemory-policy allkeys-lru", "may evict"), ("appendonly no", "nothing on disk")]
)
def test_a_redis_that_may_lose_data_is_refused_unless_accepted(open_engine, start_redis, setting, message):
    config = f'store = "{start_redis(setting).url}"\n' + AB
    with pytest.raises(StoreRefused, match=message):
        open_engine(config)
    assert open_engine(config + "[redis]\naccept_data_loss = true").decide("c").logged


def test_redis_over_tls_with_a_password(open_engine, start_redis, tmp_path):
    key, certificate, port = tmp_path / "key.pem", tmp_path / "cert.pem", free_port()
    subject = ["-subj", "/CN=localhost", "-addext", "subjectAltName=IP:127.0.0.1"]
    request = [program("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", key, "-out", certificate]
    subprocess.run([*request, *subject], check=True, capture_output=True)
    tls = [f"tls-port {port}", f"tls-cert-file {certificate}", f"tls-key-file {key}", "tls-auth-clients no"]
    start_redis("requirepass sesame", *tls, password="sesame")
    config = f'store = "rediss://:%s@127.0.0.1:{port}?ssl_ca_certs={certificate}"\n' + AB
    assert open_engine(config % "sesame").decide("c").logged
    with pytest.raises(StoreUnavailable) as raised:
        open_engine(config % "hunter2")
    assert "hunter2" not in str(raised.value)


def test_sentinel_failover(open_engine, start_redis):
    master = start_redis("repl-diskless-sync-delay 0")
    replica = start_redis(f"replicaof 127.0.0.1 {master.port}")
    wait_for(lambda: replica.client.info()["master_link_status"] == "up")
    watch = [f"sentinel monitor main 127.0.0.1 {master.port} 1", "sentinel down-after-milliseconds main 500"]
    sentinel = start_redis(*watch, "sentinel failover-timeout main 2000", sentinel=True)
    wait_for(lambda: [s for s in sentinel.client.sentinel_slaves("main") if s.get("master-link-status") == "ok"])
    engine = open_engine(f'store = "redis+sentinel://127.0.0.1:{free_port()},127.0.0.1:{sentinel.port}/main/0"\n' + AB)
    before = [engine.decide("c").decision_id for _ in range(20)]
    wait_for(lambda: replica.client.xlen("recovery:log") == 20)
    master.stop()
    assert engine.decide("c").degraded
    after = wait_for(lambda: engine.decide("d").decision_id)
    assert [event.id for event in logged(engine.store) if event.call_id] == [*before, after]


def test_a_newer_format_is_refused_and_left_alone(open_engine, start_redis, tmp_path):
    open_engine().close()
    with sqlite3.connect(tmp_path / "recovery.db") as connection:
        connection.execute(f"PRAGMA user_version = {FORMAT + 1}")
    connection.close()
    content = (tmp_path / "recovery.db").read_bytes()
    (server := start_redis()).client.set("recovery:format", FORMAT + 1)
    for line in ("", f'store = "{server.url}"\n'):
        with pytest.raises(StoreRefused, match="Upgrade"):
            open_engine(line + AB)
    assert (tmp_path / "recovery.db").read_bytes() == content
    assert server.client.keys() == [b"recovery:format"]


def test_another_programs_database_is_refused(open_engine, tmp_path):
    sqlite3.connect(tmp_path / "recovery.db").execute("CREATE TABLE theirs (x)").connection.close()
    with pytest.raises(StoreRefused, match="another program"):
        open_engine()


def test_a_store_of_format_1_opens_whole(open_engine, tmp_path):
    """The fixture must never be written anew: it stands for what users have stored."""
    fixture = ROOT / "tests" / "recovery" / "format-1"
    shutil.copy(fixture / "store.db", tmp_path / "recovery.db")
    engine = open_engine((fixture / "config.toml").read_text())
    assert len({type(event) for event in logged(engine.store)}) == 8
    assert dict(labelled_log(engine).group_by("label").len().rows()) == {"failure": 25, "not_user": 1, "success": 17}
    assert engine.versions.numbers() == [1, 2] and engine.versions.held() == 1
    assert engine.score({"words": 7})["B"].estimate == pytest.approx(0.44710205)
    assert engine.ground("new", {"confidence": 0.9}).model_version == 1
    assert engine.choose("ask", "new", {"step": 1}).values.keys() == {"x", "y"}
    assert engine.decide("c0-1").logged and retrain(engine).version == 3
