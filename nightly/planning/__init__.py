"""Policies for the planned points, from the rewards of closed episodes."""

import numpy as np
import polars as pl

from nightly.log import Log
from nightly.planning import lspi
from nightly.planning.spaces import Space, TooManyStates
from recovery.model import Check, Plan, Version
from recovery.setup import Setup

MIN_EPISODES = 10
BROKEN_EPISODES = 50  # new ones, all with the same reward

PLANNING = "planned points"


def plan(setup: Setup, log: Log, serving: Version | None, force: bool) -> tuple[Check, dict[str, Plan], int] | None:
    """All points are solved together, since an episode may pass through several. None if there is no data."""
    if not any(len(log[name]) for name in setup.config.points):
        return None
    tables = {name: log[name].filter(pl.col("y").is_not_null()) for name in setup.config.points}
    tables = {name: table for name, table in tables.items() if len(table)}
    columns = ["sequence", "position", "y", "ends_episode"]
    steps = pl.concat([log[""].rows.select(columns), *(table.rows.select(columns) for table in tables.values())])
    episodes = int(steps["ends_episode"].sum())
    objection = _objection(steps, episodes, None if force or not serving else serving.learned_to.get(PLANNING))
    try:
        spaces = {} if objection else {name: Space(setup.config.points[name], table) for name, table in tables.items()}
    except TooManyStates as error:
        objection = str(error)
    if objection:
        return Check(PLANNING, False, len(steps), objection), {}, 0
    solved = lspi.solve([*spaces.values()], *(steps[name].to_numpy() for name in ("sequence", "y", "ends_episode")))
    plans = {name: space.plan(*part) for (name, space), part in zip(spaces.items(), solved, strict=True)}
    return Check(PLANNING, True, len(steps), f"{episodes:,} episodes"), plans, int(np.max(steps["position"].to_numpy()))


def _objection(steps: pl.DataFrame, episodes: int, seen_to: int | None) -> str | None:
    remedy = "End each episode with its `reward`"
    if episodes < MIN_EPISODES:
        return f"Only {episodes} episodes have closed, and planning needs {MIN_EPISODES}. {remedy}."
    if not (steps["y"] != 0).any():
        return f"Every reward is zero. {remedy}."
    new, old = steps.filter(pl.col("position") > (seen_to or 0)), steps.filter(pl.col("position") <= (seen_to or 0))
    paid = old.filter("ends_episode")["y"] != 0
    if (
        seen_to
        and new["ends_episode"].sum() >= BROKEN_EPISODES
        and not (new["y"] != 0).any()
        and paid.sum() > len(paid) / 4
    ):
        return f"Every new reward is zero. {remedy}, or run `nightly --force` if that is real."
    return None
