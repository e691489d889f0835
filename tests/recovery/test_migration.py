"""Backing up, restoring and moving."""

import pytest

from benchmarks.harness.inputs import logged
from nightly import retrain
from recovery.errors import StoreRefused
from recovery.log.migration import migrate
from recovery.store.base import DERIVED, Entry
from tests.support import AB, b_is_better, cli, files_holding, play


def documents(store):
    return {name: store.get(name) for name in store.names() if not name.startswith(DERIVED)}


def kill(done, total):
    raise KeyboardInterrupt


def test_migration_there_and_back_keeps_everything(engine, start_redis, store_at):
    play(engine, 700, b_is_better)
    engine.erase("c0-5")
    retrain(engine)
    there, back = store_at(start_redis().url), store_at("sqlite:///back.db")
    migrate(engine.store, there)
    play(engine, 5, b_is_better, seed=1)
    engine.erase("c0-7")
    assert migrate(engine.store, there).entries == migrate(there, back).entries == 1408
    assert back.page(0) == engine.store.page(0)
    assert documents(back) == documents(engine.store)
    back.append([Entry("other", "c", b"{}")])
    with pytest.raises(StoreRefused, match="another log"):
        migrate(engine.store, back)


def test_a_caller_who_was_erased_and_called_again_is_backed_up_as_they_are_now(
    open_engine, store_line, store_at, tmp_path
):
    engine, backup = open_engine(store_line + AB), store_at("sqlite:///backup.db")
    engine.decide("u", {"note": "tangerine"})
    migrate(engine.store, backup)
    engine.erase("u")
    engine.decide("u", {"note": "apple"})
    for _ in range(2):
        migrate(engine.store, backup)
        assert backup.page(0) == engine.store.page(0)
    assert files_holding(b"tangerine", tmp_path) == []


def test_late_events_for_an_archived_call_are_backed_up(open_engine, start_redis, store_at):
    engine = open_engine(f'store = "{start_redis().url}"\n' + AB)
    backups = [store_at("sqlite:///backup.db"), store_at(start_redis().url)]
    engine.decide("c", event_id="twice")
    for day in range(2):
        engine.store.tidy(day * 86_400)
    engine.observe("c", True, turn=2)
    engine.end("c", event_id="twice")
    for backup in backups:
        migrate(engine.store, backup)
        assert logged(backup) == logged(engine.store) and len(logged(backup)) == 3


def test_an_unrelated_store_is_never_taken_for_a_copy(engine, open_engine):
    other = open_engine('store = "sqlite:///other.db"\n' + AB)
    other.decide("precious")
    engine.decide("gone")
    engine.erase("gone")
    with pytest.raises(StoreRefused, match="another log"):
        migrate(engine.store, other.store)
    assert len(other.store.call("precious")) == 1


def test_a_backup_that_was_cut_short_never_passes_for_whole(engine, store_at, configure, tmp_path):
    play(engine, 600, b_is_better)
    backup = store_at("sqlite:///backup.db")
    with pytest.raises(KeyboardInterrupt):
        migrate(engine.store, backup, kill)
    assert "unfinished copy" in cli(
        "migrate", "sqlite:///new.db", "--from", "sqlite:///backup.db", cwd=tmp_path, code=1
    )
    assert migrate(engine.store, backup).entries == 1200

    play(engine, 600, b_is_better, seed=1)
    with pytest.raises(KeyboardInterrupt):
        migrate(engine.store, backup, kill)
    restored = cli("migrate", "sqlite:///new.db", "--from", "sqlite:///backup.db", cwd=tmp_path)
    assert "cut short" in restored and "1,200 events" in restored
    configure('store = "sqlite:///backup.db"\n' + AB)
    assert "unfinished copy" in cli("check", cwd=tmp_path, code=1)


def test_a_restore_after_a_loss_of_redis_abandons_no_archive(
    open_engine, start_redis, store_at, tmp_path
):
    redis = start_redis()
    engine, backup = (
        open_engine(config := f'store = "{redis.url}"\n' + AB),
        store_at("sqlite:///backup.db"),
    )
    play(engine, 10, b_is_better)
    for day in range(2):
        engine.store.tidy(day * 86_400)
    play(engine, 10, b_is_better, seed=1)
    engine.store.tidy(86_401)
    migrate(engine.store, backup)
    redis.client.flushall()
    assert migrate(backup, store_at(redis.url)).entries == 40
    assert logged(open_engine(config).store) == logged(backup)
    assert len([*tmp_path.glob("recovery-archive/*")]) == 1


def test_a_backup_may_be_named_after_its_bot_but_may_not_be_the_store_itself(engine, tmp_path):
    engine.decide("c")
    cli("migrate", "sqlite:///{bot}-backup.db", cwd=tmp_path)
    assert (tmp_path / "recovery-backup.db").exists()
    assert "very store" in cli("migrate", "sqlite:///./recovery.db", cwd=tmp_path, code=1)
