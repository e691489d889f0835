"""The SQLite file is deleted, replaced, damaged, forked over and shared with root."""

import os
import pwd
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from benchmarks.harness.inputs import logged
from benchmarks.harness.processes import wait_for
from nightly import labelled_log, night
from recovery import Engine
from recovery.errors import StoreRefused, StoreUnavailable
from recovery.events import Decided
from recovery.store import sqlite
from tests.support import AB, b_is_better, cli, files_holding, play


def integrity(path):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute("PRAGMA integrity_check").fetchall()


def test_a_deleted_store_acknowledges_nothing_until_it_is_restored(serve, tmp_path):
    server = serve()
    wait_for(lambda: server.decide("before")["logged"])
    cli("migrate", "sqlite:///backup.db", cwd=tmp_path)
    for file in tmp_path.glob("recovery.db*"):
        file.unlink()
    assert not any(server.decide(f"lost{at}")["logged"] for at in range(5))
    assert "restore a backup" in cli("check", cwd=tmp_path)
    # It begins an empty store, which the server must not take for its own.
    cli("models", cwd=tmp_path)
    assert server.bot.get("/readyz").status_code == 503
    assert "replaced" in server.log.read_text()
    (tmp_path / "backup.db").rename(tmp_path / "recovery.db")
    after = wait_for(lambda: server.decide("after")["decision_id"])
    server.kill()
    with Engine.open(server.config) as engine:
        calls = {decided.call_id: decided.id for decided in logged(engine.store, Decided)}
    assert calls.keys() == {"before", "after"} and calls["after"] == after


def test_a_backup_moved_over_a_served_store_stays_sound(serve, tmp_path):
    server = serve(workers=2)
    wait_for(lambda: server.decide("backed up")["logged"])
    cli("migrate", "sqlite:///backup.db", cwd=tmp_path)
    for at in range(150):
        server.decide(f"overwritten{at}", {"note": "x" * 500})
    (tmp_path / "backup.db").replace(tmp_path / "recovery.db")
    acknowledged = [
        wait_for(lambda at=at: server.decide(f"after{at}")["decision_id"]) for at in range(30)
    ]
    server.kill()
    assert integrity(tmp_path / "recovery.db") == [("ok",)]
    with Engine.open(server.config) as engine:
        found = {decided.id: decided.call_id for decided in logged(engine.store, Decided)}
    assert {*acknowledged} <= found.keys() and "backed up" in found.values()
    assert not any(call.startswith("overwritten") for call in found.values())


def test_a_backup_is_not_opened_with_the_write_ahead_log_of_a_killed_server(serve, tmp_path):
    server = serve()
    wait_for(lambda: server.decide("backed up")["logged"])
    cli("migrate", "sqlite:///backup.db", cwd=tmp_path)
    for at in range(50):
        server.decide(f"c{at}")
    server.kill()
    backup = (tmp_path / "backup.db").read_bytes()
    (tmp_path / "backup.db").replace(tmp_path / "recovery.db")
    assert "delete recovery.db-*" in cli("check", cwd=tmp_path, code=1)
    assert (tmp_path / "recovery.db").read_bytes() == backup
    for file in tmp_path.glob("recovery.db-*"):
        file.unlink()
    with Engine.open(server.config) as engine:
        assert {*labelled_log(engine)["call_id"]} == {"backed up"}


def test_deleting_only_the_write_ahead_log_loses_nothing(engine, open_engine, tmp_path):
    before = engine.decide("before").decision_id
    (tmp_path / "recovery.db-wal").unlink()
    after = engine.decide("after").decision_id
    assert [decided.id for decided in logged(open_engine().store, Decided)] == [before, after]


def test_check_fails_on_a_damaged_index(engine, tmp_path):
    play(engine, 50, b_is_better)
    engine.close()
    file = tmp_path / "recovery.db"
    with closing(sqlite3.connect(file)) as connection:
        [(page,)] = connection.execute(
            "SELECT rootpage FROM sqlite_master WHERE name = 'sqlite_autoindex_log_2'"
        )
    content = bytearray(file.read_bytes())
    at = content.index(b"c0-7", (page - 1) * 4096)
    content[at : at + 4] = b"zz-7"
    file.write_bytes(content)
    assert "is damaged" in cli("check", cwd=tmp_path, code=1)


def test_a_child_keeps_logging_after_its_parent_closes(configure, open_engine, tmp_path):
    script = """
import os
from recovery import Engine
engine = Engine.open("recovery.toml", deadline=20)
engine.decide("parent")
(halfway, say_halfway), (closed, say_closed) = os.pipe(), os.pipe()
if os.fork() == 0:
    for at in range(20):
        if at == 10:
            os.write(say_halfway, b".")
            os.read(closed, 1)
        assert engine.decide(f"child{at}").logged
    os._exit(0)
os.read(halfway, 1)
engine.close()
os.write(say_closed, b".")
assert os.wait()[1] == 0
"""
    configure()
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, timeout=60)
    assert len(logged(open_engine().store, Decided)) == 21


def test_an_erasure_that_a_reader_holds_up_fails_and_can_be_finished(engine, tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite, "PATIENCE", 0.2)
    engine.decide("caller", {"note": "tangerine"})
    with closing(sqlite3.connect(tmp_path / "recovery.db", isolation_level=None)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT count(*) FROM log").fetchall()
        with pytest.raises(StoreUnavailable, match="Another program is reading"):
            engine.erase("caller")
        assert "may still hold an erased call" in cli("check", cwd=tmp_path)
    engine.erase("caller")
    assert files_holding(b"tangerine", tmp_path) == []


def test_root_leaves_only_files_that_the_stores_owner_can_use(configure, start_redis, tmp_path):
    if os.geteuid():
        pytest.skip("it takes root to act for another user")
    nobody = pwd.getpwnam("nobody")
    (folder := tmp_path / "service").mkdir()
    os.chown(folder, nobody.pw_uid, nobody.pw_gid)
    for name, store in {"a.toml": "", "b.toml": f'store = "{start_redis().url}"\n'}.items():
        (folder / name).write_text(store + AB)
        os.chown(folder / name, nobody.pw_uid, nobody.pw_gid)
        with Engine.open(folder / name, deadline=30) as engine:
            play(engine, 40, b_is_better)
            night(engine)
            engine.store.tidy(engine.clock() + 86_400)
            engine.erase("c0-1")
            assert {path.stat().st_uid for path in folder.rglob("*")} == {nobody.pw_uid}
    assert {".lock", ".parquet"} <= {path.suffix for path in folder.rglob("*")}


def test_commits_reach_the_drive_on_macos_too(engine):
    with engine.store._pool.connection(writes=False) as connection:
        assert connection.execute("PRAGMA fullfsync").fetchall() == [(1,)]


def test_another_programs_database_is_refused(open_engine, tmp_path):
    sqlite3.connect(tmp_path / "recovery.db").execute("CREATE TABLE theirs (x)").connection.close()
    with pytest.raises(StoreRefused, match="another program"):
        open_engine()


def test_a_large_file_is_searched_for_damage_only_on_request(engine, monkeypatch):
    monkeypatch.setattr("recovery.store.sqlite.QUICKLY_CHECKED", 0)
    [warning] = engine.store.examine()
    assert "--thorough" in warning and engine.store.examine(thorough=True) == []
