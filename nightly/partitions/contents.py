"""What one partition holds: each point's labelled decisions with their features, and the turns."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import tzinfo
from io import BytesIO
from operator import attrgetter
from typing import NamedTuple, Self, cast

import polars as pl
from msgspec import Raw

from nightly.columns import levels
from nightly.labelling import decision_table, feature_table, turn_table
from nightly.labelling.call import Call
from nightly.labelling.clues import clues
from nightly.labelling.decision_table import Labelled, RawDecided
from nightly.labelling.feature_table import Page
from nightly.labelling.labeller import Labeller
from nightly.partitions import listing, totals
from nightly.partitions.cabinet import Cabinet
from nightly.partitions.catalog import Partition, Size
from nightly.partitions.listing import Facets, Particulars
from recovery import limits
from recovery.events import Event
from recovery.protocol.messages import RECOVERY, STATE

# What each of a partition's files holds. The last is followed by a point's name.
TOTALS = "totals"
TURNS = "turns"
SAMPLED = "sampled"  # The recoveries that were reviewed at random.
DECISIONS = "decisions/"

IS_IMPORTED = pl.col("reason") == "imported"
RARE = "rare_features"

_FEATURE = "feature:"  # Goes before a feature's name in a file.
_POSITION = attrgetter("position")


class Slice(NamedTuple):
    """Some decisions of one point. Each has a row in both frames."""

    rows: pl.DataFrame
    features: pl.DataFrame

    @classmethod
    def empty(cls) -> Self:
        """Makes one with no decisions."""
        return cls(
            decision_table.frame_of([]).with_columns(pl.lit(None, pl.String).alias(RARE)),
            pl.DataFrame(),
        )

    @classmethod
    def joined(cls, rows: list[pl.DataFrame], pages: list[Page], wanted: Collection[str]) -> Self:
        """Empties both lists, and puts their decisions in the order of the log."""
        order = pl.concat(part["position"] for part in rows).arg_sort()
        features, rare = feature_table.join(pages, wanted, order)
        return cls(feature_table.stack(rows, order).with_columns(rare.alias(RARE)), features)

    @classmethod
    def together(cls, slices: list[Self], wanted: Collection[str]) -> Self:
        """Empties the list, and makes one of them all. `wanted` features are always columns."""
        rows = [each.rows.drop(RARE) for each in slices]
        pages = [each.page() for each in slices]
        slices.clear()
        return cls.joined(rows, pages, wanted)

    @classmethod
    def decoded(cls, content: bytes) -> Self:
        """Reads a file."""
        frame = pl.read_parquet(content)
        rows = [column for column in frame if not column.name.startswith(_FEATURE)]
        features = [c.alias(c.name.removeprefix(_FEATURE)) for c in frame[:, len(rows) :]]
        return cls(pl.DataFrame(rows), pl.DataFrame(features))

    def encoded(self) -> bytes:
        """Writes a file."""
        return _parquet(self.rows.hstack([c.alias(_FEATURE + c.name) for c in self.features]))

    def marked(self, is_older: bool) -> Self:
        """Gives it with that in a column."""
        return self._replace(rows=self.rows.with_columns(is_older=is_older))

    def page(self) -> Page:
        """Gives its features, the rare ones too."""
        return Page.of(self.features, self.rows[RARE])

    def filter(self, wanted: pl.Expr) -> Self:
        """Gives the decisions for which the expression holds."""
        return type(self)(*decision_table.filtered(self.rows, self.features, wanted))


@dataclass
class Contents:
    """Each call goes by the position of its first event, in the column `call`."""

    decisions: dict[str, Slice]
    turns: pl.DataFrame

    @classmethod
    def labelled(cls, calls: Mapping[int, list[Event]], labeller: Labeller) -> Self:
        """Labels calls, which are given by that position."""
        by_point: defaultdict[str, list[Labelled]] = defaultdict(list)
        turns: list[turn_table.TurnRow] = []
        with ThreadPoolExecutor(1) as parser:  # It reads the features while this thread labels.
            features = parser.submit(_features_by_point, _decisions_in(calls.values()))
            for start, events in calls.items():
                call = Call(events)
                turns += turn_table.rows_of(start, call)
                for row in _rows_of(start, call, labeller):
                    by_point[row[0].point].append(row)
            frames = {point: decision_table.frame_of(rows) for point, rows in by_point.items()}
        decisions = {
            point: Slice.joined([frames[point].sort("position")], [page], [STATE])
            for point, page in features.result().items()
        }
        return cls(decisions, turn_table.frame_of(turns, _of_all_points(decisions)))

    @classmethod
    def read(cls, cabinet: Cabinet, partition: Partition) -> Self:
        """Reads a partition, or raises FileGone."""
        files = {point: cabinet.get(partition, DECISIONS + point) for point in partition.points}
        decisions = {point: Slice.decoded(content) for point, content in files.items()}
        return cls(decisions, pl.read_parquet(cabinet.get(partition, TURNS)))

    def replacing(self, starts: Collection[int], fresh: Self) -> Self:
        """Gives it without the calls that begin at those positions, and with others."""
        stays = ~pl.col("call").is_in([*starts])
        slices: defaultdict[str, list[Slice]] = defaultdict(list)
        for point, found in self.decisions.items():
            if len((kept := found.filter(stays)).rows):
                slices[point].append(kept)
        for point, found in fresh.decisions.items():
            slices[point].append(found)
        decisions = {point: Slice.together(parts, [STATE]) for point, parts in slices.items()}
        return type(self)(decisions, pl.concat([self.turns.filter(stays), fresh.turns]))

    def write(self, cabinet: Cabinet, partition: Partition, zone: tzinfo) -> None:
        """Writes the files, and describes them in the partition's entry."""
        everything = _of_all_points(self.decisions).with_columns(date=totals.local_date(zone))
        files = {TURNS: _parquet(self.turns), TOTALS: _parquet(totals.summed(everything))}
        if len(everything):
            files |= _listing(everything)
        for point, found in self.decisions.items():
            files[DECISIONS + point] = found.encoded()
            if point == RECOVERY and found.rows["sampled"].any():
                files[SAMPLED] = found.filter(pl.col("sampled")).encoded()
        cabinet.put(partition, files)
        partition.live = _sizes(everything.filter(~IS_IMPORTED))
        partition.imported = _sizes(everything.filter(IS_IMPORTED))
        partition.reach.last_position = cast(int, everything["position"].max() or 0)


def no_totals() -> pl.DataFrame:
    """Gives the sums over an empty log."""
    return totals.summed(_of_all_points({}).with_columns(date=pl.lit("")))


def _decisions_in(calls: Iterable[list[Event]]) -> list[RawDecided]:
    found = [event for call in calls for event in call if isinstance(event, RawDecided)]
    return sorted(found, key=_POSITION)


def _features_by_point(decisions: list[RawDecided]) -> dict[str, Page]:
    lines: defaultdict[str, list[Raw]] = defaultdict(list)
    for decided in decisions:
        lines[decided.point].append(decided.features)
    return {point: Page.parse(b"\n".join(found), len(found)) for point, found in lines.items()}


def _rows_of(start: int, call: Call, labeller: Labeller) -> Iterator[Labelled]:
    outcome = (start, call.success, call.reward, call.abandoned)
    labels = labeller.labels(call, _POSITION)
    for sequence, (decided, label) in enumerate(labels, start * limits.EVENTS):
        yield cast(RawDecided, decided), label, clues(decided, call), sequence, *outcome


def _of_all_points(decisions: Mapping[str, Slice]) -> pl.DataFrame:
    """Gives the rows of all points, with their `point` and `state`."""
    frames = []
    for point, found in sorted(decisions.items()) or [(RECOVERY, Slice.empty())]:
        has_state = STATE in found.features
        state = levels(found.features[STATE]) if has_state else pl.lit(None, pl.String)
        frames.append(found.rows.with_columns(point=pl.lit(point), state=state))
    return pl.concat(frames)


def _listing(everything: pl.DataFrame) -> dict[str, bytes]:
    indexed = everything.select(Facets._fields).with_row_index("row")
    groups = indexed.group_by(Facets._fields, maintain_order=True).agg("row")
    particulars = everything.select(Particulars._fields).rows()
    members: Iterable[list[int]] = groups["row"].to_list()
    lines = ([particulars[row] for row in rows] for rows in members)
    return listing.encoded(groups.drop("row").to_dict(as_series=False), lines)


def _sizes(rows: pl.DataFrame) -> dict[str, Size]:
    found = rows.group_by("point", maintain_order=True).agg(pl.len(), pl.count("y"))
    return {point: Size(*size) for point, *size in found.iter_rows()}


def _parquet(frame: pl.DataFrame) -> bytes:
    file = BytesIO()
    frame.write_parquet(file, compression_level=1, statistics=False)
    return file.getvalue()
