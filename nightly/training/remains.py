"""Which category levels and phrases the window still has. A new version may name no others.

One that is merely older goes too, since only the whole log could tell it from an erased one.
"""

from collections.abc import Callable
from functools import cache

from nightly.labelling.decision_table import Decisions
from nightly.learning import text_score
from recovery.features import level_key
from recovery.models.format import ERASED
from recovery.models.text_score import TEXT_SCORE


class Remains:
    """`table_of` gives a point's decisions. Each feature of them is read once."""

    def __init__(self, table_of: Callable[[str], Decisions]) -> None:
        self._table_of = table_of
        self._levels = cache(self._read_levels)

    def lacks(self, point: str, feature: str, level: str) -> bool:
        """Says whether a level, or a phrase of the text score, has been erased."""
        return level != ERASED and level_key(level) not in self._levels(point, feature)

    def _read_levels(self, point: str, feature: str) -> set[str]:
        table = self._table_of(point)
        if feature == TEXT_SCORE:
            return {*map(level_key, text_score.vocabulary(table.rows))}
        if feature in table.features:
            return {*map(level_key, table.features[feature].drop_nulls().unique())}
        return set()
