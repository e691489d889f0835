"""Which partitions hold the newest decisions, as many as a fit may have in memory."""

from collections.abc import Collection, Iterable, Iterator
from operator import attrgetter
from typing import NamedTuple

from nightly.partitions.catalog import Catalog, Partition, Size

# A week at a million a month, which a night can fit in 1 GB. The last partition is taken whole.
DECISIONS = 230_000  # labelled ones of each kind
UNLABELLED = 0.5  # of a labelled decision, as which any other counts
BARREN = 0.1  # times the log's usual share of labels, below which a partition teaches nothing
BARREN_ROOM = 0.2  # share of the window that such partitions get on top, for their warnings
RARE = 0.1  # share of the window, below which a point's older calls are added to its kind's
RARE_PARTITIONS = 40  # that are read for that, at most

_SOURCES = (attrgetter("live"), attrgetter("imported"))


class Share(NamedTuple):
    """Which decisions of a partition are taken."""

    partition: Partition
    live: bool
    imported: bool
    calls_at: list[str]
    """In a partition from before the window, the calls that pass these points are taken."""


def shares(catalog: Catalog, points: Collection[str], most: float) -> Iterator[Share]:
    """Goes through all partitions, newest first, for the points of one kind."""
    partitions = catalog.newest_first()
    live, imported = _taken(partitions, points, most)
    labels = dict.fromkeys(points, 0)
    allowance = RARE_PARTITIONS if len(points) > 1 else 0
    for each in partitions:
        rare = []
        if each.number not in live and allowance:
            rare = [
                p for p in points if labels[p] < RARE * most and each.live.get(p, Size()).labelled
            ]
            allowance -= bool(rare)
        for point in points if each.number in live else rare:
            labels[point] += each.live.get(point, Size()).labelled
        yield Share(each, each.number in live, each.number in imported, rare)


def _taken(partitions: list[Partition], points: Collection[str], most: float) -> list[set[int]]:
    """Gives the partitions for live decisions, and those for the imports that fill what is left.

    A stretch that was set aside, or in which the bot reported nothing, uses no room.
    """
    room = most
    barren_room = BARREN_ROOM * most
    taken: list[set[int]] = []
    for source in _SOURCES:
        sizes = {
            each.number: _sum(source(each).get(p, Size()) for p in points) for each in partitions
        }
        whole = _sum(sizes.values())
        taken.append(set())
        for number, (decisions, labelled) in sizes.items():
            if room <= 0:
                break
            if labelled * whole.decisions >= BARREN * whole.labelled * decisions:
                room -= labelled + UNLABELLED * (decisions - labelled)
            elif barren_room > 0:
                barren_room -= decisions
            else:
                continue
            taken[-1].add(number)
    return taken


def _sum(sizes: Iterable[Size]) -> Size:
    return Size(*map(sum, zip(*sizes, strict=True)))
