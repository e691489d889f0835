import asyncio
import signal
import socket
import subprocess
import sys

import pytest

from nightly import labelled_log
from recovery.client import AsyncClient, Client
from tests.support import AB, ENV, KEYS, free_port, logged, wait_for


@pytest.fixture
def silent_url():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"


def test_any_failure_gives_the_fallback(silent_url, serve):
    server = serve()
    failures = [(silent_url, "k", {}), (f"http://127.0.0.1:{free_port()}", "k", {}), (server.url, "wrong", {})]
    for url, key, features in [
        *failures,
        (server.url, KEYS["bot"], {"x": [1]}),
        (server.url, KEYS["bot"], {"x": object()}),
    ]:
        client = Client(url, key, deadline=0.1, fallback="Pardon?")
        decision = client.decide("c", features)
        assert (decision.prompt, decision.reason, decision.logged) == ("Pardon?", "client_fallback", False)
        client.close(0.1)


def test_the_async_client_leaves_the_loop_free_while_it_waits(silent_url):
    async def main():
        client = AsyncClient(silent_url, "k", deadline=0.3)
        waiting = asyncio.create_task(client.decide("c"))
        await asyncio.sleep(0.01)
        assert not waiting.done()
        assert (await waiting).reason == "client_fallback"
        await client.close(0)

    asyncio.run(main())


def test_no_report_is_dropped_in_silence(caplog):
    lost = []
    client = Client(f"http://127.0.0.1:{free_port()}", "k", queue_size=2, on_drop=lost.append)
    for _ in range(3):
        client.observe("c", True)
    client.observe("c", "perhaps")
    assert client.dropped == 2
    client.close(0.1)
    assert client.dropped == len(lost) == caplog.text.count("was dropped") == 4


def test_turns_missed_in_an_outage_arrive_later_and_once(serve, open_engine):
    server = serve()
    with Client(server.url, KEYS["bot"], deadline=5) as client:
        assert client.decide("c").logged
        server.kill()
        assert client.decide("c").reason == "client_fallback"
        client.observe("c", True)
        client.end("c")
        server.start()
        assert client.flush(30)
    engine = open_engine()
    assert labelled_log(engine)["label"].to_list() == ["failure"]
    assert len(logged(engine.store)) == 4


def test_a_decision_that_came_too_late_is_not_credited(serve, open_engine):
    server = serve(AB)
    [worker] = server.workers()
    with Client(server.url, KEYS["bot"], deadline=0.1) as client:
        worker.send_signal(signal.SIGSTOP)
        assert client.decide("c").reason == "client_fallback"
        worker.send_signal(signal.SIGCONT)
        client.observe("c", True)
    engine = open_engine()
    assert wait_for(lambda: labelled_log(engine)["label"].to_list()) == ["not_played"]


def test_a_client_and_an_engine_work_after_a_fork(serve, open_engine, tmp_path):
    script = """
import os
from recovery import Engine
from recovery.client import Client
engine, client = Engine.open("recovery.toml", deadline=20), Client(deadline=20)
assert engine.decide("parent").logged and client.decide("parent").logged
if os.fork() == 0:
    client.end("child")
    os._exit(not (engine.decide("child").logged and client.decide("child", turn=5).logged and client.flush()))
assert os.wait()[1] == 0
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=ENV | {"RECOVERY_URL": serve().url}, check=True)
    assert len(open_engine().store.call("child")) == 3
