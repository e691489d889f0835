"""The features of many decisions as one table, in memory that follows the values and not the names.

A bot that puts a value into a name, as in `latency_123`, brings thousands of names, each in a few
decisions. A column for each would be almost empty, so such features stay with their rows as JSON.
"""

from collections import Counter, defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, zip_longest
from typing import Self

import msgspec
import polars as pl

from nightly.columns import levels, of_records
from recovery.events import Features, encode

COMMON = 0.01  # share of the decisions from which a feature always has a column
RARE_COLUMNS = 50  # for the commonest of the other features
RARE_ROWS = 5  # that such a feature must be in, once there are more than can have a column
NARROW = 200  # names, up to which a page is parsed straight into columns
STACKED = 8  # columns that are joined at a time, on all cores

# A column that no feature can be called, which keeps the rows of a page that has no features.
_FILLER = "\n"
_records = msgspec.json.Decoder(Features)


@dataclass
class Page:
    """The features of some decisions: the usual ones as columns, and the others by row."""

    size: int
    frame: pl.DataFrame
    rare: defaultdict[int, Features]

    @classmethod
    def parse(cls, lines: bytes, size: int) -> Self:
        """Reads one JSON object a line."""
        with suppress(pl.exceptions.PolarsError):  # It takes no name with values of several types.
            schema = pl.scan_ndjson(lines, infer_schema_length=None).collect_schema()
            if 0 < len(schema) <= NARROW:
                return cls(size, pl.read_ndjson(lines, schema=schema), defaultdict(dict))
        records = _records.decode_lines(lines)
        counts = Counter(chain.from_iterable(records))
        common = [name for name, count in counts.items() if count >= COMMON * size]
        page = cls(size, of_records(records, common), defaultdict(dict))
        others = counts.keys() - common
        for row, record in enumerate(records):
            if not others.isdisjoint(record):
                page.rare[row] = {name: value for name, value in record.items() if name in others}
        return page

    @classmethod
    def of(cls, columns: pl.DataFrame, rare: pl.Series) -> Self:
        """Takes back what `join` gave."""
        rows = rare.is_not_null().arg_true()
        decoded = zip(rows, map(_records.decode, rare.drop_nulls()), strict=True)
        return cls(len(rare), columns, defaultdict(dict, decoded))

    def counts(self) -> Counter[str]:
        """Gives the number of decisions that have each feature."""
        counts = Counter({column.name: column.count() for column in self.frame})
        counts.update(chain.from_iterable(self.rare.values()))
        return counts

    def arrange(self, columns: Collection[str]) -> None:
        """Makes a column of each of those features that the page has, and of no other."""
        for column in [column for column in self.frame if column.name not in columns]:
            for row, value in zip(
                column.is_not_null().arg_true(), column.drop_nulls(), strict=True
            ):
                self.rare[row][column.name] = value
        promoted = [
            name
            for name in dict.fromkeys(chain.from_iterable(self.rare.values()))
            if name in columns
        ]
        records = [self.rare.get(row, {}) for row in range(self.size)] if promoted else []
        kept = [column for column in self.frame if column.name in columns]
        filler = pl.repeat(False, self.size, eager=True).alias(_FILLER)
        self.frame = pl.DataFrame([*kept, *of_records(records, promoted), filler])
        for features in self.rare.values():
            for name in [name for name in features if name in columns]:
                del features[name]

    def rare_as_json(self) -> pl.Series:
        """Gives each row's features that have no column."""
        texts = {row: encode(features).decode() for row, features in self.rare.items() if features}
        blank = pl.repeat(None, self.size, dtype=pl.String, eager=True)
        return blank.scatter([*texts], [*texts.values()]) if texts else blank


class FeatureLayout:
    """The columns that `join` would make of more pages than fit in memory. Take them all first."""

    def __init__(self, wanted: Collection[str]) -> None:
        self._wanted = wanted
        self._rows = 0
        self._counts: Counter[str] = Counter()
        self._specimens: defaultdict[str, dict[object, pl.Series]] = defaultdict(dict)
        """It has an empty column for each name and type."""

    def take(self, page: Page) -> None:
        """Notes which features the page has, and of which types."""
        self._rows += page.size
        self._counts.update(page.counts())
        for column in page.frame:
            self._specimens[column.name][column.dtype] = column.clear()
        for name, value in (item for rare in page.rare.values() for item in rare.items()):
            if type(value) not in self._specimens[name]:
                self._specimens[name][type(value)] = pl.Series(name, [value]).clear()

    @property
    def has_rare_features(self) -> bool:
        """It is true if some feature gets no column."""
        return len(+self._counts) > self._blank.width

    def fitted(self, page: Page) -> tuple[pl.DataFrame, pl.Series]:
        """Gives all the columns for one page, and each row's other features."""
        page.arrange(self._blank.columns)
        return stack([self._blank, page.frame]), page.rare_as_json()

    @cached_property
    def _blank(self) -> pl.DataFrame:
        names = _worth_a_column(self._counts, self._rows, self._wanted)
        of_names = (kinds.values() for name, kinds in self._specimens.items() if name in names)
        layers = ([c for c in layer if c is not None] for layer in zip_longest(*of_names))
        return stack([pl.DataFrame(), *map(pl.DataFrame, layers)])


def join(
    pages: list[Page], wanted: Collection[str], order: pl.Series | None = None
) -> tuple[pl.DataFrame, pl.Series]:
    """Empties the list, and gives the columns and each row's other features, in that order.

    `wanted` ones are always columns.
    """
    counts: Counter[str] = Counter()
    for page in pages:
        counts.update(page.counts())
    columns = _worth_a_column(counts, sum(page.size for page in pages), wanted)
    for page in pages:
        page.arrange(columns)
    rare = pl.concat(page.rare_as_json() for page in pages)
    frames = [page.frame for page in pages]
    pages.clear()
    return stack(frames, order), rare if order is None else rare.gather(order)


def stack(pages: list[pl.DataFrame], order: pl.Series | None = None) -> pl.DataFrame:
    """Empties the list, and joins a few columns at a time, so that none is long in memory twice.

    A feature that is text on some pages and a number on others becomes text.
    """
    texts = {column.name for page in pages for column in page if column.dtype == pl.String}
    for at, page in enumerate(pages):
        pages[at] = page.with_columns(
            levels(column) for column in page if column.name in texts and column.dtype != pl.String
        )
    loose = pl.concat(pages, how="diagonal_relaxed", rechunk=False).get_columns()
    loose = [column for column in loose if column.name != _FILLER]
    pages.clear()
    columns = []
    while loose:
        some = pl.DataFrame(loose[:STACKED]).rechunk()
        del loose[:STACKED]
        columns += (some if order is None else some[order]).get_columns()
    return pl.DataFrame(columns)


def _worth_a_column(counts: Counter[str], rows: int, wanted: Collection[str]) -> set[str]:
    counts = +counts
    common = {name for name, count in counts.items() if count >= COMMON * rows or name in wanted}
    others = [name for name, _ in counts.most_common() if name not in common]
    if len(others) > RARE_COLUMNS:
        others = [name for name in others[:RARE_COLUMNS] if counts[name] >= RARE_ROWS]
    return common.union(others)
