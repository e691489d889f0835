"""Real processes are killed, frozen and starved.

Whatever was acknowledged must be there exactly once.
"""

import signal
import socket
import sqlite3
import subprocess
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from itertools import count

import httpx
import psutil
import pytest

from benchmarks.harness.inputs import logged
from benchmarks.harness.processes import ENV, Server, command, wait_for
from nightly import labelled_log, retrain
from recovery.events import Decided, Outage
from tests.support import AB, b_is_better, cli, play, request_head

FRESH = {"Connection": "close"}  # So that requests spread over the workers.


@contextmanager
def traffic(server, clients=4):
    """Decisions, each retried under its `event_id` until it is acknowledged as logged."""
    acknowledged, failures, stop, numbers = [], [], threading.Event(), count()

    def send(body):
        try:
            response = server.bot.post("/v1/decisions", json=body, headers=FRESH)
        except httpx.TransportError as error:
            return failures.append(error)
        return response.raise_for_status().json()["decision_id"] or False

    def work():
        while not stop.is_set() and (number := next(numbers)) < 20_000:
            body = {"call_id": f"t{number // 3}", "event_id": f"e{number}"}
            while not (decision_id := send(body)) and not stop.wait(0.02):
                pass
            acknowledged.extend([decision_id] if decision_id else [])

    with ThreadPoolExecutor(clients) as pool:
        running = [pool.submit(work) for _ in range(clients)]
        try:
            wait_for(lambda: len(acknowledged) > 30)
            yield acknowledged, failures
        finally:
            stop.set()
        [future.result() for future in running]


def more(acknowledged):
    target = len(acknowledged) + 30
    wait_for(lambda: len(acknowledged) > target)


def assert_each_once(engine, acknowledged):
    counts = Counter(event.id for event in logged(engine.store, Decided))
    assert [counts[id_] for id_ in acknowledged] == [1] * len(acknowledged)
    assert max(counts.values()) == 1


def test_killing_the_server_and_then_a_worker(serve, open_engine, store_line):
    server = serve(store_line + AB, workers=2)
    with traffic(server) as (acknowledged, failures):
        orphans = server.workers()
        server.process.kill()
        wait_for(
            lambda: all(not w.is_running() or w.status() == psutil.STATUS_ZOMBIE for w in orphans)
        )
        server.start()
        more(acknowledged)
        for _ in range(2):
            victim = max(server.workers(), key=psutil.Process.create_time)
            victim.kill()
            wait_for(lambda v=victim: v not in server.workers() and server._listening())
        more(acknowledged)
    assert failures
    assert_each_once(open_engine(store_line + AB), acknowledged)


def test_killing_redis(serve, open_engine, start_redis):
    redis = start_redis()
    server = serve(config := f'store = "{redis.url}"\n' + AB)
    with traffic(server) as (acknowledged, failures):
        redis.stop()
        wait_for(lambda: server.decide("during")["degraded"])
        redis.start()
        more(acknowledged)
    assert not failures
    assert_each_once(engine := open_engine(config), acknowledged)
    assert logged(engine.store, Outage)


@contextmanager
def locked(server, _):
    connection = sqlite3.connect(server.config.with_name("recovery.db"), isolation_level=None)
    connection.execute("BEGIN EXCLUSIVE")
    yield
    connection.close()


@contextmanager
def disk_full(server, _):
    [worker] = server.workers()
    worker.rlimit(psutil.RLIMIT_FSIZE, (1, psutil.RLIM_INFINITY))
    yield
    worker.rlimit(psutil.RLIMIT_FSIZE, (psutil.RLIM_INFINITY, psutil.RLIM_INFINITY))


@contextmanager
def silent(_, redis):
    redis.process.send_signal(signal.SIGSTOP)
    yield
    redis.process.send_signal(signal.SIGCONT)


@contextmanager
def memory_full(_, redis):
    redis.client.config_set("maxmemory", 1)
    yield
    redis.client.config_set("maxmemory", 0)


@contextmanager
def down_while_a_worker_starts(server, redis):
    time.sleep(0.6)  # For the worker to put its model aside.
    redis.stop()
    [worker] = server.workers()
    worker.kill()
    wait_for(lambda: worker not in server.workers() and server._listening())
    server.decide("c")
    yield
    redis.start()


@pytest.mark.parametrize(
    "fault", [locked, disk_full, silent, memory_full, down_while_a_worker_starts]
)
def test_without_its_store_it_answers_from_the_last_model_and_then_resumes(
    serve, open_engine, start_redis, fault
):
    redis = None if fault in (locked, disk_full) else start_redis()
    config = (f'store = "{redis.url}"\n' if redis else "") + "[policy]\nexplore = 0\n" + AB
    config += '[strategies.END]\nforce = "nonu_in_a_row >= 3"\nends_call = true'
    play(engine := open_engine(config), 200, b_is_better)
    retrain(engine)
    server = serve(config)
    first = wait_for(lambda: server.decide("c", turn=1)["decision_id"])
    with fault(server, redis):
        answers = [server.decide("c", turn=turn) for turn in (2, 3)]
        assert [
            (a["strategy"], a["degraded"], a["logged"], a["model_version"]) for a in answers
        ] == [
            ("B", True, False, 1),
            ("END", True, False, 1),
        ]
        labels = [{"decision_id": first, "label": "not_user"}]
        for path, body in {
            "turns": {"call_id": "d", "understood": True},
            "calls/end": {"call_id": "d"},
            "labels": labels,
        }.items():
            response = server.admin.post(f"/v1/{path}", json=body)
            assert (response.status_code, response.headers["Retry-After"]) == (503, "1")
        assert [server.bot.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 503]
    wait_for(lambda: server.bot.get("/readyz").is_success)
    wait_for(lambda: server.bot.post("/v1/calls/end", json={"call_id": "c", "turns": 5}).is_success)
    assert server.analyst.get(f"/v1/decisions/{first}").json()["label"] in ("unknown", "failure")
    assert [d.id for d in logged(engine.store, Decided) if d.call_id == "c" and d.turn == 1] == [
        first
    ]


def test_concurrent_duplicates_and_turns_across_workers(serve, open_engine, store_line):
    server = serve(store_line + AB, workers=2)

    def send(number):
        body = {"call_id": "one", "event_id": f"e{number // 4}"}
        return wait_for(
            lambda: (
                (a := server.bot.post("/v1/decisions", json=body, headers=FRESH).json())["logged"]
                and a
            )
        )

    with ThreadPoolExecutor(12) as pool:
        answers = [*pool.map(send, range(200))]
    assert all(answer == answers[at - at % 4] for at, answer in enumerate(answers))
    assert [
        d.features["nonu_in_a_row"] for d in logged(open_engine(store_line + AB).store, Decided)
    ] == [*range(1, 51)]


def test_metrics_add_up_across_workers(serve, engine):
    play(engine, 100, b_is_better)
    engine.decide("open")
    retrain(engine)
    server = serve(workers=2)
    for at in range(60):
        server.bot.post("/v1/decisions", json={"call_id": f"m{at}"}, headers=FRESH)
    for _ in range(4):
        totals = server.metrics(headers=FRESH)
        assert totals["recovery_decisions_total"] == totals["recovery_request_seconds_count"] == 60
        assert totals["recovery_unknown_labels"] == totals["recovery_model_version"] == 1
        assert totals["recovery_model_age_seconds"] > 0 and "recovery_degraded_total" in totals


def test_sigterm_lets_a_request_under_way_finish(serve, open_engine):
    server, body = serve(), b'{"call_id": "last"}'
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        connection.sendall(request_head(len(body)) + body[:5])
        server.decide("first")
        server.process.terminate()
        time.sleep(0.5)
        connection.sendall(body[5:])
        assert connection.recv(4096).startswith(b"HTTP/1.1 200")
    assert server.process.wait(20) == 0
    assert labelled_log(open_engine())["call_id"].to_list() == ["first", "last"]


def test_a_reload_drops_no_request_and_a_broken_config_is_not_loaded(serve, open_engine):
    server = serve(workers=2)

    def prompts():
        return {
            server.bot.post(
                "/v1/decisions",
                json={"call_id": f"p{next(calls)}", "exclude": ["B"]},
                headers=FRESH,
            ).json()["prompt"]
            for _ in range(8)
        }

    calls = count()
    with traffic(server) as (acknowledged, failures):
        server.config.write_text(AB.replace("Say it again.", "Once more?"))
        server.process.send_signal(signal.SIGHUP)
        wait_for(lambda: prompts() == {"Once more?"})
        server.config.write_text(AB + 'when = "nonsense >"')
        wait_for(lambda: "not reloaded" in server.log.read_text())
        more(acknowledged)
    assert not failures
    old = server.workers()
    [worker.kill() for worker in old]
    wait_for(lambda: not {*old} & {*server.workers()} and server._listening())
    assert prompts() == {"Once more?"}
    assert_each_once(open_engine(), acknowledged)


def test_a_busy_port_is_an_error(serve, tmp_path):
    assert "already in use" in cli("serve", "--port", serve().port, cwd=tmp_path, code=1)


def test_killing_the_nightly_job_frees_its_lock(open_engine, store_line, tmp_path):
    engine = open_engine(store_line + AB)
    play(engine, 100, b_is_better)
    retrain(engine)
    play(engine, 10, b_is_better, seed=1)
    stall = (
        "import nightly.learning.methods as l, service.cli as c; l.fit = lambda *_: "
        "(print(flush=True), input()); c.main()"
    )
    with subprocess.Popen(
        [command()[0], "-c", stall, "nightly"], cwd=tmp_path, env=ENV, stdin=-1, stdout=-1
    ) as job:
        assert job.stdout.readline() == b"\n"
        job.kill()
    assert engine.decide("x").model_version == 1
    assert retrain(engine).version == 2
    assert len(logged(engine.store, Decided)) == 111


def test_a_damaged_version_is_passed_over(serve, open_engine, store_line, tmp_path):
    engine = open_engine(store_line + AB)
    play(engine, 100, b_is_better)
    retrain(engine)
    play(engine, 10, b_is_better, seed=1)
    retrain(engine)
    name = "version/00000002"
    engine.store.put(name, engine.store.get(name).replace(b'"optimism":1', b'"optimism":7'))
    server = serve(store_line + AB)
    assert server.decide("c")["model_version"] == 1
    assert "Version 2 is damaged" in cli("check", cwd=tmp_path, code=1)
    assert server.admin.post("/v1/rollback", json={"version": 2}).status_code == 409
    assert retrain(engine).version == server.decide("d")["model_version"] == 3


def test_two_servers_catch_up_on_a_missed_night_once(open_engine, store_line, request):
    engine = open_engine(store_line + AB, clock=(datetime.now(UTC) - timedelta(days=3)).timestamp)
    play(engine, 100, b_is_better)
    servers = [Server(engine.config.path) for _ in range(2)]
    [request.addfinalizer(server.stop) for server in servers]

    def training(server):
        with suppress(psutil.Error):
            return any(
                "service.server.jobs" in child.cmdline()
                for child in psutil.Process(server.process.pid).children()
            )

    wait_for(lambda: engine.versions.numbers() and not any(map(training, servers)), 120)
    assert engine.versions.numbers() == [1]
    assert [server.decide("c")["model_version"] for server in servers] == [1, 1]
