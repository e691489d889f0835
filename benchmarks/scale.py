"""A contact centre's log: what a night, a command and a page cost as it grows, and what bots do.

Name the parts to run, or none for all: nights, commands, pages, archive, postgres, chats, bots.
The largest log takes 17 GB and a quarter of an hour to make. Set LOGS to a folder to keep them.
"""

import os
import tempfile
import time
from contextlib import ExitStack, closing
from datetime import date, timedelta
from functools import partial
from pathlib import Path

import polars as pl
import psutil

from benchmarks.common import CONFIG, fill, open_line, run_parts, seconds, situations, table
from benchmarks.harness.postgres import PostgresServer
from benchmarks.harness.processes import RedisServer, Server, measured
from nightly import retrain
from recovery import Engine, events

SIZES = (1_000_000, 10_000_000)
DAY = 33_000  # decisions, at a million a month
_TEMPORARY = tempfile.TemporaryDirectory()
LOGS = Path(os.environ.get("LOGS", _TEMPORARY.name))


def log_of(size):
    if not (folder := LOGS / str(size)).exists():
        folder.mkdir()
        with open_line(folder) as engine:
            fill(engine, size)
    return folder


def next_night(folder, day=DAY, **options):
    with Engine.open(folder / "recovery.toml") as engine:
        fill(engine, day, seed=engine.store.position(), days=(0.9, 0), unreported=0.1, **options)
    return measured(folder, "nightly")


def nights():
    for size in SIZES:
        folder = log_of(size)
        with Engine.open(folder / "recovery.toml") as engine:
            engine.store.shelf.remove(engine.store.shelf.names())
        rows = [("with no partitions", *measured(folder, "nightly"))]
        rows += [("after a day", *next_night(folder)) for _ in range(3)]
        table([f"night, {size:,} decisions", "seconds", "peak MB"], rows)


def commands():
    for size in SIZES:
        folder = log_of(size)
        measured(folder, "nightly")
        past = ({"strategy": s, "success": y, **f} for f, s, y in situations(1000, seed=1))
        pl.DataFrame(past).write_csv(folder / "past.csv")
        lines = ["report", "evaluate", "export log.parquet", "check", "import past.csv"]
        lines += ["import --undo", f"erase call-0-{time.time_ns() % 100_000}", "set-aside"]
        table(
            [f"command, {size:,} decisions", "seconds", "peak MB"],
            ((line, *measured(folder, *line.split())) for line in lines),
        )


def time_pages(title, config):
    with Engine.open(config) as engine:
        newest = engine.decide("shown", next(situations(1))[0]).decision_id
        oldest = events.decoder.decode(engine.store.page(0, 1)[0].body)
    long_ago = date.today() - timedelta(80)
    filters = ["", "strategy=S3&label=success&state=place", f"to={long_ago}", "state=nowhere"]
    filters += ["label=sampled", "label=unknown&reason=uniform", f"search={oldest.call_id}"]
    paths = ["", "/questions", "/strategies/S1", "/what-if?f0=1", "/labelling", "/versions"]
    paths += [f"/decisions?{query}" for query in filters]
    paths += [f"/decisions/{id_}" for id_ in (newest, oldest.id)]
    with ExitStack() as stack:
        stack.callback((server := Server(config)).stop)

        def get(path):
            server.analyst.get(f"/dashboard{path}").raise_for_status()

        def row(path):
            first, *later = (1000 * seconds(get, path) for _ in range(5))
            return path or "/", f"{first:.0f}", f"{max(later):.0f}"

        table([title, "first visit, ms", "slowest of 4 more"], map(row, paths))


def pages():
    measured(folder := log_of(SIZES[-1]), "nightly")
    time_pages(f"page, {SIZES[-1]:,} decisions", folder / "recovery.toml")


def archive():
    """A year of 2,000 decisions a day, archived each night."""
    (folder := LOGS / f"archive-{time.time_ns()}").mkdir()
    with ExitStack() as stack:
        stack.callback((redis := RedisServer(folder)).stop)
        (config := folder / "recovery.toml").write_text(f'store = "{redis.url}"\n' + CONFIG)
        with Engine.open(config) as engine:
            for ago in range(365, 0, -1):
                fill(engine, 2000, seed=ago, days=(ago + 1, ago))
                engine.store.tidy(time.time() - ago * 86_400)
        rows = [("with no partitions", *measured(folder, "nightly"))]
        rows += [("after a day", *next_night(folder, 2000))]
        table(["night, on Redis with a year's archive", "seconds", "peak MB"], rows)
        time_pages("page, on Redis with a year's archive", config)


def postgres():
    (folder := LOGS / f"postgres-{time.time_ns()}").mkdir()
    with ExitStack() as stack:
        stack.callback((server := PostgresServer()).remove)
        rows = [("migrate from SQLite", *measured(log_of(SIZES[0]), "migrate", server.url))]
        (config := folder / "recovery.toml").write_text(f'store = "{server.url}"\n' + CONFIG)
        rows += [("night, with no partitions", *measured(folder, "nightly"))]
        rows += [("night, after a day", *next_night(folder))]
        rows += [("erase", *measured(folder, "erase", "call-0-9"))]
        table([f"on PostgreSQL, {SIZES[0]:,} decisions", "seconds", "peak MB"], rows)
        measured(folder, "nightly")
        [(size,)] = server.sql("SELECT pg_database_size('line0')")
        table(["its size"], [[f"{size / 1e9:.1f} GB"]])
        time_pages("page, on PostgreSQL", config)


def chats():
    """Each user's id serves a hundred calls."""
    (folder := LOGS / f"chats-{time.time_ns()}").mkdir()
    with open_line(folder) as engine:
        fill(engine, SIZES[0], callers=5000)
    rows = [("with no partitions", *measured(folder, "nightly"))]
    rows += [("after a day", *next_night(folder, callers=5000))]
    table([f"night, {SIZES[0]:,} decisions of 5,000 users", "seconds", "peak MB"], rows)


def bots():
    """Each has a model, and has answered a decision and shown a page."""
    with tempfile.TemporaryDirectory() as folder, closing(open_line(folder)) as engine:
        fill(engine, 2000, days=(0.1, 0))
        retrain(engine)
        configs = [Path(folder, f"bot{at}.toml") for at in range(21)]
        for config in configs:
            config.write_text('store = "sqlite:///{bot}.db"\n' + CONFIG)
            measured(folder, "migrate", f"sqlite:///{config.stem}.db")
        table(["bots", "MB resident", "idle, % of a core"], map(partial(idle, configs), (1, 21)))


def idle(configs, count):
    with ExitStack() as stack:
        stack.callback((server := Server(configs[0], others=configs[1:count])).stop)
        for under in [f"/bots/{config.stem}" for config in configs] if count > 1 else [""]:
            server.decide("c", under=under)
            server.analyst.get(f"{under}/dashboard/versions").raise_for_status()
        processes = [psutil.Process(server.process.pid), *server.workers()]
        [process.cpu_percent() for process in processes]
        time.sleep(10)
        load = sum(process.cpu_percent() for process in processes)
        return count, f"{sum(p.memory_info().rss for p in processes) / 1e6:.0f}", f"{load:.0f}"


if __name__ == "__main__":
    run_parts(nights, commands, pages, archive, postgres, chats, bots)
