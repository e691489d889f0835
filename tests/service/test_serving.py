"""A running server outlasts cleaners, stalled clients and changes to its settings."""

import json
import os
import shutil
import socket
import time
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx
import pytest

from benchmarks.harness import processes
from benchmarks.harness.processes import KEYS, Server, wait_for
from nightly import labelled_log, night
from nightly.analysis.findings import stored_findings
from service.http.keys import VARIABLES
from tests.support import AB, b_is_better, cli, play, program, request_head


def test_it_outlasts_the_removal_of_its_temporary_folder(serve, engine):
    server = serve()
    [worker] = server.workers()
    [folder] = {
        Path(found.path).parent for found in worker.memory_maps() if "/counter_" in found.path
    }
    play(engine, 100, b_is_better)

    shutil.rmtree(folder, ignore_errors=True)
    assert server.analyst.get("/dashboard").is_success
    server.config.write_text(
        AB.replace("Say it again.", "Once more?") + "[nightly]\nevery_minutes = 0.02"
    )
    wait_for(lambda: server.decide(f"c{time.time()}", exclude=["B"])["prompt"] == "Once more?")
    wait_for(engine.versions.numbers)
    assert server.metrics()["recovery_decisions_total"] > 0

    shutil.rmtree(folder, ignore_errors=True)
    worker.kill()
    wait_for(lambda: worker not in server.workers() and server._listening())
    assert server.decide("new worker", exclude=["B"])["prompt"] == "Once more?"


def connections(server, stack, count):
    return [
        stack.enter_context(socket.create_connection(("127.0.0.1", server.port), 30))
        for _ in range(count)
    ]


def test_stalled_clients_block_nobody_and_are_hung_up_on(serve):
    server = serve()
    with ExitStack() as stack:
        stalled = connections(server, stack, 600)
        for connection in stalled:
            connection.sendall(request_head(99) + b'{"call')
        assert all(server.decide(f"c{at}")["strategy"] for at in range(20))
        assert {connection.recv(100) for connection in stalled} == {b""}
    wait_for(lambda: "stalled in mid-request" in server.log.read_text())


@pytest.mark.parametrize("limits", ["256:4096", "256:256"], ids=["raised", "fixed"])
def test_idle_connections_block_nobody_under_a_low_limit_of_open_files(configure, request, limits):
    server = Server(configure(), before=[program("prlimit"), f"--nofile={limits}"])
    request.addfinalizer(server.stop)
    with ExitStack() as stack:
        connections(server, stack, 400)
        headers = {"Authorization": f"Bearer {KEYS['bot']}"}
        answer = httpx.post(
            f"{server.url}/v1/decisions", json={"call_id": "c"}, headers=headers, timeout=10
        )
        assert answer.json()["strategy"]
        wait_for(lambda: server.decide("d")["logged"])
    assert ("idle the longest" in server.log.read_text()) == (limits == "256:256")


def test_a_rejected_reload_shows_in_the_metrics_until_it_is_mended(serve):
    server = serve()
    for text, rejected in [(AB + 'when = "nonsense >"', 1), (AB, 0)]:
        server.config.write_text(text)
        wait_for(lambda rejected=rejected: server.metrics()["recovery_reload_rejected"] == rejected)


@pytest.mark.parametrize("loaded_into_the_shell", [False, True])
def test_a_key_is_rotated_with_no_gap(serve, tmp_path, monkeypatch, loaded_into_the_shell):
    def write_keys(**changes):
        keys = {VARIABLES[role]: key for role, key in KEYS.items()} | changes
        (tmp_path / "recovery.keys").write_text(
            "".join(f"{name}={key}\n" for name, key in keys.items())
        )

    def works(key):
        return server.bot.get("/metrics", headers={"Authorization": f"Bearer {key}"}).is_success

    write_keys()
    if not loaded_into_the_shell:
        monkeypatch.setattr(processes, "ENV", dict(os.environ))
    server = serve()
    write_keys(RECOVERY_BOT_KEY_2="new")
    wait_for(lambda: works("new"))
    assert works(KEYS["bot"])
    write_keys(RECOVERY_BOT_KEY="new")
    wait_for(lambda: not works(KEYS["bot"]))
    write_keys(RECOVERY_BOT_KEY="")
    wait_for(lambda: server.metrics()["recovery_reload_rejected"] == 1)
    assert works("new")


def test_a_cookie_is_worthless_after_logging_out(serve):
    server = serve(workers=2)
    with httpx.Client(base_url=server.url) as first, httpx.Client(base_url=server.url) as second:
        for browser in (first, second):
            browser.post("/dashboard/login", data={"key": KEYS["admin"]})
        stolen = {"Cookie": f"recovery_session={first.cookies['recovery_session']}"}
        form = {
            "token": first.get("/dashboard")
            .text.partition('name="token" value="')[2]
            .partition('"')[0]
        }
        roll_back = {
            "url": f"{server.url}/dashboard/versions",
            "data": form | {"release": "yes"},
            "headers": stolen,
        }
        assert httpx.post(**roll_back).status_code == 303
        first.post("/dashboard/logout", data=form)
        assert {httpx.post(**roll_back).status_code for _ in range(4)} == {401}
        assert second.get("/dashboard").is_success


def test_an_overdue_job_shows_in_check_the_overview_and_the_metrics(serve, open_engine, tmp_path):
    engine = open_engine(clock=(datetime.now(UTC) + timedelta(days=365)).timestamp)
    play(engine, 50, b_is_better)
    night(engine)
    with engine.store.lock("nightly"):  # As a job that hangs would hold it.
        server = serve()
        assert "overdue" in cli("check", cwd=tmp_path, code=1)
        assert "overdue" in server.analyst.get("/dashboard").text
        assert server.metrics()["recovery_nightly_overdue"] == 1
    wait_for(lambda: server.metrics()["recovery_nightly_overdue"] == 0)


def test_an_odd_feature_is_left_out_and_named(serve, open_engine):
    server = serve(config := AB + '[features]\nwords = "number"\nstate = "category"')
    for call in range(3):
        server.decide(f"junk{call}", {f"name_{call}_{at}": 1 for at in range(1000)})
    odd = {"words": "four", "n_best": {}, "long": "x" * 5000, "": 1, "huge": "HUGE"}
    body = json.dumps({"call_id": "c", "features": {"state": "ask", **odd}}).replace(
        '"HUGE"', "1e999"
    )
    answer = server.bot.post("/v1/decisions", content=body).json()
    assert answer["logged"] and answer["ignored"].keys() == odd.keys()
    assert labelled_log(open_engine(config))["state"][-1] == "ask"
    assert "`words` was ignored in 1 recent decision. The feature" in cli(
        "check", cwd=server.config.parent
    )


@pytest.mark.parametrize("call_id", ["/sessions/7", "a//b/", "line\nbreak", "é?#%"])
def test_any_call_can_be_erased(serve, open_engine, call_id):
    server = serve()
    wait_for(lambda: server.decide(call_id)["logged"])
    escaped = "".join(f"%{byte:02X}" for byte in call_id.encode())
    assert server.admin.delete(f"/v1/erasures/{escaped}").status_code == 200
    assert len(labelled_log(open_engine())) == 0


@pytest.mark.slow
def test_counts_follow_the_log_with_no_visit(serve, engine):
    play(engine, 40, b_is_better)
    night(engine)
    serve()
    play(engine, 5, b_is_better, seed=1)
    wait_for(lambda: stored_findings(engine.store).decisions == 45, seconds=120)
    assert stored_findings(engine.store).analysed == 40
