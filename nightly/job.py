"""The nightly job: label the log, fit, check, and publish one immutable version."""

import msgspec
import polars as pl

from nightly import explain, planning, utilities
from nightly.log import Log
from nightly.runs import Run, last_run, record
from nightly.tasks import GroundingTask, RecoveryTask, Task
from nightly.training import Training
from recovery.engine import Engine
from recovery.events import GROUNDING, RECOVERY
from recovery.model import GroundingModel, Version

LOCK = "nightly"


def retrain(engine: Engine, force: bool = False) -> Run:
    """Learns from the whole log; `night` also does the upkeep. The engine uses the result from its next decision.

    A kind of decision that fails its check keeps the model that it had. `force` skips the checks.
    """
    with engine.store.lock(LOCK):
        return learn(engine, Log.read(engine.store, engine.setup), force)


def learn(engine: Engine, log: Log, force: bool = False) -> Run:
    """Call with the lock held."""
    setup, serving, earlier = engine.setup, engine.versions.serving(), last_run(engine.store)
    run = Run(time=engine.clock(), labels=dict(log[RECOVERY].rows.group_by("label").len().sort("label").iter_rows()))
    start = serving or Version(number=0, created=0, checks=[], changes=[], learned_to={})
    version = msgspec.structs.replace(
        start,
        number=max(engine.versions.numbers(), default=0) + 1,
        created=run.time,
        checks=run.checks,
        learned_to=dict(start.learned_to),
        set_aside=dict(start.set_aside),
    )
    tasks: list[Task] = [RecoveryTask(setup), *([GroundingTask(setup)] if setup.config.grounding else [])]
    for task in tasks:
        if not len(table := log[task.point].filter(pl.col("label") != "none")):
            continue
        trained = Training(task, earlier.suspects.get(task.point) if earlier else None)
        run.checks.append(trained.run(table, serving, force))
        if trained.suspect:
            run.suspects[task.point] = trained.suspect
        if trained.model:
            version.learned_to[task.point], version.set_aside[task.point] = trained.learned_to, trained.set_aside
            if task.point == GROUNDING and (grounding := setup.config.grounding):
                learned = utilities.learn(grounding, table, trained.model) if grounding.learn_utilities else None
                version.grounding = GroundingModel(trained.model, learned)
            else:
                version.recovery = trained.model
    if planned := planning.plan(setup, log, serving, force):
        check, plans, last = planned
        run.checks.append(check)
        if check.passed:
            version.plans, version.learned_to[check.point] = plans, last
    if any(check.passed for check in run.checks):
        run.changes = version.changes = explain.changes(serving, version)
        engine.versions.publish(version)
        run.published, run.version, run.held_at = True, version.number, engine.versions.held()
        engine.refresh()
    record(engine.store, run)
    return run
