"""Stores that a release wrote.

The fixtures must never be written anew: they stand for what users have.
"""

import shutil
import sqlite3
from contextlib import closing

import pytest
import redis

from benchmarks.harness.inputs import ROOT, logged
from benchmarks.harness.processes import wait_for
from nightly import labelled_log, night, retrain
from recovery.errors import StoreRefused
from recovery.log.migration import migrate
from recovery.store.base import FORMAT
from tests.support import AB, b_is_better, files_holding, play

FIXTURES = ROOT / "tests" / "recovery" / "format-1"
CONFIG = (FIXTURES / "config.toml").read_text()


def label_counts(engine):
    return dict(labelled_log(engine).group_by("label").len().rows())


@pytest.fixture
def old_redis(start_redis, tmp_path):
    shutil.copy(FIXTURES / "redis" / "dump.rdb", tmp_path)
    shutil.copytree(FIXTURES / "redis" / "recovery-archive", tmp_path / "recovery-archive")
    server = start_redis(f"dir {tmp_path}", "appendonly no", "rdbcompression no")
    server.client.config_set("appendonly", "yes")
    wait_for(lambda: not server.client.info()["aof_rewrite_in_progress"])
    return server


def test_a_sqlite_store_of_format_1_opens_whole(open_engine, tmp_path):
    shutil.copy(FIXTURES / "store.db", tmp_path / "recovery.db")
    engine = open_engine(CONFIG)
    assert len({type(event) for event in logged(engine.store)}) == 8
    assert label_counts(engine) == {"failure": 25, "not_user": 1, "success": 17}
    assert engine.versions.numbers() == [1, 2] and engine.versions.held() == 1
    assert engine.score({"words": 7})["B"].estimate == pytest.approx(0.44710205)
    assert engine.ground("new", {"confidence": 0.9}).model_version == 1
    assert engine.choose("ask", "new", {"step": 1}).values.keys() == {"x", "y"}
    assert engine.decide("c0-1").logged and retrain(engine).version == 3


def test_a_redis_store_of_format_1_opens_whole(open_engine, old_redis):
    engine = open_engine(f'store = "{old_redis.url}"\n' + CONFIG)
    assert (len(logged(engine.store)), engine.store.position()) == (633, 634)
    assert label_counts(engine) == {"unknown": 3, "success": 132, "not_user": 1, "failure": 180}
    assert [engine.versions.load(number).number for number in engine.versions.numbers()] == [
        *range(1, 18)
    ]
    assert engine.versions.held() == 16
    assert engine.score({"words": 7})["B"].estimate == pytest.approx(0.68510137)
    assert (
        engine.decide("open", event_id="retried", text="open words").logged
        and engine.store.position() == 634
    )
    engine.decide("open")
    assert labelled_log(engine)["nonu_in_a_row"][-1] == 2
    with pytest.raises(redis.ResponseError, match="WRONGTYPE"):
        # As a server of format 1 would write.
        old_redis.client.xadd("recovery:log", {"b": "lost"})


def test_what_format_1_set_aside_or_erased_stays_so(open_engine, old_redis, tmp_path):
    engine = open_engine(f'store = "{old_redis.url}"\n' + CONFIG)
    for seed in (20, 21):
        play(engine, 5, b_is_better, seed)
        assert night(engine).published
        assert label_counts(engine)["set_aside"] == 60
    assert files_holding(b"words that were erased", tmp_path) == []


def test_an_archive_of_format_1_is_not_ignored_by_an_empty_redis(open_engine, old_redis, tmp_path):
    old_redis.client.flushall()
    config = f'store = "{old_redis.url}"\n' + CONFIG
    with pytest.raises(StoreRefused, match=r"move its files into .*recovery\.0"):
        open_engine(config)
    shutil.move(tmp_path / "recovery-archive", tmp_path / "files")
    shutil.copytree(tmp_path / "files", tmp_path / "recovery-archive" / "recovery.0")
    assert len(logged(open_engine(config).store)) == 621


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


def test_an_upgraded_archive_is_not_taken_by_another_empty_redis(open_engine, old_redis):
    open_engine(f'store = "{old_redis.url}"\n' + CONFIG)
    with pytest.raises(StoreRefused, match="is the archive of"):
        open_engine(f'store = "{old_redis.url}/5"\n' + CONFIG)


def test_a_backup_of_format_1_is_upgraded_only_when_it_is_written_to(open_engine, tmp_path):
    def stored_format():
        with closing(sqlite3.connect(tmp_path / "recovery.db")) as connection:
            return connection.execute("PRAGMA user_version").fetchone()[0]

    shutil.copy(FIXTURES / "store.db", tmp_path / "recovery.db")
    old = open_engine(CONFIG)
    migrate(old.store, open_engine('store = "sqlite:///copy.db"\n' + CONFIG).store)
    assert stored_format() == 1
    old.decide("new")
    assert stored_format() == FORMAT
