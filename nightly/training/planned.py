"""Policies for the planned points, from the rewards of closed episodes."""

from collections.abc import Mapping

import polars as pl
from msgspec.structs import replace

from nightly.labelling.decision_table import Decisions
from nightly.partitions.log import Log
from nightly.training.planning import lspi
from nightly.training.planning.spaces import Space, TooManyStates
from nightly.training.trainer import Judge, Refusal, Trained, Trainer

MIN_EPISODES = 10
BROKEN_EPISODES = 50  # new ones, all with the same reward
USUALLY_PAID = 0.25  # share of earlier episodes with a reward, above which that is suspect


class Planner(Trainer):
    """Solves all planned points together, since an episode may pass through several."""

    name = "planned points"

    def settings(self) -> object:
        return {
            name: replace(point, explore=None, start={})
            for name, point in self.config.points.items()
        }

    def train(
        self, log: Log, labelled: Mapping[str, Decisions], judge: Judge | None, force: bool
    ) -> Trained:
        tables = {name: table for name, table in labelled.items() if len(table)}
        kept = ["sequence", "position", "y", "ends_episode"]
        steps = pl.concat(table.rows.select(kept) for table in labelled.values())
        episodes = int(steps["ends_episode"].sum())
        if objection := _objection(steps, episodes, judge.learned_to if judge else None):
            raise Refusal(objection)
        try:
            spaces = {
                name: Space(self.config.points[name], table) for name, table in tables.items()
            }
        except TooManyStates as error:
            raise Refusal(str(error)) from None
        columns = (steps[name].to_numpy() for name in ("sequence", "y", "ends_episode"))
        solved = lspi.solve([*spaces.values()], lspi.Steps(*columns))
        plans = {
            name: space.plan(*part)
            for (name, space), part in zip(spaces.items(), solved, strict=True)
        }
        return Trained({**plans}, f"{episodes:,} episodes")


def _objection(steps: pl.DataFrame, episodes: int, seen_to: int | None) -> str | None:
    remedy = "End each episode with its `reward`"
    if episodes < MIN_EPISODES:
        return f"Only {episodes} episodes have closed, and planning needs {MIN_EPISODES}. {remedy}."
    if not (steps["y"] != 0).any():
        return f"Every reward is zero. {remedy}."
    new = steps.filter(pl.col("position") > (seen_to or 0))
    old = steps.filter(pl.col("position") <= (seen_to or 0))
    paid = old.filter("ends_episode")["y"] != 0
    if (
        seen_to
        and new["ends_episode"].sum() >= BROKEN_EPISODES
        and not (new["y"] != 0).any()
        and paid.sum() > len(paid) * USUALLY_PAID
    ):
        return f"Every new reward is zero. {remedy}, or run `nightly --force` if that is real."
    return None


TRAINER = Planner
