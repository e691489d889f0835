"""One decision point's labelled decisions, as a table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any, Self

import msgspec
import numpy as np
import polars as pl

from nightly.labelling.clues import Clues
from nightly.labelling.labels import Label
from recovery.events import (
    Decided,
    Features,
)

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
    "turn": pl.Int64,
    "text": pl.String,
}
_OF_LABEL: dict[str, Any] = {
    "label": pl.String,
    "why": pl.String,
    "y": pl.Float64,
    "source": pl.String,
    "ends_episode": pl.Boolean,
    "stretch": pl.Int64,
    "automatic": pl.Float64,
    "sampled": pl.Boolean,
    "judge": pl.String,
    "judged": pl.String,
}
_OF_CLUES: dict[str, Any] = {
    "reply_confidence": pl.Float64,
    "reply_text": pl.String,
    "after_reply": pl.String,
}
AT_FACE_VALUE = {
    "weight": pl.lit(1.0),
    "cell": pl.lit(0, pl.Int32),
    "own_error": pl.lit(0.0),
    "shared_error": pl.lit(0.0),
    "sound_propensity": pl.lit(False),
    "unconfounded": pl.lit(False),
}
_OF_CALL: dict[str, Any] = {
    "sequence": pl.Int64,
    "call": pl.Int64,
    "call_success": pl.Boolean,
    "call_reward": pl.Float64,
    "abandoned": pl.Boolean,
}


class RawDecided(Decided, kw_only=True, tag="decision"):
    """Leaves the bulky fields as JSON, for polars to read many at a time."""

    features: msgspec.Raw  # type: ignore[assignment]
    allowed: msgspec.Raw  # type: ignore[assignment]
    blocked: msgspec.Raw = msgspec.Raw(b"{}")  # type: ignore[assignment]
    values: msgspec.Raw = msgspec.Raw(b"")  # type: ignore[assignment]
    ignored: msgspec.Raw = msgspec.Raw(b"")  # type: ignore[assignment]
    position: int = 0


Labelled = tuple[RawDecided, Label, Clues, int, int, bool | None, float | None, bool | None]
"""A decision with its label and its clues, and then the columns of its call."""


class LoggedOffer(msgspec.Struct, array_like=True):
    """What the rules allowed and blocked, which many decisions share."""

    allowed: list[str]
    blocked: dict[str, str]


@dataclass(frozen=True)
class Decisions:
    """The decisions of one point, in the order of the log.

    `rows` has the columns listed at the top of this module, of which `sequence` orders the planned
    steps of a call. Its `offer` is an index into `offers`. Its `rare_features` holds, as
    JSON, those of a decision's features that are too rare to have a column in `features`, and its
    `ignored` those that could not be used. `automatic` is the `y` of the automatic label.
    `nightly.evidence` fills in the weights, the labels' errors, and whether the propensity is sound
    and the choice unconfounded.
    """

    rows: pl.DataFrame
    features: pl.DataFrame
    offers: Sequence[LoggedOffer]
    unsent: frozenset[str] = frozenset()
    """These features came only with imported rows, and must not be learned from."""
    contradictions: tuple[str, ...] = ()
    """For each import whose own rows contradict its propensities, this says how."""

    def __len__(self) -> int:
        return len(self.rows)

    def filter(self, wanted: pl.Expr) -> Self:
        """Gives the decisions for which the expression holds."""
        rows, features = filtered(self.rows, self.features, wanted)
        return replace(self, rows=rows, features=features)

    def tail(self, count: int) -> Self:
        """Gives the newest decisions."""
        return replace(self, rows=self.rows.tail(count), features=self.features.tail(count))

    def situations(self) -> Iterator[tuple[Features, list[str]]]:
        """Gives each decision's features, and the actions that it allowed."""
        rows = self.features.iter_rows(named=True) if self.features.width else [{}] * len(self)
        for row, offer in zip(rows, self.rows["offer"], strict=True):
            given = {name: value for name, value in row.items() if value is not None}
            yield given, self.offers[offer].allowed

    def allowed(self, actions: Sequence[str]) -> np.ndarray:
        """Says which of the actions each decision allowed: (rows, actions)."""
        by_offer = np.array(
            [[action in offer.allowed for action in actions] for offer in self.offers], bool
        )
        return np.asarray(by_offer.reshape(-1, len(actions))[self.rows["offer"].to_numpy()])


def filtered(
    rows: pl.DataFrame, features: pl.DataFrame, wanted: pl.Expr
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Gives the rows for which the expression holds, and their features."""
    mask = rows.select(wanted.fill_null(False)).to_series()
    if mask.all():
        return rows, features
    return rows.filter(mask), features.filter(mask) if features.width else features


def frame_of(rows: list[Labelled]) -> pl.DataFrame:
    """Makes the rows as they are stored, where `offer` is a `LoggedOffer` as JSON."""
    decisions, labels, clues, *of_call = zip(*rows, strict=True) if rows else [()] * 8
    schema = _OF_DECISION | _OF_LABEL | _OF_CLUES | _OF_CALL
    columns = [[*map(attrgetter(name), decisions)] for name in _OF_DECISION]
    columns += [[*map(attrgetter(name), labels)] for name in _OF_LABEL]
    columns += [[*map(attrgetter(name), clues)] for name in _OF_CLUES]
    columns += map(list, of_call)
    offers = [b"[%b,%b]" % (decided.allowed, decided.blocked) for decided in decisions]
    ignored = [bytes(decided.ignored) or None for decided in decisions]
    return pl.DataFrame(dict(zip(schema, columns, strict=True)), schema).with_columns(
        automatic=pl.when(source="reviewed").then("automatic").otherwise("y"),
        offer=pl.Series(offers, dtype=pl.Binary).cast(pl.String),
        ignored=pl.Series(ignored, dtype=pl.Binary).cast(pl.String),
    )
