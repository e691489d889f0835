"""The two supervised kinds of decision: which rows each learns from, and what it fits."""

from abc import ABC, abstractmethod

import numpy as np
import polars as pl

from nightly import learning
from nightly.learning import Examples, predict
from nightly.log import Table
from recovery.events import GROUNDING, RECOVERY
from recovery.model import Regressions, Wording
from recovery.points.grounding import modelled
from recovery.prompts import every_wording
from recovery.setup import Setup

WORDING_SPREAD = 0.3  # prior deviation of a wording's log-odds from its strategy's


class Task(ABC):
    point: str
    remedy: str
    """What a bot must send for its log to show both outcomes."""

    def __init__(self, setup: Setup) -> None:
        self.setup = setup

    def labelled(self, table: Table) -> Table:
        return table.filter(pl.col("y").is_not_null())

    @abstractmethod
    def examples(self, table: Table) -> Examples: ...

    def fit(self, table: Table) -> Regressions:
        return learning.fit(self.examples(table), self.setup.config.policy.method)


class RecoveryTask(Task):
    point = RECOVERY
    remedy = "Report every user turn to /v1/turns, or send `turn` with each decision and `turns` with each call's end"

    def labelled(self, table: Table) -> Table:
        return table.filter(pl.col("y").is_not_null() & pl.col("action").is_in(self.setup.strategies))

    def examples(self, table: Table) -> Examples:
        names, strategies = self.setup.strategies, self.setup.config.strategies
        arm = pl.col("action").replace_strict(names, range(len(names)), return_dtype=pl.Int32)
        current = pl.any_horizontal(
            (pl.col("action") == name) & pl.col("wording").is_in([*every_wording(strategies[name].prompt)])
            for name in names
        )
        return table.examples(self.setup, names, arm, pl.col("y"), retired=~current.fill_null(True))

    def fit(self, table: Table) -> Regressions:
        model = super().fit(table)
        self._add_wordings(model, table)
        return model

    def _add_wordings(self, model: Regressions, table: Table) -> None:
        """Each wording's offset from its strategy's model, by one Newton step from zero, shrunk."""
        spoken = table.rows.filter(pl.col("wording").is_not_null())
        varied = spoken.group_by("action").agg(pl.col("wording").n_unique()).filter(pl.col("wording") > 1)["action"]
        for action, wording, rows in spoken.group_by("action", "wording").len().sort("wording").iter_rows():
            model.by_name[action].wordings[wording] = Wording(0.0, 0.0, rows)
        if len(table := table.filter(pl.col("wording").is_not_null() & pl.col("action").is_in(varied.to_list()))):
            p = pl.Series(predict.chances(model, self.examples(table)))
            sums = table.rows.with_columns(r=pl.col("y") - p, w=p * (1 - p)).group_by("action", "wording")
            for action, wording, r, w, rows in sums.agg(pl.sum("r", "w"), pl.len()).iter_rows():
                variance = 1 / (w + WORDING_SPREAD**-2)
                model.by_name[action].wordings[wording] = Wording(r * variance, variance**0.5, rows)


class GroundingTask(Task):
    point = GROUNDING
    remedy = "Report the answer to each confirmation to /v1/turns, with `denies_previous` when it is a no"

    def examples(self, table: Table) -> Examples:
        assert self.setup.config.grounding
        names = modelled(self.setup.config.grounding.states)
        once = table.examples(self.setup, names, pl.lit(0), pl.col("y"), pl.lit(False))
        each = once.take(np.arange(len(once)).repeat(len(names))) if len(names) > 1 else once
        arm = np.tile(np.arange(len(names)), len(once))
        return each.relabelled(arm, each.y == arm)
