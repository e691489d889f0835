"""The whole labelled log as users get it. It comes a partition at a time, to bound memory."""

from collections.abc import Iterator

import polars as pl

from nightly.evidence.log import read_log
from nightly.labelling.feature_table import FeatureLayout
from nightly.partitions.contents import RARE, Slice
from nightly.partitions.log import named_features, table_of
from recovery.deployment import Deployment
from recovery.log import spans
from recovery.points.kinds import kind_of
from recovery.protocol.messages import RECOVERY

OWN_COLUMNS = (
    "decision_id",
    "call_id",
    "timestamp",
    "strategy",
    "success",
    "label",
    "label_source",
    "label_reason",
    "propensity",
    "allowed",
    "reason",
    "model_version",
    "estimate",
    "wording",
    "holdout",
    "call_success",
    "step_reward",
    "rare_features",
    "sampled",
    "calibrated_success",
    "model_label",
    "model_labeller",
)
CLASH = "feature:"
"""Goes before the name of a feature that is called like one of those."""

_POSITION = "\n"  # No feature can be called so.
_DERIVED = {
    "decision_id": pl.col("id"),
    "timestamp": (pl.col("time") * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us", "UTC")),
    "strategy": pl.col("action"),
    "success": pl.col("label").replace_strict(
        {"success": 1, "failure": 0}, default=None, return_dtype=pl.Int8
    ),
    "label_source": pl.col("source"),
    "label_reason": pl.col("why"),
    "step_reward": pl.when(pl.col("label") == "none").then("y"),
    "model_label": pl.col("judged"),
    "model_labeller": pl.col("judge"),
}


def labelled_log(deployment: Deployment, point: str = RECOVERY) -> pl.DataFrame:
    """Gives one row for each decision at that point, with its label and its features."""
    return pl.concat(LabelledLog(deployment, point).parts())


class LabelledLog:
    """It goes through the partitions twice: for the columns that they need, and for their rows."""

    def __init__(self, deployment: Deployment, point: str) -> None:
        deployment.config.menu(point)
        self._config = deployment.config
        self._point = point
        log = read_log(deployment.store, self._config, may_be_read_only=True)
        self._reader = log.reader
        self._calibrated = log[point].rows.select("position", calibrated_success="y")
        self._layout = FeatureLayout(named_features(self._config))
        self._has_judges = False
        for _, found in self._reader.every(point):
            self._layout.take(found.page())
            self._has_judges |= found.rows["judged"].count() > 0
        self._is_calibrated = point == RECOVERY and log[point].rows["sampled"].any()

    def parts(self) -> Iterator[pl.DataFrame]:
        """Gives frames with the same columns, whose rows follow each other in the log's order."""
        waiting = self._exported(Slice.empty())
        for number, found in self._reader.every(self._point):
            rows = pl.concat([waiting, self._exported(found)]).sort(_POSITION)
            _, last = spans.bounds(number)  # A call may go on in the next span.
            waiting = rows.filter(pl.col(_POSITION) > last)
            yield _without_position(rows.head(len(rows) - len(waiting)))
        yield _without_position(waiting)

    def _exported(self, found: Slice) -> pl.DataFrame:
        features, rare = self._layout.fitted(found.page())
        arranged = Slice(found.rows.with_columns(rare.alias(RARE)), features)
        table = table_of(self._point, arranged, self._config)
        offers = pl.Series(["|".join(offer.allowed) for offer in table.offers], dtype=pl.String)
        rows = table.rows.join(self._calibrated, "position", how="left", maintain_order="left")
        rows = rows.with_columns(allowed=offers.gather(table.rows["offer"]), **_DERIVED)
        rows = rows.select(*self._own_columns(), pl.col("position").alias(_POSITION))
        return rows.hstack(
            [c.alias(CLASH + c.name) if c.name in OWN_COLUMNS else c for c in table.features]
        )

    def _own_columns(self) -> list[str]:
        is_needed = {
            "step_reward": kind_of(self._point).understood is None,
            RARE: self._layout.has_rare_features,
            "sampled": self._is_calibrated,
            "calibrated_success": self._is_calibrated,
            "model_label": self._has_judges,
            "model_labeller": self._has_judges,
        }
        return [name for name in OWN_COLUMNS if is_needed.get(name, True)]


def _without_position(rows: pl.DataFrame) -> pl.DataFrame:
    return pl.DataFrame([column for column in rows if column.name != _POSITION])
