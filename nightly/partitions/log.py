"""The labelled log: a table of the newest decisions for each point, and sums over all of it."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import msgspec
import polars as pl

from nightly.labelling.decision_table import AT_FACE_VALUE, Decisions, LoggedOffer
from nightly.partitions import window
from nightly.partitions.contents import Slice
from nightly.partitions.reader import Reader
from recovery.config.compiled import Config
from recovery.events import SetAside
from recovery.models.renames import Renames, renamed_features
from recovery.points.kinds import kind_of
from recovery.protocol.messages import RECOVERY
from recovery.store.base import Store


@dataclass(frozen=True)
class Log:
    """Index it by a point's name for the decisions in its window."""

    tables: dict[str, Decisions]
    reader: Reader
    config: Config

    def __getitem__(self, point: str) -> Decisions:
        return self.tables.get(point) or table_of(
            point, Slice.empty().marked(is_older=False), self.config
        )

    @classmethod
    def read(cls, store: Store, config: Config, may_be_read_only: bool = False) -> Self:
        """Labels what is new in the log, and reads the windows."""
        return cls.of(Reader(store, config, may_be_read_only), config, window.DECISIONS)

    @classmethod
    def of(cls, reader: Reader, config: Config, most: float) -> Self:
        """Reads windows of that many decisions."""
        points = sorted(reader.points())
        tables = {}
        for kind in dict.fromkeys(map(kind_of, points)):
            by_point: defaultdict[str, list[Slice]] = defaultdict(list)
            for point, found in reader.newest([p for p in points if kind_of(p) is kind], most):
                by_point[point].insert(0, found)
            for point, slices in by_point.items():
                tables[point] = table_of(
                    point, Slice.together(slices, named_features(config)), config
                )
        return cls(tables, reader, config)

    @property
    def position(self) -> int:
        """It holds the log up to here."""
        return self.reader.catalog.position

    @property
    def stretches(self) -> list[SetAside]:
        """These are in force."""
        return self.reader.labeller.stretches

    @property
    def undone(self) -> int:
        """Rows of imports have been withdrawn this many times."""
        return self.reader.labeller.imports.undone

    @cached_property
    def totals(self) -> pl.DataFrame:
        """It holds the sums of `nightly.partitions.totals`, over the whole log."""
        renamed = pl.col("action").replace(self.config.renames)
        action = pl.when(point=RECOVERY).then(renamed).otherwise("action")
        return self.reader.totals().with_columns(action=action)

    def left_out(self, point: str) -> int:
        """Counts the point's decisions that lie before the window."""
        every = int(self.totals.filter(point=point)["decisions"].sum())
        return every - int((~self[point].rows["is_older"]).sum())

    def turns(self) -> pl.DataFrame:
        """Reads the newest live turns."""
        turns = self.reader.turns().with_columns(pl.col("strategy").replace(self.config.renames))
        return _without_words(turns, self.config, "text")


def table_of(point: str, stored: Slice, config: Config) -> Decisions:
    """Gives stored decisions as the config would have them, and at face value."""
    offers = stored.rows["offer"].unique(maintain_order=True)
    rows = _without_words(stored.rows, config, "text", "reply_text").with_columns(
        offer=pl.col("offer").cast(pl.Enum(offers)).to_physical().cast(pl.Int64),
        call=pl.col("call").rank("dense").cast(pl.Int64) - 1,
        **AT_FACE_VALUE,
    )
    decoded = [msgspec.json.decode(offer, type=LoggedOffer) for offer in offers]
    table = Decisions(rows, stored.features, decoded)
    return _renamed(point, table, config.renames) if config.renames else table


def named_features(config: Config) -> set[str]:
    """Gives the features that have a column however rare they are."""
    states = (name for point in config.points.values() for name in point.state)
    return {*config.feature_kinds, *states, *renamed_features(config.renames)}


def _without_words(rows: pl.DataFrame, config: Config, *columns: str) -> pl.DataFrame:
    """Words that were logged earlier are not used once `keep_text` is off."""
    if config.privacy.keep_text:
        return rows
    return rows.with_columns(pl.lit(None, pl.String).alias(name) for name in columns)


def _renamed(point: str, table: Decisions, renames: Renames) -> Decisions:
    """Gives the table as it would be had the strategies always had their present names."""
    features = table.features
    if features.schema.get("last_strategy") == pl.String:
        features = features.with_columns(pl.col("last_strategy").replace(renames))
    for earlier, present in renamed_features(renames).items():
        if earlier in features:
            either = [name for name in (earlier, present) if name in features]
            features = features.with_columns(pl.max_horizontal(either).alias(present)).drop(earlier)
    if point != RECOVERY:
        return Decisions(table.rows, features, table.offers)
    offers = [
        LoggedOffer(
            [*dict.fromkeys(renames.get(name, name) for name in offer.allowed)],
            {renames.get(name, name): why for name, why in offer.blocked.items()},
        )
        for offer in table.offers
    ]
    return Decisions(
        table.rows.with_columns(pl.col("action", "suggested").replace(renames)), features, offers
    )
