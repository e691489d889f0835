"""Whatever happens to the log, the partitions hold what labelling it afresh would give."""

import json
import shutil
import subprocess
from contextlib import suppress
from random import Random

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from benchmarks.harness.inputs import logged
from nightly import evaluate, labelled_log, night, retrain
from nightly.analysis.findings import stored_counts
from nightly.analysis.keeping_up import keep_up
from nightly.analysis.overview import update_findings
from nightly.files.importing import import_log, undo_import
from nightly.files.sheet import Reading
from nightly.labelling import stretches
from nightly.labelling.lookup import Lookup
from nightly.partitions import window
from nightly.partitions.cabinet import Cabinet
from nightly.partitions.log import Log
from nightly.partitions.updating import Updater
from recovery.errors import InvalidInput, NotFound, StoreRefused
from recovery.events import Decided, Outage
from recovery.ids import new_id
from recovery.log import records, retention, spans
from recovery.log.migration import migrate
from recovery.simulation.line import Clock
from recovery.store.sqlite import SqliteStore
from service.dashboard import search
from tests.support import AB, b_is_better, cli, play

DAY = 86_400
OTHER_POINTS = '[grounding]\n[points.p]\nactions = ["x", "y"]\n'
SETTINGS = [
    "",
    '[policy]\nsuccess = "call"\n',
    '[nightly]\ntimezone = "Asia/Tokyo"\n',
    '[strategies.C]\nwas = ["OLD"]\n',
]


@pytest.fixture(autouse=True)
def short_spans(monkeypatch):
    monkeypatch.setattr(spans, "SPAN", 16)
    monkeypatch.setattr("nightly.partitions.updating.LOCK_POLL", 0)


class Line:
    """It does at random all that can happen to a log. Its few ids serve many calls."""

    def __init__(self, open_engine, store_line, folder, seed):
        self.rng, self.clock, self.folder = Random(seed), Clock(1.8e9), folder
        self.open = lambda more: open_engine(
            store_line + AB + OTHER_POINTS + "[privacy]\nretention_days = 9\n" + more,
            clock=self.clock,
        )
        self.engine = self.open("")
        self.dated = seed % 2

    def live(self, count):
        rare = [self.correct, self.take, self.undo, self.outage, self.set_aside, self.take_back]
        rare += [self.erase, self.expire, self.reconfigure, self.lose_a_file, self.archive]
        for _ in range(count):
            self.clock.now += self.rng.choice([1, 1, 1, 5, 200, 4000, DAY / 2])
            with suppress(NotFound, InvalidInput):
                (self.speak if self.rng.random() < 0.7 else self.rng.choice(rare))()

    def call_id(self):
        return self.rng.choice("uvwxyz")

    def speak(self):
        call = self.call_id()
        for _ in range(self.rng.randrange(1, 5)):
            self.request(call)

    def request(self, call):
        rng, engine = self.rng, self.engine
        when = {"timestamp": self.moment(rng.choice([0, 0, 0, 90, 9000]))} if self.dated else {}
        features = {"state": rng.choice(["a", "b"]), rng.choice("mn"): rng.random()}
        requests = [
            lambda: engine.decide(call, features, **when),
            lambda: engine.observe(call, rng.random() < 0.8, **when),
            lambda: engine.ground(call, features, **when),
            lambda: engine.choose("p", call, **when),
            lambda: engine.end(call, success=rng.random() < 0.5, **when),
        ]
        rng.choices(requests, [2, 2, 1, 1, 1])[0]()

    def moment(self, ago):
        return pl.from_epoch(pl.Series([int(self.clock.now - ago)])).item().isoformat() + "Z"

    def correct(self):
        for decided in self.rng.sample(found := logged(self.engine.store, Decided), bool(found)):
            label = {"label": self.rng.choice(["success", "not_user"]), "sampled": True}
            self.engine.label([{"decision_id": decided.id, **label}])

    def take(self):
        """A file may be read again with other ids for its calls."""
        if not (file := self.folder / f"past{self.rng.randrange(2)}.csv").exists():
            rows = [
                f"{self.call_id()},{self.call_id()},A,{at % 2},{self.moment(at * 3000)},{at}\n"
                for at in range(9)
            ]
            file.write_text("one,other,strategy,success,timestamp,k\n" + "".join(rows))
        used, unused = self.rng.sample(["one", "other"], 2)
        import_log(self.engine, file, reading=Reading({"call_id": used}, ignore=[unused]))

    def undo(self):
        undo_import(self.engine)

    def outage(self):
        since = self.clock.now - self.rng.choice([3, 5000, DAY])
        self.engine.store.append([records.entry(Outage(id=new_id(), time=since + 9, since=since))])

    def set_aside(self):
        end, now = self.engine.store.position(), self.clock.now
        limit = self.rng.choice([{"positions": (end // 2, end - 3)}, {"times": (now - DAY, now)}])
        stretches.set_aside(self.engine.store, now, by="person", **limit)

    def take_back(self):
        stretches.take_back(self.engine.store, self.clock.now, self.rng.randrange(1, 3))

    def erase(self):
        self.engine.erase(self.call_id())

    def expire(self):
        retention.expire(self.engine.store, self.engine.config.privacy, self.clock.now)
        begun = min((e.time for e in logged(self.engine.store, Decided)), default=self.clock.now)
        assert begun >= self.clock.now - 9 * DAY

    def reconfigure(self):
        self.engine = self.open(self.rng.choice(SETTINGS))
        self.dated = self.rng.random() < 0.5

    def lose_a_file(self):
        shelf = self.engine.store.shelf
        shelf.remove(self.rng.sample(names := sorted(shelf.names()), bool(names)))

    def archive(self):
        self.engine.store.tidy(self.clock.now)


def listed(engine, **query):
    """Gives what the dashboard's list shows, page after page."""
    found, below = [], None
    while True:
        matches = search.find(engine, search.Criteria.of(query), below)
        found += [(line.id, facets.label) for line, facets in matches.decisions]
        if not (below := matches.rest):
            return found


def assert_as_rebuilt(engine, folder, monkeypatch):
    """The rebuild is one partition, so it never meets a call in parts."""
    before_update = listed(engine)
    kept = Log.read(engine.store, engine.config)
    with monkeypatch.context() as patch:
        patch.setattr(spans, "SPAN", 10**9)
        migrate(engine.store, copy := SqliteStore(folder / f"{new_id()}.db", durable=False))
        rebuilt = Log.read(copy, engine.config)
        expected = [rebuilt.turns(), rebuilt.totals]
        copy.close()
    for point in engine.config.menus:
        ours, theirs = kept[point], rebuilt[point]
        assert_frame_equal(ours.rows, theirs.rows)
        assert ours.offers == theirs.offers and [*ours.situations()] == [*theirs.situations()]
    assert_frame_equal(kept.turns(), expected[0], check_row_order=False)
    sums = (
        totals.group_by("point", "date", "action", "label").agg(pl.sum("decisions", "total", "ss"))
        for totals in (kept.totals, expected[1])
    )
    assert_frame_equal(*sums, check_row_order=False)
    rows = rebuilt["recovery"].rows
    assert listed(engine) == before_update == rows.select("id", "label").rows()[::-1]
    assert [id_ for id_, _ in listed(engine, label="success", strategy="A")] == [
        *rows.filter(label="success", action="A")["id"].reverse()
    ]
    lookup = Lookup(engine.store, engine.config)
    for id_, call_id, why in rows.select("id", "call_id", "why").iter_rows():
        assert lookup.call(call_id).labels[id_].why == why


def live_and_compare(line, folder, monkeypatch):
    monkeypatch.setattr(search, "LISTED", 7)
    line.engine.decide("first")
    for _ in range(10):
        line.live(line.rng.randrange(1, 25))
        assert_as_rebuilt(line.engine, folder, monkeypatch)


@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(s, marks=pytest.mark.slow) for s in (2, 4, 14, 18, 21))]
)
def test_partitions_equal_a_rebuild(open_engine, tmp_path, monkeypatch, seed):
    live_and_compare(Line(open_engine, "", tmp_path, seed), tmp_path, monkeypatch)


def test_they_do_so_on_every_store(open_engine, store_line, tmp_path, monkeypatch):
    live_and_compare(Line(open_engine, store_line, tmp_path, seed=9), tmp_path, monkeypatch)


def bodies_read(engine, monkeypatch):
    """Gives a list that grows by the number of events in each read of the store."""
    sizes = []
    for name in ("bodies", "calls"):
        read = getattr(engine.store, name)

        def counting(*arguments, read=read):
            sizes.append(len(found := read(*arguments)))
            return found

        monkeypatch.setattr(engine.store, name, counting)
    return sizes


@pytest.mark.parametrize("call_id", ["{day}-{caller}", "{caller}"])
def test_a_night_reads_what_the_day_brought(open_engine, monkeypatch, call_id):
    monkeypatch.setattr(spans, "SPAN", 64)
    retaining = "" if call_id == "{caller}" else "[privacy]\nretention_days = 20"
    engine = open_engine(AB + retaining, clock=(clock := Clock(1.8e9)))
    sizes, by_night = bodies_read(engine, monkeypatch), {}
    for day in range(30):
        clock.now += DAY
        for caller in range(16):
            call = call_id.format(day=day, caller=caller)
            engine.decide(call)
            engine.observe(call, caller % 2 == 0)
        sizes.clear()
        (night if day in (27, 28, 29) else retrain)(engine)
        by_night[day] = sum(sizes)
    assert 32 <= by_night[29] <= (32 if not retaining else 32 * 8)
    assert len(labelled_log(engine)) == 16 * (21 if retaining else 30)


def test_deleted_or_damaged_files_are_made_again(engine, tmp_path):
    play(engine, 60, b_is_better)
    expected = labelled_log(engine)
    shutil.rmtree(folder := tmp_path / "recovery.db-partitions")
    assert labelled_log(engine).equals(expected)
    for file in folder.glob("000002-*"):
        file.write_bytes(file.read_bytes()[:-9])
    assert labelled_log(engine).equals(expected)
    assert folder.stat().st_mode & 0o077 == 0


def test_erasure_reaches_the_partitions_at_once(open_engine, store_line):
    engine = open_engine(store_line + AB)
    play(engine, 20, b_is_better)
    engine.decide("gone", {"note": "tangerine"})
    play(engine, 20, b_is_better, seed=1)

    def notes():
        files = map(engine.store.shelf.get, engine.store.shelf.names())
        frames = [pl.read_parquet(file) for file in files if file.startswith(b"PAR1")]
        return {note for frame in frames for note in frame.get_column("feature:note", default=[])}

    retrain(engine)
    assert "tangerine" in notes()
    engine.erase("gone")
    assert not notes() and engine.store.shelf.names()


def test_a_backup_that_is_put_in_place_does_not_get_the_lost_logs_partitions(engine, tmp_path):
    play(engine, 20, b_is_better)
    cli("migrate", "sqlite:///backup.db", cwd=tmp_path)
    play(engine, 20, b_is_better, seed=1)
    retrain(engine)
    subprocess.run(["mv", "backup.db", "recovery.db"], cwd=tmp_path, check=True)
    play(engine, 30, b_is_better, seed=2)
    assert {*labelled_log(engine)["call_id"].str.head(2)} == {"c0", "c2"}


def test_a_store_that_cannot_keep_partitions_can_still_be_exported(engine, tmp_path):
    play(engine, 20, b_is_better)
    (tmp_path / "recovery.db-partitions").touch()
    assert len(labelled_log(engine)) == 20
    assert "Cannot use the folder" in cli("nightly", cwd=tmp_path, code=1)


def test_an_export_has_the_same_columns_throughout(engine, tmp_path):
    values = [True] * 16 + [2] * 24 + ["many"] * 20
    for at, value in enumerate(values):
        engine.decide(f"c{at}", {"mixed": value, "number": at if at < 30 else at / 2})
    engine.decide("last", {"late": 1})
    log = labelled_log(engine)
    assert log["mixed"].to_list() == ["true"] * 16 + ["2"] * 24 + ["many"] * 20 + [None]
    assert log["number"][:60].to_list() == [*range(30), *(at / 2 for at in range(30, 60))]
    for suffix, read in {"csv": pl.read_csv, "parquet": pl.read_parquet}.items():
        assert "61 decisions" in cli("export", f"out.{suffix}", cwd=tmp_path)
        assert read(tmp_path / f"out.{suffix}")["late"].to_list() == [None] * 60 + [1]


@pytest.fixture
def ten_days(open_engine, monkeypatch):
    """Each call has two decisions that share their outcome."""
    monkeypatch.setattr(spans, "SPAN", 400)
    engine, rng = open_engine(clock=(clock := Clock(1.8e9))), Random(0)
    for day in range(10):
        clock.now += DAY
        for call in (f"{day}-{at}" for at in range(60)):
            is_understood = rng.random() < 0.7
            for _ in range(2):
                engine.decide(call)
                engine.observe(call, is_understood)
    return engine


def test_counts_and_days_from_before_the_window_are_exact(ten_days, monkeypatch):
    whole = update_findings(ten_days)
    monkeypatch.setattr(window, "DECISIONS", 300)
    found = update_findings(ten_days)
    assert (found.analysed, found.is_windowed, whole.is_windowed) == (400, True, False)
    assert (found.decisions, found.labels, found.actions) == (1200, whole.labels, whole.actions)
    for day, truth in zip(found.days, whole.days, strict=True):
        assert (day.date, day.decisions, day.mix) == (truth.date, truth.decisions, truth.mix)
        assert day.rate.estimate == pytest.approx(truth.rate.estimate)
        assert day.rate.lower == pytest.approx(truth.rate.lower)
    assert retrain(ten_days).checks[0].rows == 400
    assert "not on 800 older" in evaluate(ten_days).warnings[0]


def test_reviews_from_before_the_window_still_calibrate_every_day(ten_days, monkeypatch):
    earliest = labelled_log(ten_days).head(240)
    ten_days.label(
        {"decision_id": id_, "label": "success" if ok and at % 2 else "failure", "sampled": True}
        for at, (id_, ok) in enumerate(earliest.select("decision_id", "success").iter_rows())
    )
    whole = update_findings(ten_days)
    monkeypatch.setattr(window, "DECISIONS", 300)
    found = update_findings(ten_days)
    assert found.analysed == 400
    for day, truth in zip(found.days, whole.days, strict=True):
        assert day.rate.estimate == pytest.approx(truth.rate.estimate, abs=0.02)
        assert day.rate.estimate < 0.5


def test_an_import_does_not_push_live_decisions_out_of_the_window(engine, tmp_path, monkeypatch):
    monkeypatch.setattr(window, "DECISIONS", 60)
    play(engine, 40, b_is_better)
    (file := tmp_path / "past.jsonl").write_text(
        "\n".join(json.dumps({"strategy": "A", "success": at % 2, "k": at}) for at in range(200))
    )
    import_log(engine, file)
    rows = Log.read(engine.store, engine.config)["recovery"].rows
    assert (rows["reason"] != "imported").sum() == 40 and 60 <= len(rows) < 60 + 16


def test_older_reviews_bend_no_rate_however_unevenly_they_were_drawn(ten_days, monkeypatch):
    monkeypatch.setattr(window, "DECISIONS", 300)
    before = update_findings(ten_days).strategies["A"].rate.estimate
    failures = labelled_log(ten_days).head(800).filter(success=0)["decision_id"]
    ten_days.label({"decision_id": id_, "label": "failure", "sampled": True} for id_ in failures)
    rate = update_findings(ten_days).strategies["A"].rate
    assert rate.lower < before < rate.upper and rate.estimate == pytest.approx(before, abs=0.06)


@pytest.mark.parametrize("fault", ["set aside", "unreported"])
def test_a_long_stretch_with_no_labels_does_not_empty_the_window(engine, monkeypatch, fault):
    monkeypatch.setattr(window, "DECISIONS", 100)
    play(engine, 96, b_is_better)
    start = engine.store.position()
    if fault == "set aside":
        play(engine, 300, b_is_better, seed=1)
        retrain(engine)
        stretches.set_aside(engine.store, 0, by="person", positions=(start, 10**6))
    else:
        [engine.decide(f"unanswered{call}") for call in range(300)]
    [check] = retrain(engine).checks
    assert check.passed and check.rows == 96
    assert len(Log.read(engine.store, engine.config)["recovery"]) < 96 + 40


def test_a_rare_planned_point_keeps_its_whole_episodes(open_engine, monkeypatch):
    monkeypatch.setattr(window, "DECISIONS", 200)
    engine = open_engine(AB + '[points.busy]\nactions = ["x"]\n[points.rare]\nactions = ["x"]')
    for call in map(str, range(400)):
        if int(call) < 60 and int(call) % 4 == 0:
            engine.choose("rare", call)
        engine.choose("busy", call)
        engine.end(call, reward=1)
    log = Log.read(engine.store, engine.config)
    assert len(log["rare"]) == 15 and {*log["rare"].rows["call_id"]} < {
        *log["busy"].rows["call_id"]
    }
    assert len(log["busy"]) < 230


def test_two_configs_do_not_undo_each_others_work_without_end(engine, open_engine):
    play(engine, 40, b_is_better)
    other = open_engine(AB + '[nightly]\ntimezone = "Asia/Tokyo"')
    first = Updater(engine.store, engine.config, Cabinet(engine.store))
    assert not first.try_update(seconds=0)
    first.update()
    keep_up(other)
    assert stored_counts(engine.store) is None
    retrain(other)
    with pytest.raises(StoreRefused, match="another config or release"):
        first.update()
    keep_up(other)
    assert sum(stored_counts(engine.store).labels.values()) == 40
