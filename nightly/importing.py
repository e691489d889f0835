"""Adds a file of past decisions, or of corrections, to the log: all of it or nothing, and never twice.

Rows go in a page at a time, so that live calls are not held up. They count only once the record
that closes their batch follows, and an import that was cut short is finished by running it again.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import compress, islice, starmap
from pathlib import Path
from time import sleep
from typing import Any, NamedTuple, get_args

import msgspec
import polars as pl

from nightly.files import Reading, read_sheet
from nightly.files.cells import Cells
from nightly.old_log import OldLog, read_old_log
from recovery import events, records
from recovery.engine import Engine
from recovery.erasure import Tombstones, expiry
from recovery.events import RECOVERY, Decided, Erased, Features, Imported
from recovery.history import History, built_in_kinds, clock_features
from recovery.messages import Correction, Verdict
from recovery.setup import Setup
from recovery.store import Entry, Store
from recovery.store.contract import PAGE, WRITE_PAGE

WITHOUT_TURNS = ("nonu_count", "last_strategy", "repeats", "hour", "weekday")
"""The built-ins that need no turn numbers."""

Progress = Callable[[int, int], None]


class Tally(NamedTuple):
    added: int
    known: int
    """Rows that the log already had."""
    unlabelled: int
    erased: int
    """Rows of calls that were erased, or that retention would erase tonight."""


class _Mark(msgspec.Struct, gc=False):
    kind: str
    id: str
    digest: str = ""
    batch: str | None = None


class _Known(NamedTuple):
    """What the log says of rows that must not be added."""

    logged: set[str]
    """The ids of live decisions, which an export names, and the digests of rows that were imported whole."""
    tombstones: Tombstones


def import_log(
    engine: Engine, path: Path, point: str = RECOVERY, reading: Reading | None = None, progress: Progress | None = None
) -> Tally:
    setup = engine.setup
    setup.menu(point)
    strategies = [*setup.config.strategies, *setup.renames]
    old = read_old_log(path, reading or Reading(), point, strategies, setup.kinds, setup.zone)
    given = pl.concat([*map(_as_json, old.features.iter_slices(10 * PAGE))]) if old.features.width else None
    given = pl.repeat("", len(old.rows), eager=True) if given is None else given
    digests = _digests(point, old.rows, given)
    with engine.store.lock("import"):
        known = _known(engine.store)
        ids = old.rows["decision_id"]
        logged = pl.Series([d in known.logged or id_ in known.logged for d, id_ in zip(digests, ids, strict=True)])
        rows = zip(digests, old.rows["call_id"], old.rows["timestamp"], strict=True)
        erased = pl.Series([*starmap(known.tombstones.cover, rows)]) | _expired(engine, old.rows)
        new = (~logged & ~erased).to_list()
        if added := sum(new):
            batch = events.fingerprint("".join(compress(digests, new)).encode())[:16]
            _write(engine.store, _entries(engine, point, old, given, digests, new, batch), added, progress)
            engine.store.append([records.entry(Imported(id=events.new_id(), time=engine.clock(), batch=batch))])
    unlabelled = old.rows["success"].filter(pl.Series(new)).null_count()
    return Tally(added, int(logged.sum()), unlabelled, int((erased & ~logged).sum()))


def import_labels(engine: Engine, path: Path, reading: Reading | None = None) -> int:
    sheet = read_sheet(path, ["decision_id", "label"], ["true_state", "label_source"], reading or Reading())
    cells, verdicts = Cells(sheet), get_args(Verdict)
    if "label_source" in sheet.frame:  # An export, whose other labels would pass for a person's.
        unreviewed = (cells.texts("label_source").str.to_lowercase() != "reviewed").fill_null(True)
        sheet.refuse("label_source", unreviewed, "Write `reviewed` in the rows that you reviewed; delete the rest")
    ids, labels = cells.names("decision_id"), cells.choices("label", verdicts, f"Use one of: {', '.join(verdicts)}")
    found = records.find(engine.store, ids.to_list())
    sheet.refuse("decision_id", ~ids.is_in([*found]), "There is no such decision; take the ids from `recovery export`")
    states = cells.texts("true_state") if "true_state" in sheet.frame else [None] * len(ids)
    records.correct(engine.store, engine.setup, [*map(Correction, ids, labels, states)], engine.clock())
    return len(ids)


def _write(store: Store, entries: Iterator[Entry], total: int, progress: Progress | None) -> None:
    """Builds each page while the one before it is being written."""
    with ThreadPoolExecutor(1) as writer:
        page, done = [*islice(entries, WRITE_PAGE)], 0
        while page:
            writing, done = writer.submit(store.append, page), done + len(page)
            sleep(0.001)  # Lets the writer through its Python, to where it needs no GIL.
            page = [*islice(entries, WRITE_PAGE)]
            writing.result()
            if progress:
                progress(done, total)


def _as_json(features: pl.DataFrame) -> pl.Series:
    """Each row's members, sorted by name, without the missing ones and without the braces."""
    columns = [features[name] for name in sorted(features.columns)]
    members = [
        pl.when(column.is_not_null()).then(pl.struct(column).struct.json_encode().str.slice(1).str.head(-1))
        for column in columns
    ]
    return pl.select(pl.concat_str(members, separator=",", ignore_nulls=True)).to_series()


def _digests(point: str, rows: pl.DataFrame, given: pl.Series) -> list[str]:
    """Of each row's content and its occurrence number, since identical rows are separate decisions.

    It must not change with the config, so 1, true and "1" are alike, and no time zone is applied.
    """
    content = pl.concat_str(
        pl.lit(point),
        pl.struct("strategy", "success", "call_id", "written_time", "propensity", "allowed").struct.json_encode(),
        pl.lit(given + ",").str.replace_many([":true,", ":false,", ".0,", '"'], [":1,", ":0,", ",", ""]),
    )
    seen: Counter[str] = Counter()
    digests = []
    for text in rows.select(content).to_series():
        seen[digest := events.fingerprint(text.encode())] += 1
        digests.append(f"{digest}-{seen[digest]}")
    return digests


def _expired(engine: Engine, rows: pl.DataFrame) -> pl.Series:
    """A call expires whole, with its first row."""
    began = pl.when(pl.col("call_id").is_null()).then("timestamp").otherwise(pl.min("timestamp").over("call_id"))
    return rows.select((began < expiry(engine.setup.config.privacy, engine.clock())).fill_null(False)).to_series()


def _known(store: Store) -> _Known:
    decode = msgspec.json.Decoder(_Mark).decode
    by_batch: defaultdict[str | None, list[str]] = defaultdict(list)
    complete: set[str | None] = {None}
    erasures = []
    for _, bodies in store.scan():
        for body, mark in zip(bodies, map(decode, bodies), strict=True):
            if mark.kind == "decision":
                by_batch[mark.batch] += (mark.id, mark.digest)
            elif mark.kind == "import":
                complete.add(mark.batch)
            elif mark.kind == "erasure":
                erasures.append(msgspec.json.decode(body, type=Erased))
    return _Known({name for batch in complete for name in by_batch[batch]}, Tombstones.of(erasures))


def _entries(
    engine: Engine, point: str, old: OldLog, given: pl.Series, digests: list[str], new: list[bool], batch: str
) -> Iterator[Entry]:
    setup, now = engine.setup, engine.clock()
    everything = tuple(setup.strategies) if point == RECOVERY else ()
    rows = old.rows.select("strategy", "success", "call_id", "timestamp", "propensity", "allowed").iter_rows()
    for at, (row, members, derived) in enumerate(zip(rows, given, _built_ins(setup, point, old), strict=True)):
        if not new[at]:
            continue
        strategy, success, call_id, time, propensity, allowed = row
        parts = filter(None, [events.encode(derived)[1:-1], members.encode()])
        features: Any = msgspec.Raw(b"{%b}" % b",".join(parts))
        id_ = f"{batch}-{at:08x}"
        yield records.entry(
            Decided(
                id=id_,
                time=time or now,
                call_id=call_id or id_,
                digest=digests[at],
                point=point,
                action=strategy,
                allowed=allowed or everything,
                propensity=propensity,
                reason="imported",
                features=features,
                final=strategy is not None and setup.config.strategies[setup.renames.get(strategy, strategy)].ends_call,
                batch=batch,
                outcome=success,
            )
        )


def _built_ins(setup: Setup, point: str, old: OldLog) -> Iterator[Features]:
    """For each row, those that the file's columns determine and that it does not give itself."""
    has_calls = point == RECOVERY and not old.rows["call_id"].null_count()
    turns = old.features.get_column("turn", default=None)
    if has_turns := turns is not None and turns.dtype == pl.Float64 and not turns.null_count():
        rows = old.rows.with_columns(turn=pl.lit(turns).cast(pl.Int64))
    else:
        rows = old.rows.with_columns(turn=pl.int_range(1, pl.len() + 1).over("call_id"))
    names = built_in_kinds(setup.strategies)
    unwanted = [name for name in names if name in old.features or not (has_turns or name in WITHOUT_TURNS)]
    histories: defaultdict[str, History] = defaultdict(History)
    if has_calls:
        for call_id, turn, strategy in rows.select("call_id", "turn", "strategy").iter_rows():
            history = histories[call_id]
            history.play(history.decide(turn, understood=False), setup.renames.get(strategy, strategy))
    for call_id, turn, time in rows.select("call_id", "turn", "timestamp").iter_rows():
        known = histories[call_id].features(turn, setup.strategies) if has_calls else {}
        if time:
            known |= clock_features(time, setup.zone)
        for name in unwanted:
            known.pop(name, None)
        yield known
