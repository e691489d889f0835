"""The whole log as labelled tables, one for each decision point."""

import gc
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, Self

import msgspec
import numpy as np
import polars as pl

from nightly import feature_table
from nightly.feature_table import Page, stack
from nightly.labels import Call, Label, Labeller
from nightly.learning.examples import SOURCES, Examples
from recovery.errors import StoreRefused
from recovery.events import (
    RECOVERY,
    Corrected,
    Decided,
    Ended,
    Erased,
    Event,
    Imported,
    Notice,
    Rewarded,
    SetAside,
    Turn,
    encode,
)
from recovery.renames import Renames, renamed_features
from recovery.setup import Setup
from recovery.store import Store

_OF_DECISION: dict[str, Any] = {
    "position": pl.Int64,
    "id": pl.String,
    "call_id": pl.String,
    "time": pl.Float64,
    "action": pl.String,
    "propensity": pl.Float64,
    "reason": pl.String,
    "model_version": pl.Int64,
    "wording": pl.String,
    "estimate": pl.Float64,
    "suggested": pl.String,
    "holdout": pl.Boolean,
    "offer": pl.Int64,
    "ignored": pl.String,
}
_OF_LABEL: dict[str, Any] = {
    "label": pl.String,
    "why": pl.String,
    "y": pl.Float64,
    "source": pl.String,
    "ends_episode": pl.Boolean,
    "stretch": pl.Int64,
}
_OF_CALL: dict[str, Any] = {
    "call": pl.Int64,
    "call_success": pl.Boolean,
    "call_reward": pl.Float64,
    "abandoned": pl.Boolean,
}
_NOTHING = msgspec.Raw(b"")
_POSITION = attrgetter("position")


class _Decided(Decided, kw_only=True, tag="decision"):
    """Leaves the bulky fields as JSON, for polars to read a page at a time."""

    features: msgspec.Raw  # type: ignore[assignment]
    allowed: msgspec.Raw  # type: ignore[assignment]
    blocked: msgspec.Raw = msgspec.Raw(b"{}")  # type: ignore[assignment]
    ignored: Any = None
    position: int = 0
    offer: int = 0


_decoder: msgspec.json.Decoder[Event] = msgspec.json.Decoder(
    _Decided | Turn | Ended | Rewarded | Corrected | Imported | Erased | Notice
)


class Offer(msgspec.Struct, array_like=True):
    allowed: list[str]
    blocked: dict[str, str]


@dataclass(frozen=True)
class Table:
    """The decisions of one point, in the order of the log.

    `rows` has the columns listed at the top of this module, and `sequence`, which orders the planned
    steps of a call. Its `offer` is an index into `offers`. Its `rare_features` holds, as JSON, those
    of a decision's features that are too rare to have a column in `features`, and its `ignored` those
    that could not be used.
    """

    rows: pl.DataFrame
    features: pl.DataFrame
    offers: Sequence[Offer]

    def __len__(self) -> int:
        return len(self.rows)

    def filter(self, wanted: pl.Expr) -> Self:
        mask = self.rows.select(wanted.fill_null(False)).to_series()
        if mask.all():
            return self
        features = self.features.filter(mask) if self.features.width else self.features
        return type(self)(self.rows.filter(mask), features, self.offers)

    def tail(self, count: int) -> Self:
        return type(self)(self.rows.tail(count), self.features.tail(count), self.offers)

    def allowed(self, actions: Sequence[str]) -> np.ndarray:
        """(rows, actions)."""
        by_offer = np.array([[action in offer.allowed for action in actions] for offer in self.offers], bool)
        return np.asarray(by_offer.reshape(-1, len(actions))[self.rows["offer"].to_numpy()])

    def examples(self, setup: Setup, names: Sequence[str], arm: pl.Expr, y: pl.Expr, retired: pl.Expr) -> Examples:
        source = pl.col("source").replace_strict(SOURCES, range(len(SOURCES)), return_dtype=pl.Int8)
        columns = self.rows.with_columns(arm=arm, y=y.cast(pl.Float64), source=source, retired=retired)
        arrays = {name: columns[name].to_numpy() for name in ("arm", "y", "call", "source", "retired")}
        return Examples(self.features, names, age=np.arange(len(self))[::-1], kinds=setup.config.features, **arrays)


@dataclass(frozen=True)
class Log:
    tables: dict[str, Table]
    position: int
    stretches: list[SetAside]
    """Those that are in force."""

    def __getitem__(self, point: str) -> Table:
        if table := self.tables.get(point):
            return table
        return Table(_frame([]).with_columns(rare_features=pl.lit(None, pl.String)), pl.DataFrame(), [])

    @classmethod
    def read(cls, store: Store, setup: Setup) -> Self:
        with _without_gc(), ThreadPoolExecutor(1) as parser:
            reader, position = _Reader(parser), 0
            for positions, bodies in store.scan():
                reader.take(positions, bodies)
                position = positions[-1]
            labeller = Labeller(setup.config, reader.notices)
            tables = reader.tables(labeller, _named_features(setup))
        if setup.renames:
            tables = {point: _renamed(point, table, setup.renames) for point, table in tables.items()}
        return cls(tables, position, labeller.stretches)


_Labelled = tuple[Decided, Label, int, int, bool | None, float | None, bool | None]


class _Reader:
    def __init__(self, parser: Executor) -> None:
        """Features are parsed on another core, while this one decodes the next page."""
        self._parser = parser
        self.notices: list[Event] = []
        self._calls: defaultdict[str, list[Event]] = defaultdict(list)
        self._pages: defaultdict[str, list[Future[Page]]] = defaultdict(list)
        self._imports: set[str | None] = {None}
        self._offers: dict[bytes, int] = {}
        self._texts: dict[Any, Any] = {}

    def take(self, positions: Sequence[int], bodies: Sequence[bytes]) -> None:
        """Keeps of each event only what labelling needs, since a million of them must fit in memory."""
        features: defaultdict[str, list[msgspec.Raw]] = defaultdict(list)
        offers, once = self._offers, self._texts.setdefault
        for position, event in zip(positions, _decoded(positions, bodies), strict=True):
            if isinstance(event, _Decided):
                features[event.point].append(event.features)
                event.position = position
                event.offer = offers.setdefault(b"[%b,%b]" % (event.allowed, event.blocked), len(offers))
                event.features = event.allowed = event.blocked = _NOTHING
                event.action, event.wording = once(event.action, event.action), once(event.wording, event.wording)
                event.batch, event.digest, event.text, event.prompt = once(event.batch, event.batch), "", None, None
                event.ignored = event.ignored and encode(event.ignored).decode()
                self._calls[event.call_id].append(event)
            elif isinstance(event, Notice):
                self.notices.append(event)
            elif isinstance(event, Imported):
                self._imports.add(event.batch)
            elif not isinstance(event, Erased):
                self._calls[event.call_id].append(event)
                event.id = event.call_id = event.digest = ""
        for point, page in features.items():
            pages = self._pages[point]
            pages.append(self._parser.submit(Page.parse, b"\n".join(page), len(page)))
            wait(pages[-4:-3])  # Unparsed pages must not pile up.

    def tables(self, labeller: Labeller, wanted: Collection[str]) -> dict[str, Table]:
        offers = [msgspec.json.decode(offer, type=Offer) for offer in self._offers]
        frames: defaultdict[str, list[pl.DataFrame]] = defaultdict(list)
        sequence = 0
        while self._calls:
            labelled: defaultdict[str, list[_Labelled]] = defaultdict(list)
            for _ in range(min(len(self._calls), 20_000)):
                call = Call(self._calls.popitem()[1])
                outcome = (len(self._calls), call.success, call.reward, call.abandoned)
                for decided, label in labeller.labels(call, _POSITION):
                    labelled[decided.point].append((decided, label, sequence := sequence + 1, *outcome))
            for point, rows in labelled.items():
                complete = pl.Series([decided.batch in self._imports for decided, *_ in rows])
                frames[point].append(_frame(rows).with_columns(complete=complete))
        self._calls = defaultdict(list)  # An emptied dict keeps its size.
        tables = {}
        for point, parts in frames.items():
            ordered = stack(parts, pl.concat(part["position"] for part in parts).arg_sort())
            features, rare = feature_table.join([page.result() for page in self._pages.pop(point)], wanted)
            ordered = ordered.with_columns(rare_features=rare)
            tables[point] = Table(ordered, features, offers).filter(pl.col("complete"))
        return tables


def _named_features(setup: Setup) -> set[str]:
    states = (name for point in setup.config.points.values() for name in point.state)
    return {*setup.kinds, *states, *renamed_features(setup.renames)}


def _renamed(point: str, table: Table, renames: Renames) -> Table:
    """Gives the table as it would be had the strategies always had their present names."""
    features = table.features
    if features.schema.get("last_strategy") == pl.String:
        features = features.with_columns(pl.col("last_strategy").replace(renames))
    for earlier, present in renamed_features(renames).items():
        if earlier in features:
            either = [name for name in (earlier, present) if name in features]
            features = features.with_columns(pl.max_horizontal(either).alias(present)).drop(earlier)
    if point != RECOVERY:
        return Table(table.rows, features, table.offers)
    offers = [
        Offer(
            [*dict.fromkeys(renames.get(name, name) for name in offer.allowed)],
            {renames.get(name, name): why for name, why in offer.blocked.items()},
        )
        for offer in table.offers
    ]
    return Table(table.rows.with_columns(pl.col("action", "suggested").replace(renames)), features, offers)


def _frame(rows: list[_Labelled]) -> pl.DataFrame:
    decisions, labels, *rest = zip(*rows, strict=True) if rows else [()] * 7
    columns = [[*map(attrgetter(name), decisions)] for name in _OF_DECISION]
    columns += [[*map(attrgetter(name), labels)] for name in _OF_LABEL]
    schema = _OF_DECISION | _OF_LABEL | {"sequence": pl.Int64} | _OF_CALL
    return pl.DataFrame(dict(zip(schema, [*columns, *rest], strict=True)), schema)


def _decoded(positions: Sequence[int], bodies: Sequence[bytes]) -> list[Event]:
    try:
        return [*map(_decoder.decode, bodies)]
    except msgspec.DecodeError as error:
        where = f"between positions {positions[0]} and {positions[-1]}"
        raise StoreRefused(f"The log is damaged {where}: {error}. Restore a backup.") from None


@contextmanager
def _without_gc() -> Iterator[None]:
    """Millions of new lists, none of them garbage, would have the collector walk them again and again."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
