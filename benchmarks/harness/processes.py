"""Real server processes on loopback, for the benchmarks and the tests."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import httpx
import psutil
import redis
from prometheus_client.parser import text_string_to_metric_families
from redis.backoff import NoBackoff
from redis.retry import Retry

KEYS = {"bot": "bot-key-7f3a", "analyst": "analyst-key-91c2", "admin": "admin-key-d40e"}
TWILIO_TOKEN = "twilio-token-55ab"
ENV = os.environ | {f"RECOVERY_{role.upper()}_KEY": key for role, key in KEYS.items()}
ENV |= {"TWILIO_AUTH_TOKEN": TWILIO_TOKEN}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(httpx.TransportError, redis.RedisError):
            if result := condition():
                return result
        time.sleep(0.03)
    raise AssertionError(f"still not so after {seconds} s")


def command(*arguments):
    return [sys.executable, "-m", "service.cli", *map(str, arguments)]


def peak_megabytes(process):
    """Waits for a process.

    Its own peak is polled, since `wait4` would count its parent's memory at the fork.
    """
    peak = 0
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, psutil.Process(process.pid).memory_info().rss)
        time.sleep(0.01)
    return peak / 1e6


def measured(folder, *arguments):
    """A command's seconds, and its peak memory in MB."""
    start = time.perf_counter()
    with subprocess.Popen(command(*arguments), cwd=folder, stdout=subprocess.DEVNULL) as process:
        peak = peak_megabytes(process)
    assert process.returncode == 0
    return f"{time.perf_counter() - start:.1f}", f"{peak:,.0f}"


class Server:
    """`others` are the configs of further bots."""

    def __init__(self, config, workers=1, before=(), others=(), env=None):
        self.config, self.port = Path(config), free_port()
        self._workers, self._before, self._others, self._env = workers, before, others, env
        self.url, self.log = (
            f"http://127.0.0.1:{self.port}",
            self.config.with_suffix(f".{self.port}.log"),
        )
        self.bot, self.analyst, self.admin = (
            httpx.Client(
                base_url=self.url,
                headers={"Authorization": f"Bearer {key}"},
                timeout=30,
                verify=False,
            )
            for key in KEYS.values()
        )
        self.start()

    def start(self):
        arguments = command(
            "serve", "--config", self.config, "--port", self.port, "--workers", self._workers
        )
        arguments += [f"--config={other}" for other in self._others]
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                [*self._before, *arguments],
                env=self._env or ENV,
                stdout=log,
                stderr=log,
                process_group=0,
            )
        try:
            wait_for(lambda: self.process.poll() is not None or self._listening())
        except BaseException:
            self.kill()
            raise
        assert self.process.poll() is None, self.log.read_text()

    def _listening(self):
        listening = [
            w for w in self.workers() if any(c.status == "LISTEN" for c in w.net_connections())
        ]
        return len(listening) == self._workers and self.bot.get("/healthz").raise_for_status()

    def workers(self):
        found = []
        for child in psutil.Process(self.process.pid).children():
            with suppress(psutil.Error):
                found += [child] if "--multiprocessing-fork" in child.cmdline() else []
        return found

    def decide(self, call_id, features=None, under="", **fields):
        response = self.bot.post(
            f"{under}/v1/decisions", json={"call_id": call_id, "features": features or {}, **fields}
        )
        assert response.status_code == 200, response.text
        return response.json()

    def metrics(self, **options):
        """Each metric's total over its labels."""
        totals = Counter()
        for family in text_string_to_metric_families(self.analyst.get("/metrics", **options).text):
            for sample in family.samples:
                totals[sample.name] += sample.value
        return totals

    def kill(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def stop(self):
        for client in (self.bot, self.analyst, self.admin):
            client.close()
        self.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(10)
        self.kill()


class RedisServer:
    """Durable, unless the settings say otherwise."""

    DURABLE = ("appendonly yes", "appendfsync always", 'save ""')

    def __init__(self, folder, *settings, sentinel=False, **client):
        self.port, self._sentinel = free_port(), sentinel
        self.url, self._file = (
            f"redis://127.0.0.1:{self.port}",
            folder / f"redis-{self.port}" / "redis.conf",
        )
        self._file.parent.mkdir()
        lines = [
            f"port {self.port}",
            "bind 127.0.0.1",
            f"dir {self._file.parent}",
            *(() if sentinel else self.DURABLE),
        ]
        self._file.write_text("\n".join([*lines, *settings, ""]))
        self.client = redis.Redis(
            "127.0.0.1", self.port, socket_timeout=2, retry=Retry(NoBackoff(), 0), **client
        )
        self.start()

    def start(self):
        arguments = ["redis-server", self._file, *(["--sentinel"] if self._sentinel else [])]
        self.process = subprocess.Popen(arguments, stdout=subprocess.DEVNULL)
        wait_for(self.client.ping)

    def stop(self):
        self.process.kill()
        self.process.wait()
