"""Logged decisions over HTTP, under wrk on loopback.

The server has one core; wrk and the store's server share another. Set STORES to try only some.

Name the parts to run, or none for all: throughput, latency, outage, memory, size.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from itertools import repeat
from pathlib import Path
from statistics import median

import httpx
import psutil

from benchmarks.common import CONFIG, fill, open_line, run_parts, seconds, situations, table
from benchmarks.harness.postgres import PostgresServer
from benchmarks.harness.processes import (
    ENV,
    KEYS,
    RedisServer,
    Server,
    free_port,
    measured,
    wait_for,
)
from nightly import retrain
from recovery.config.schema import RedisSection
from recovery.log.migration import migrate
from recovery.store.base import Entry
from recovery.store.opening import open_store

SERVER_CORE, OTHER_CORE = ("taskset", "-c", "0"), ("taskset", "-c", "1")
STORES = os.environ.get("STORES", "SQLite Redis PostgreSQL").split()
FEATURES = next(situations(1, seed=1))[0]


def wrk(url, duration, connections=32, pause=0):
    script = [
        "-s",
        Path(__file__).with_name("load.lua"),
        f"{url}/v1/decisions",
        "--",
        json.dumps(FEATURES),
        KEYS["bot"],
    ]
    arguments = [
        *OTHER_CORE,
        "wrk",
        "-t1",
        f"-c{connections}",
        f"-d{duration}s",
        *script,
        str(pause),
    ]
    result = json.loads(subprocess.check_output(arguments, text=True).splitlines()[-1])
    assert not result["errors"], result
    return result | {"rate": result["requests"] / result["seconds"]}


def degraded(server):
    lines = server.analyst.get("/metrics").text.splitlines()
    return next(
        int(float(line.split()[1])) for line in lines if line.startswith("recovery_degraded_total")
    )


@contextmanager
def ours(kind="SQLite", rows=11_000, before=SERVER_CORE, grow=None):
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        host = None
        with open_line(folder) as engine:
            fill(engine, rows)
            if grow:
                retrain(engine)
                grow(engine.store)
            if kind == "Redis":
                stack.callback((host := RedisServer(folder)).stop)
            elif kind == "PostgreSQL":
                stack.callback((host := PostgresServer()).remove)
            if host:
                process = psutil.Process(host.process.pid)
                for each in (process, *process.children()):
                    with suppress(psutil.NoSuchProcess):
                        each.cpu_affinity([1])
                migrate(engine.store, open_store(host.url, folder, RedisSection()))
                engine.config.path.write_text(f'store = "{host.url}"\n' + CONFIG)
        if not grow:
            measured(folder, "nightly")
        os.sync()  # Or the filling would reach the disk in mid-measurement.
        stack.callback((server := Server(folder / "recovery.toml", before=before)).stop)
        server.host = host
        wrk(server.url, 1)
        yield server


@contextmanager
def assembled(store, threads):
    url = f"http://127.0.0.1:{free_port()}"
    options = ["--threads", str(threads), "-b", url.removeprefix("http://"), "--log-level", "error"]
    arguments = [
        *SERVER_CORE,
        sys.executable,
        "-m",
        "gunicorn",
        *options,
        "benchmarks.assembled:app",
    ]
    with subprocess.Popen(arguments, env=ENV | {"STORE": store}) as process:
        try:
            wait_for(lambda: httpx.get(url, timeout=60).status_code)
            wrk(url, 1)
            yield url
        finally:
            process.terminate()


def throughput():
    """The baseline gets the best of three thread counts."""
    rows = []
    for kind in STORES:
        with ours(kind) as server:
            own, theirs = [], {}
            for threads in (1, 4, 16):
                store = (
                    server.host.url
                    if server.host
                    else str(server.config.with_name(f"theirs-{threads}.db"))
                )
                with assembled(store, threads) as url:
                    theirs[threads] = wrk(url, 5)["rate"]
                own.append(wrk(server.url, 5)["rate"])
            best = max(theirs, key=theirs.get)
            rates = (
                f"{median(own):,.0f}",
                f"{theirs[best]:,.0f} ({best} threads)",
                f"{median(own) / theirs[best]:.2f}x",
            )
            rows.append((kind, *rates, degraded(server)))
    table(
        ["store", "ours, a second", "Flask, gunicorn and Vowpal Wabbit", "lead", "degraded"], rows
    )


def latency():
    """The server is not pinned here, so the nightly job competes for both cores, as in use."""
    rows = []
    for kind, size in zip(STORES, repeat(200_000)):
        with ours(kind, size, before=()) as server:
            for state in ("alone", "during the nightly job"):
                if state != "alone":
                    server.config.write_text(
                        server.config.read_text() + "[nightly]\nevery_minutes = 0.02\n"
                    )
                    children = psutil.Process(server.process.pid).children
                    wait_for(
                        lambda children=children: any("night" in c.cmdline() for c in children())
                    )
                found = wrk(server.url, 15, connections=20, pause=18)
                rows.append(
                    (
                        kind,
                        state,
                        f"{found['rate']:,.0f}",
                        f"{found['p50']:.2f}",
                        f"{found['p99']:.2f}",
                        degraded(server),
                    )
                )
    table(["store", "", "requests a second", "p50, ms", "p99, ms", "degraded"], rows)


def outage():
    with ours("Redis") as server:
        server.host.process.send_signal(signal.SIGSTOP)
        slowest = 0.0
        for at in range(200):
            slowest = max(slowest, seconds(server.decide, f"c{at}", FEATURES))
            time.sleep(0.02)
        server.host.process.send_signal(signal.SIGCONT)
    table(["slowest of 200 decisions while Redis is frozen"], [[f"{1000 * slowest:.0f} ms"]])


def memory():
    with ours() as server:
        [worker], rows, done = server.workers(), [], 0
        for target in (100_000, 500_000, 1_000_000):
            for _ in range(60):
                done += wrk(server.url, 10)["requests"] if done < target else 0
            rows.append((f"{done:,}", f"{worker.memory_info().rss / 1e6:.0f}"))
    table(["requests", "worker, MB resident"], rows)


def size():
    def grow(store):
        """With copies of one logged decision, under scattered call ids."""
        body = store.page(0, 1)[0].body
        for start in range(0, 10_000_000, 5000):
            store.append(
                [
                    Entry(
                        f"{at:028x}", f"{at // 5000 * 2654435761 % 2**32:08x}-{at}", body, 1, b"[1]"
                    )
                    for at in range(start, start + 5000)
                ]
            )

    with ours() as small, ours(grow=grow) as large:
        rates = [[wrk(server.url, 5)["rate"] for server in (small, large)] for _ in range(3)]
    table(
        ["decisions stored", "a second"],
        zip(
            ["11,000", "10,000,000"],
            (f"{median(r):,.0f}" for r in zip(*rates, strict=True)),
            strict=True,
        ),
    )


if __name__ == "__main__":
    run_parts(throughput, latency, outage, memory, size)
