"""What the store knows of its partitions, and whether each still holds. Workers import this.

A partition holds the labelled calls that begin in one span of the log. The catalog is a document
of the store, so it is never ahead of the log, even in a backup that was put in the log's place.
"""

from functools import cache
from importlib.metadata import version as release
from math import inf
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct, field

from nightly.labelling.labeller import Labeller
from recovery.config.compiled import Config
from recovery.events import SetAside, encode
from recovery.ids import fingerprint
from recovery.log import spans

_SOURCES = (
    "nightly/columns.py",
    "nightly/labelling/*.py",
    "nightly/partitions/*.py",
    "recovery/calls.py",
    "recovery/history.py",
    "recovery/log/splitting.py",
)


class Reach(Struct):
    """How far a partition's calls extend, which tells the notices that can bear on their labels."""

    earliest: float | None = None
    """This and `latest` go by both the bot's clock and the server's."""
    latest: float | None = None
    last_position: int = 0
    """It is that of the last decision."""
    batches: list[str] = []

    def include_times(self, times: list[float]) -> None:
        """Widens it to those times."""
        known = [time for time in (self.earliest, self.latest) if time is not None]
        self.earliest = min(times + known, default=None)
        self.latest = max(times + known, default=None)

    def overlaps(self, first: float, last: float) -> bool:
        """Says whether any of its events may lie between two times."""
        if self.earliest is None or self.latest is None:
            return False
        return first <= self.latest and last >= self.earliest


class Size(NamedTuple):
    """Some decisions, and how many of them have a label."""

    decisions: int = 0
    labelled: int = 0


class Partition(Struct):
    """One entry of the catalog. It holds nothing that a caller said."""

    number: int
    reach: Reach = field(default_factory=Reach)
    basis: str = ""
    """It sums up the notices that its labels were made under."""
    files: dict[str, str] = {}
    """Each file's name on the shelf, by what it holds."""
    live: dict[str, Size] = {}
    """This and `imported` go by point."""
    imported: dict[str, Size] = {}

    @property
    def points(self) -> set[str]:
        """It has decisions at these points."""
        return self.live.keys() | self.imported.keys()

    def basis_under(self, labeller: Labeller) -> str:
        """Sums up those of the labeller's notices that bear on it."""
        reach = self.reach
        outages = [o.id for o in labeller.outages if reach.overlaps(o.since, o.time)]
        stretches = [stretch.id for stretch in labeller.stretches if self._meets(stretch)]
        imports = [*filter(labeller.imports.include, reach.batches)]
        return fingerprint(encode([outages, stretches, imports]))

    def holds_under(self, labeller: Labeller) -> bool:
        """Says whether no notice has changed its labels since they were made."""
        return self.basis == self.basis_under(labeller)

    def _meets(self, stretch: SetAside) -> bool:
        start, _ = spans.bounds(self.number)
        after, through = stretch.positions or (0, inf)
        if after >= self.reach.last_position or through <= start:
            return False
        return self.reach.overlaps(*stretch.times or (-inf, inf))


class Catalog(Struct):
    """The partitions of the log up to a position, by number."""

    recipe: str
    position: int = 0
    time: float = 0.0
    """When it was last stored."""
    partitions: dict[int, Partition] = {}

    def newest_first(self) -> list[Partition]:
        """Gives the partitions in that order."""
        return [self.partitions[number] for number in sorted(self.partitions, reverse=True)]

    def settled_before(self, time: float) -> tuple[int, float]:
        """Gives a position up to which all requests are older than that, and their latest time."""
        latest = -inf
        for partition in reversed(self.newest_first()):
            if partition.reach.overlaps(time, inf):
                return spans.bounds(partition.number)[0], latest
            latest = max(latest, partition.reach.latest or -inf)
        return self.position, latest


def recipe(config: Config, labeller: Labeller) -> str:
    """Sums up what every partition depends on: some settings, and the code that makes them."""
    return fingerprint(encode([_code(), spans.SPAN, config.nightly.timezone, labeller.settings()]))


@cache
def _code() -> str:
    """An install from git changes the code, and not the number of the release."""
    root = Path(__file__).parents[2]
    files = sorted(file for pattern in _SOURCES for file in root.glob(pattern))
    return release("recovery-bandit") + fingerprint(b"".join(map(Path.read_bytes, files)))
