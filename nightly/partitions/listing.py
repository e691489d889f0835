"""A partition's decisions as the dashboard lists them. Workers import this, and not polars.

Decisions are grouped by all that a filter can ask. One small file has the groups, so that a search
passes over most partitions, and another has each group's lines.
"""

import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from nightly.partitions.cabinet import Cabinet
from nightly.partitions.catalog import Partition

_GROUPS = "groups"
_LINES = "lines"

Tests = Mapping[str, Callable[[Any], bool]]
"""They say which values are wanted, by the name of a facet."""


class Facets(NamedTuple):
    """What a filter can ask of a decision."""

    point: str
    action: str | None
    reason: str
    state: str | None
    label: str
    why: str
    sampled: bool
    date: str

    def fit(self, tests: Tests) -> bool:
        """Says whether they pass all the tests."""
        return all(test(getattr(self, name)) for name, test in tests.items())


class Particulars(NamedTuple):
    """What else a list shows of a decision."""

    position: int
    id: str
    call_id: str
    time: float
    turn: int | None
    estimate: float | None
    judge: str | None
    judged: str | None


Listed = tuple[Particulars, Facets]


class _Facet(msgspec.Struct, array_like=True):
    """The distinct values of one facet, and for each group the index of its own."""

    values: list[Any]
    indexes: bytes

    @classmethod
    def of(cls, column: Sequence[object]) -> "_Facet":
        places = {value: at for at, value in enumerate(dict.fromkeys(column))}
        return cls([*places], np.array([*map(places.get, column)], "<u4").tobytes())

    @property
    def of_groups(self) -> np.ndarray:
        return np.frombuffer(self.indexes, "<u4")


def encoded(
    facets: Mapping[str, Sequence[object]], lines: Iterable[Sequence[object]]
) -> dict[str, bytes]:
    """Makes the files. Each group has one value of each facet, and a list of `Particulars`."""
    groups = msgspec.msgpack.encode({name: _Facet.of(column) for name, column in facets.items()})
    listed = b"\n".join(map(msgspec.json.encode, lines))
    return {_GROUPS: zlib.compress(groups, 1), _LINES: zlib.compress(listed, 1)}


def matching(cabinet: Cabinet, partition: Partition, tests: Tests) -> list[Listed]:
    """Gives the partition's decisions that pass all the tests, or raises FileGone."""
    if _GROUPS not in partition.files:
        return []
    packed = zlib.decompress(cabinet.get(partition, _GROUPS))
    facets = msgspec.msgpack.decode(packed, type=dict[str, _Facet])
    passes = np.ones(len(facets["point"].of_groups), bool)
    for name, test in tests.items():
        passes &= np.array([*map(test, facets[name].values)])[facets[name].of_groups]
    if not passes.any():
        return []
    lines = zlib.decompress(cabinet.get(partition, _LINES)).split(b"\n")
    columns = [np.array(f.values, object)[f.of_groups[passes]] for f in facets.values()]
    groups = zip(np.flatnonzero(passes), map(Facets, *columns), strict=True)
    return [(each, group) for at, group in groups for each in _decode_lines(lines[at])]


_decode_lines = msgspec.json.Decoder(list[Particulars]).decode
