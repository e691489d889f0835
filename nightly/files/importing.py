"""Adds a file of past decisions or corrections to the log: all or nothing, and never twice.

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

from nightly.files.cells import Cells
from nightly.files.past_decisions import PastDecisions, read_past_decisions
from nightly.files.sheet import Reading, read_sheet
from recovery import events
from recovery.config.compiled import Config
from recovery.deployment import Deployment
from recovery.events import Decided, Erased, Features, Imported
from recovery.history import History, built_in_kinds, clock_features
from recovery.ids import fingerprint, new_id
from recovery.log import records
from recovery.log.erasure import Tombstones, expiry
from recovery.log.records import FinishedImports
from recovery.protocol.messages import RECOVERY, Correction, Verdict
from recovery.store.base import PAGE, WRITE_PAGE, Entry, Store

WITHOUT_TURNS = ("nonu_count", "last_strategy", "repeats", "hour", "weekday")
"""The built-ins that need no turn numbers."""

Progress = Callable[[int, int], None]


class Tally(NamedTuple):
    """What became of a file's rows."""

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
    """It holds the ids of decisions, which an export names, and the digests of imported rows."""
    tombstones: Tombstones


def import_log(
    deployment: Deployment,
    path: Path,
    point: str = RECOVERY,
    reading: Reading | None = None,
    progress: Progress | None = None,
) -> Tally:
    """Adds the file's decisions that the log does not have yet."""
    config = deployment.config
    config.menu(point)
    strategies = [*config.strategies, *config.renames]
    past = read_past_decisions(
        path, reading or Reading(), point, strategies, config.feature_kinds, config.zone
    )
    given = (
        pl.concat([*map(_as_json, past.features.iter_slices(10 * PAGE))])
        if past.features.width
        else None
    )
    given = pl.repeat("", len(past.rows), eager=True) if given is None else given
    digests = _digests(point, past.rows, given)
    with deployment.store.lock("import"):
        known = _known(deployment.store)
        ids = past.rows["decision_id"]
        logged = pl.Series(
            [d in known.logged or id_ in known.logged for d, id_ in zip(digests, ids, strict=True)]
        )
        rows = zip(digests, past.rows["call_id"], past.rows["timestamp"], strict=True)
        erased = pl.Series([*starmap(known.tombstones.cover, rows)]) | _expired(
            deployment, past.rows
        )
        new = (~logged & ~erased).to_list()
        if added := sum(new):
            batch = fingerprint("".join(compress(digests, new)).encode())[:16]
            _write(
                deployment.store,
                _entries(deployment, point, past, given, digests, new, batch),
                added,
                progress,
            )
            deployment.store.append(
                [records.entry(Imported(id=new_id(), time=deployment.clock(), batch=batch))]
            )
    unlabelled = past.rows["success"].filter(pl.Series(new)).null_count()
    return Tally(added, int(logged.sum()), unlabelled, int((erased & ~logged).sum()))


def import_labels(deployment: Deployment, path: Path, reading: Reading | None = None) -> int:
    """Logs the file's corrections, and gives their number."""
    sheet = read_sheet(
        path, ["decision_id", "label"], ["true_state", "label_source"], reading or Reading()
    )
    cells = Cells(sheet)
    verdicts = get_args(Verdict)
    if "label_source" in sheet.frame:  # An export, whose other labels would pass for a person's.
        unreviewed = (cells.texts("label_source").str.to_lowercase() != "reviewed").fill_null(True)
        sheet.refuse(
            "label_source",
            unreviewed,
            "Write `reviewed` in the rows that you reviewed; delete the rest",
        )
    ids = cells.names("decision_id")
    labels = cells.choices("label", verdicts, f"Use one of: {', '.join(verdicts)}")
    found = records.find_decisions(deployment.store, ids.to_list())
    sheet.refuse(
        "decision_id",
        ~ids.is_in([*found]),
        "There is no such decision; take the ids from `recovery export`",
    )
    states = cells.texts("true_state") if "true_state" in sheet.frame else [None] * len(ids)
    records.correct(
        deployment.store,
        deployment.config,
        [*map(Correction, ids, labels, states)],
        deployment.clock(),
    )
    return len(ids)


def _write(store: Store, entries: Iterator[Entry], total: int, progress: Progress | None) -> None:
    """Builds each page while the one before it is being written."""
    with ThreadPoolExecutor(1) as writer:
        page = [*islice(entries, WRITE_PAGE)]
        done = 0
        while page:
            writing = writer.submit(store.append, page)
            done = done + len(page)
            sleep(0.001)  # Lets the writer through its Python, to where it needs no GIL.
            page = [*islice(entries, WRITE_PAGE)]
            writing.result()
            if progress:
                progress(done, total)


def _as_json(features: pl.DataFrame) -> pl.Series:
    """Gives each row's members, sorted by name, without the missing ones and without the braces."""
    columns = [features[name] for name in sorted(features.columns)]
    members = [
        pl.when(column.is_not_null()).then(
            pl.struct(column).struct.json_encode().str.slice(1).str.head(-1)
        )
        for column in columns
    ]
    return pl.select(pl.concat_str(members, separator=",", ignore_nulls=True)).to_series()


def _digests(point: str, rows: pl.DataFrame, given: pl.Series) -> list[str]:
    """Hashes each row's content and occurrence, since identical rows are separate decisions.

    It must not change with the config, so 1, true and "1" are alike, and no time zone is applied.
    """
    content = pl.concat_str(
        pl.lit(point),
        pl.struct(
            "strategy", "success", "call_id", "written_time", "propensity", "allowed"
        ).struct.json_encode(),
        pl.lit(given + ",").str.replace_many(
            [":true,", ":false,", ".0,", '"'], [":1,", ":0,", ",", ""]
        ),
    )
    seen: Counter[str] = Counter()
    digests = []
    for text in rows.select(content).to_series():
        seen[digest := fingerprint(text.encode())] += 1
        digests.append(f"{digest}-{seen[digest]}")
    return digests


def _expired(deployment: Deployment, rows: pl.DataFrame) -> pl.Series:
    """A call expires whole, with its first row."""
    began = (
        pl.when(pl.col("call_id").is_null())
        .then("timestamp")
        .otherwise(pl.min("timestamp").over("call_id"))
    )
    return rows.select(
        (began < expiry(deployment.config.privacy, deployment.clock())).fill_null(False)
    ).to_series()


def _known(store: Store) -> _Known:
    decode = msgspec.json.Decoder(_Mark).decode
    imports = FinishedImports(records.notices(store))
    logged: set[str] = set()
    erasures = []
    for _, bodies in store.scan():
        for body, mark in zip(bodies, map(decode, bodies), strict=True):
            if mark.kind == "decision" and imports.include(mark.batch):
                logged.update((mark.id, mark.digest))
            elif mark.kind == "erasure":
                erasures.append(msgspec.json.decode(body, type=Erased))
    return _Known(logged, Tombstones.of(erasures))


def _entries(
    deployment: Deployment,
    point: str,
    past: PastDecisions,
    given: pl.Series,
    digests: list[str],
    new: list[bool],
    batch: str,
) -> Iterator[Entry]:
    config = deployment.config
    now = deployment.clock()
    everything = tuple(config.modelled_strategies) if point == RECOVERY else ()
    rows = past.rows.select(
        "strategy", "success", "call_id", "timestamp", "propensity", "allowed"
    ).iter_rows()
    for at, (row, members, derived) in enumerate(
        zip(rows, given, _built_ins(config, point, past), strict=True)
    ):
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
                final=strategy is not None
                and config.strategies[config.renames.get(strategy, strategy)].ends_call,
                batch=batch,
                outcome=success,
            )
        )


def _built_ins(config: Config, point: str, past: PastDecisions) -> Iterator[Features]:
    """Gives each row's built-ins that the file's columns determine and do not hold."""
    has_calls = point == RECOVERY and not past.rows["call_id"].null_count()
    turns = past.features.get_column("turn", default=None)
    if has_turns := turns is not None and turns.dtype == pl.Float64 and not turns.null_count():
        rows = past.rows.with_columns(turn=pl.lit(turns).cast(pl.Int64))
    else:
        rows = past.rows.with_columns(turn=pl.int_range(1, pl.len() + 1).over("call_id"))
    names = built_in_kinds(config.modelled_strategies)
    unwanted = [
        name for name in names if name in past.features or not (has_turns or name in WITHOUT_TURNS)
    ]
    histories: defaultdict[str, History] = defaultdict(History)
    if has_calls:
        for call_id, turn, strategy in rows.select("call_id", "turn", "strategy").iter_rows():
            history = histories[call_id]
            history.play(
                history.decide(turn, understood=False), config.renames.get(strategy, strategy)
            )
    for call_id, turn, time in rows.select("call_id", "turn", "timestamp").iter_rows():
        known = histories[call_id].features(turn, config.modelled_strategies) if has_calls else {}
        if time:
            known |= clock_features(time, config.zone)
        for name in unwanted:
            known.pop(name, None)
        yield known
