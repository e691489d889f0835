"""Random lives of a store, each held against a plain in-memory model of what it should contain."""

import shutil
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from math import inf
from random import Random

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from nightly import labelled_log, night
from nightly.files.importing import import_log
from recovery import Engine
from recovery.config.loading import parse_config
from recovery.errors import NotFound
from recovery.log.migration import migrate
from recovery.simulation.line import Clock
from recovery.store.opening import open_store
from tests.support import AB, files_holding

DAY = 86_400
RETENTION_DAYS = 3
CALLS = st.sampled_from(["u", "v", "/w é"])
KINDS = st.sampled_from(["sqlite", "redis", "postgres"])
FILES = st.sampled_from([("i",), ("i", "j"), ("k", "j")])


class Crash(BaseException):
    pass


@dataclass
class Row:
    id: str | None
    turn: int | None
    secret: str
    imported: bool = False
    corrected: str | None = None


@dataclass
class Call:
    turns: list[bool] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)

    def label(self, row):
        if row.corrected or row.imported:
            return row.corrected or "success"
        return (
            "unknown"
            if row.turn == len(self.turns)
            else ["failure", "success"][self.turns[row.turn]]
        )


class Life(RuleBasedStateMachine):
    """Every call begins understood and numbers its turns, so that its labels are plain."""

    def __init__(self, folder, redis, postgres_url):
        super().__init__()
        self.folder, self.redis, self.postgres_url = folder, redis, postgres_url
        self.folder.mkdir()
        self.clock, self.serial = Clock(1.8e9), count()
        self.calls, self.gone_secrets, self.gone_imports = {}, set(), set()
        self.versions, self.held, self.acknowledged = {}, None, []
        self.engine = self.backup = None

    @initialize(kind=KINDS, backup_kind=KINDS)
    def begin(self, kind, backup_kind):
        self.config, self.backup_config = self.new_store(kind), self.new_store(backup_kind)
        self.reopen()

    def teardown(self):
        if self.engine:
            self.engine.close()
        self.redis.client.flushall()
        shutil.rmtree(self.folder)

    def new_store(self, kind):
        name = f"{self.folder.name}-{next(self.serial)}"
        urls = {"redis": self.redis.url, "postgres": f"{self.postgres_url}?schema={name}"}
        url = urls.get(kind, f"sqlite:///{name}.db")
        text = (
            f'store = "{url}"\n{AB}[privacy]\nretention_days = {RETENTION_DAYS}\n[redis]\n'
            f'prefix = "{name}"'
        )
        (folder := self.folder / name).mkdir()
        return parse_config(text, folder / "recovery.toml")

    def reopen(self):
        if self.engine:
            self.engine.close()
        self.engine = Engine(
            self.config, clock=self.clock, rng=Random(0), deadline=inf, patience=inf
        )
        self.engine.store.prepare()

    def crashing(self, work, writes):
        """Kills the work before one of its writes, and starts the engine again."""
        store, done = self.engine.store, count()

        def fatal(method):
            def write(*arguments, **options):
                if next(done) >= writes:
                    raise Crash
                return method(*arguments, **options)

            return write

        for name in ("append", "put", "add", "remove", "purge", "tidy"):
            setattr(store, name, fatal(getattr(store, name)))
        with suppress(Crash):
            work()
        self.reopen()

    def forget(self, key):
        call_id, _ = key
        for row in self.calls.pop(key).rows:
            self.gone_secrets.add(row.secret)
            self.gone_imports |= {call_id} if row.imported else set()
        self.acknowledged = [
            request for request in self.acknowledged if request["call_id"] != call_id
        ]

    def open_call(self, call_id):
        """An id that is used again on a later day begins a new call."""
        key = (call_id, self.clock.now)
        if key not in self.calls:
            self.calls[key] = Call([True])
            self.engine.observe(call_id, True, turn=1)
        return self.calls[key]

    def keys_of(self, call_id):
        return [key for key in self.calls if key[0] == call_id]

    @rule(call_id=CALLS)
    def decide(self, call_id):
        call, secret = self.open_call(call_id), f"secret-{self.folder.name}-{next(self.serial)}."
        call.turns.append(False)
        request = {
            "call_id": call_id,
            "features": {"note": secret},
            "turn": len(call.turns),
            "event_id": secret,
        }
        decision = self.engine.decide(**request)
        assert decision.logged and decision.model_version == (
            self.held or max(self.versions, default=None)
        )
        call.rows.append(Row(decision.decision_id, len(call.turns), secret))
        self.acknowledged.append(request)

    @rule(call_id=CALLS)
    def report(self, call_id):
        call = self.open_call(call_id)
        call.turns.append(True)
        self.engine.observe(call_id, True, turn=len(call.turns))

    @precondition(lambda self: self.acknowledged)
    @rule()
    def retry(self):
        assert self.engine.decide(**self.acknowledged[-1]).logged

    @rule(call_id=CALLS, label=st.sampled_from(["success", "failure", "not_user"]))
    def correct(self, call_id, label):
        for row in [row for key in self.keys_of(call_id) for row in self.calls[key].rows][:1]:
            self.engine.label([{"decision_id": row.id, "label": label}])
            row.corrected = label

    @rule(call_id=CALLS | st.sampled_from(["i", "j"]), writes=st.none() | st.integers(0, 4))
    def erase(self, call_id, writes):
        if not self.keys_of(call_id):
            with pytest.raises(NotFound):
                self.engine.erase(call_id)
            return
        if writes is not None:
            self.crashing(lambda: self.engine.erase(call_id), writes)
        with suppress(*([] if writes is None else [NotFound])):
            self.engine.erase(call_id)
        for key in self.keys_of(call_id):
            self.forget(key)

    @rule(call_ids=FILES, writes=st.none() | st.integers(0, 1))
    def import_file(self, call_ids, writes):
        secrets = {call_id: f"secret-{self.folder.name}-{call_id}." for call_id in call_ids}
        file = self.folder / "log.csv"
        file.write_text(
            "call_id,strategy,success,note\n"
            + "".join(f"{c},A,1,{s}\n" for c, s in secrets.items())
        )
        if writes is not None:
            self.crashing(lambda: import_log(self.engine, file), writes)
            self.the_log_is_what_was_acknowledged()
        import_log(self.engine, file)
        for call_id in secrets.keys() - dict(self.calls.keys()).keys() - self.gone_imports:
            self.calls[call_id, self.clock.now] = Call(
                rows=[Row(None, None, secrets[call_id], imported=True)]
            )

    @rule(days=st.integers(1, 2), writes=st.none() | st.integers(0, 7))
    def pass_a_night(self, days, writes):
        self.clock.now += days * DAY
        self.acknowledged = []  # Redis promises to know an `event_id` for a day only.
        if writes is not None:
            self.crashing(lambda: night(self.engine, force=True), writes)
        night(self.engine, force=True)
        for call_id, began in [*self.calls]:
            if began < self.clock.now - RETENTION_DAYS * DAY:
                self.forget((call_id, began))
        for number in self.engine.versions.numbers():
            self.versions.setdefault(number, self.engine.versions.load(number))

    @precondition(lambda self: self.versions)
    @rule(release=st.booleans())
    def roll_back(self, release):
        self.held = None if release else min(self.versions)
        self.engine.versions.roll_back(self.held, release)

    @precondition(lambda self: self.engine and self.engine.store.position())
    @rule(killed=st.booleans(), then_move_to=st.none() | KINDS)
    def back_up(self, killed, then_move_to):
        def kill(done, total):
            raise Crash

        config = self.backup_config
        backup = open_store(config.store, self.backup_config.path.parent, config.redis)
        with suppress(Crash):
            migrate(self.engine.store, backup, *([kill] if killed else []))
        migrate(self.engine.store, backup)
        assert [*backup.scan()] and bodies(backup) == bodies(self.engine.store)
        backup.close()
        if then_move_to:
            self.config, self.backup_config = self.backup_config, self.new_store(then_move_to)
            self.reopen()

    @rule()
    def kill_redis(self):
        self.redis.stop()
        self.redis.start()
        self.reopen()

    @invariant()
    def the_log_is_what_was_acknowledged(self):
        log = labelled_log(self.engine)
        found = sorted(log.select("call_id", "note", "label").rows()) if len(log) else []
        assert found == sorted(
            (id_, row.secret, c.label(row)) for (id_, _), c in self.calls.items() for row in c.rows
        )

    @invariant()
    def versions_never_change(self):
        assert {
            n: self.engine.versions.load(n) for n in self.engine.versions.numbers()
        } == self.versions
        assert self.engine.versions.held() == self.held

    @invariant()
    def what_is_gone_is_in_no_file(self):
        for secret in self.gone_secrets:
            assert files_holding(secret.encode(), self.config.path.parent) == []


def bodies(store):
    return [*store.scan()]


def test_every_store_agrees_with_a_plain_model(start_redis, postgres, tmp_path):
    redis, url, lives = start_redis(), postgres.new_database(), count()
    run_state_machine_as_test(
        lambda: Life(tmp_path / f"life{next(lives)}", redis, url),
        settings=settings(max_examples=30, stateful_step_count=30),
    )
