"""Runs the commands that stand in `deploy/`, on a fresh install and with no inherited variables.

There is no container engine and no systemd here, so their paths, hosts and ports become our own.
"""

import configparser
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
import yaml

from benchmarks.harness.inputs import ROOT
from benchmarks.harness.postgres import PASSWORD, find
from benchmarks.harness.processes import ENV, free_port, wait_for
from tests.support import AB, program

pytestmark = pytest.mark.slow

DEPLOY = ROOT / "deploy"
GIVEN = {name: key for name, key in ENV.items() if re.fullmatch("RECOVERY_.*_KEY", name)}
GIVEN |= {"RECOVERY_REDIS_PASSWORD": "redis-password", "RECOVERY_POSTGRES_PASSWORD": PASSWORD}


def instructions(name):
    text = (DEPLOY / "Dockerfile").read_text().replace("\\\n", "")
    return re.findall(f"(?m)^{name} (.*)", text)


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    """Gives the folder that stands for the image's root, with Python in `venv`."""
    root = tmp_path_factory.mktemp("image")
    subprocess.run([sys.executable, "-m", "venv", root / "venv"], check=True)
    (root / "source").mkdir()
    for *sources, target in map(str.split, instructions("COPY")):
        for source in (ROOT / name for name in sources):
            (shutil.copytree if source.is_dir() else shutil.copy)(source, f"{root}{target}")
    [build] = instructions("RUN")
    without_user = build.partition("&& useradd")[0].replace("/source", f"{root}/source")
    path = f"{root}/venv/bin:{os.environ['PATH']}"
    subprocess.run(without_user, shell=True, check=True, env=os.environ | {"PATH": path})
    return root


@contextmanager
def running(command, folder, env):
    with subprocess.Popen(command, cwd=folder, env=env, process_group=0) as process:
        try:
            yield process
        finally:
            process.terminate()
            try:
                assert process.wait(20) == 0
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                raise


def assert_logs_a_decision(port, key):
    def decide():
        url, headers = f"http://127.0.0.1:{port}/v1/decisions", {"Authorization": f"Bearer {key()}"}
        return httpx.post(url, json={"call_id": "c"}, headers=headers).json()["logged"]

    wait_for(lambda: httpx.get(f"http://127.0.0.1:{port}/readyz").is_success)
    wait_for(decide)


def run_container(image, folder, variables):
    port, env = free_port(), {"PATH": f"{image}/venv/bin:/bin", **variables}
    [command], [health] = instructions("CMD"), instructions("HEALTHCHECK CMD")
    command = json.loads(command.replace("0.0.0.0", f"127.0.0.1 --port {port}"))
    health = json.loads(health.replace("8000", str(port)))
    with running(command, folder, env):
        assert_logs_a_decision(port, lambda: variables.get("RECOVERY_BOT_KEY") or key_in(folder))
        subprocess.run(health, env=env, check=True)
        subprocess.run(["recovery", "report"], cwd=folder, env=env, check=True)
    assert subprocess.run(health, env=env, capture_output=True).returncode


def key_in(folder):
    return re.search("RECOVERY_BOT_KEY=(.*)", (folder / "recovery.keys").read_text())[1]


def services(name, **ours):
    text = re.sub(r"\$\{(\w+):.\}", lambda m: GIVEN.get(m[1], '""'), (DEPLOY / name).read_text())
    for theirs, own in ours.items():
        text = text.replace(theirs, own)
    return yaml.safe_load(text)["services"]


def is_healthy(service, port_option=""):
    _, line = service["healthcheck"]["test"]
    env = os.environ | service["environment"]
    env["PATH"] += f":{Path(find('pg_isready')).parent}"
    line = line.replace("redis-cli", f"redis-cli {port_option}")
    return subprocess.run(line, shell=True, env=env, capture_output=True).returncode == 0


def test_the_dockerfile(image, tmp_path):
    run_container(image, tmp_path, {})
    assert (tmp_path / "recovery.db").exists()


def test_compose_with_redis(image, tmp_path):
    program("redis-server")
    port, found = free_port(), services("compose.yaml")
    (tmp_path / "recovery.toml").write_text(f'store = "redis://127.0.0.1:{port}"\n' + AB)
    command = [*found["redis"]["command"], "--port", str(port), "--bind", "127.0.0.1"]
    with running(command, tmp_path, os.environ):
        wait_for(lambda: is_healthy(found["redis"], f"-p {port}"))
        run_container(image, tmp_path, found["recovery"]["environment"])


def test_compose_with_postgres(image, postgres, tmp_path):
    found = services(
        "compose.postgres.yaml", **{"@postgres": "@127.0.0.1", "5432": str(postgres.port)}
    )
    given = found["postgres"]["environment"]
    user = given["POSTGRES_USER"]
    postgres.sql(f"CREATE ROLE {user} LOGIN PASSWORD '{given['POSTGRES_PASSWORD']}'")
    postgres.sql(f"CREATE DATABASE {user} OWNER {user}")
    assert is_healthy(found["postgres"])
    run_container(image, tmp_path, found["recovery"]["environment"])
    assert postgres.sql("SELECT count(*) > 0 FROM recovery_log", user) == [(True,)]


def test_the_systemd_unit(image, tmp_path):
    unit = configparser.ConfigParser(interpolation=None)
    text = (DEPLOY / "recovery.service").read_text()
    unit.read_string(text.replace("/opt/recovery", f"{image}/venv"))
    port, service = free_port(), unit["Service"]
    subprocess.run(shlex.split(service["ExecStartPre"]), cwd=tmp_path, env={}, check=True)
    with running([*shlex.split(service["ExecStart"]), f"--port={port}"], tmp_path, {}):
        assert_logs_a_decision(port, lambda: key_in(tmp_path))
