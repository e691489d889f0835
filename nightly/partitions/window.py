"""Which partitions hold the newest decisions, as many as a fit may have in memory."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from nightly.partitions.catalog import Catalog, Partition

DECISIONS = 300_000  # labelled ones of each kind; the partition that reaches this is taken whole
UNLABELLED = 0.5  # of a labelled decision, as which any other counts


class Share(NamedTuple):
    """Which decisions of a partition are taken."""

    partition: Partition
    live: bool
    imported: bool


def shares(catalog: Catalog, points: Collection[str], most: float) -> Iterator[Share]:
    """Goes through all partitions, newest first. Imports get the room that live decisions leave."""
    taken: dict[str, set[int]] = {"live": set(), "imported": set()}
    room = most
    for source, numbers in taken.items():
        for partition in catalog.newest_first():
            sizes = [size for point, size in getattr(partition, source).items() if point in points]
            if room > 0:
                numbers.add(partition.number)
                room -= sum(labelled + UNLABELLED * (all_ - labelled) for all_, labelled in sizes)
    for each in catalog.newest_first():
        yield Share(each, each.number in taken["live"], each.number in taken["imported"])
