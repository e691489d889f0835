"""Reads the partitions, after bringing them up to date. Every reader of many labels uses this."""

from collections.abc import Collection, Iterator

import polars as pl

from nightly.partitions import contents, window
from nightly.partitions.cabinet import Cabinet, FileGone, Scratch
from nightly.partitions.catalog import Partition
from nightly.partitions.contents import IS_IMPORTED, Contents, Slice
from nightly.partitions.updating import Updater
from nightly.partitions.window import Share
from recovery.config.compiled import Config
from recovery.errors import StoreUnavailable
from recovery.protocol.messages import RECOVERY
from recovery.store.base import Store

OLDER_REVIEWS = 20_000  # newest sampled ones from before the window, which still calibrate it
TURNS = 1_000_000  # newest ones, that are surveyed


class Reader:
    """With `may_be_read_only`, a store that cannot keep partitions has the new ones in memory."""

    def __init__(self, store: Store, config: Config, may_be_read_only: bool = False) -> None:
        self._updater = Updater(store, config, Cabinet(store))
        try:
            standing = self._updater.update()
        except StoreUnavailable:
            if not may_be_read_only:
                raise
            self._updater = Updater(store, config, Scratch(store))
            standing = self._updater.update()
        self.catalog = standing.catalog
        self.labeller = standing.labeller
        self._latest = standing.catalog

    def points(self) -> set[str]:
        """Names the points that have decisions."""
        return {point for each in self.catalog.partitions.values() for point in each.points}

    def newest(self, points: Collection[str], most: float) -> Iterator[tuple[str, Slice]]:
        """Gives the window of one kind's points, newest first, and older sampled recoveries.

        The column `is_older` marks those.
        """
        reviews = 0
        for share in window.shares(self.catalog, points, most):
            slices = self._taken(share, points)
            yield from ((point, found.marked(is_older=False)) for point, found in slices.items())
            if RECOVERY in points and not slices and reviews < OLDER_REVIEWS:
                for sampled in map(Slice.decoded, self._file(share.partition, contents.SAMPLED)):
                    reviews += len(sampled.rows)
                    yield RECOVERY, sampled.marked(is_older=True)

    def every(self, point: str) -> Iterator[tuple[int, Slice]]:
        """Gives all of a point's decisions, by partition and with its number, oldest first."""
        for partition in reversed(self.catalog.newest_first()):
            for content in self._file(partition, contents.DECISIONS + point):
                yield partition.number, Slice.decoded(content)

    def turns(self) -> pl.DataFrame:
        """Gives the newest turns."""
        frames = [Contents.labelled({}, self.labeller).turns]
        for partition in self.catalog.newest_first():
            if sum(map(len, frames)) < TURNS:
                frames += map(pl.read_parquet, self._file(partition, contents.TURNS))
        return pl.concat(frames)

    def totals(self) -> pl.DataFrame:
        """Gives the sums over the whole log."""
        files = [
            content
            for partition in self.catalog.partitions.values()
            for content in self._file(partition, contents.TOTALS)
        ]
        return pl.read_parquet(files) if files else contents.no_totals()

    def _taken(self, share: Share, points: Collection[str]) -> dict[str, Slice]:
        partition = share.partition
        present = [*(partition.live if share.live or share.calls_at else ())]
        present += partition.imported if share.imported else ()
        slices = {
            point: Slice.decoded(content)
            for point in points
            if point in present
            for content in self._file(partition, contents.DECISIONS + point)
        }
        is_taken = pl.when(IS_IMPORTED).then(share.imported).otherwise(share.live)
        for point in slices.keys() & share.calls_at:
            is_taken |= pl.col("call").is_in(slices[point].rows["call"].implode())
        return {point: found.filter(is_taken) for point, found in slices.items()}

    def _file(self, partition: Partition, subject: str) -> list[bytes]:
        """Gives the content, if the partition has such a file. One that is gone is remade."""
        while (latest := self._latest.partitions.get(partition.number)) and subject in latest.files:
            try:
                return [self._updater.cabinet.get(latest, subject)]
            except FileGone:
                self._latest = self._updater.update().catalog
        return []
