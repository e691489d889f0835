"""The gauges that say what the store knows, which is the same for every worker."""

from collections.abc import Iterator
from contextlib import suppress

from nightly import schedule
from nightly.analysis.findings import stored_counts
from nightly.training.runs import last_run
from recovery.engine import Engine
from recovery.errors import StoreUnavailable

Reading = tuple[str, str, float]
"""It has a gauge's name, its meaning and its value."""


def of(engine: Engine) -> Iterator[Reading]:
    """Gives those that can be read now."""
    is_up = False
    with suppress(StoreUnavailable):
        engine.ping()
        yield from _of_nightly_job(engine)
        yield from _of_labels(engine)
        is_up = True
    yield "store_up", "Whether the store answers.", is_up
    yield "model_version", "The serving version, or 0.", engine.policies.number or 0
    if version := engine.policies.version:
        yield "model_age_seconds", "Since it was trained.", engine.clock() - version.created


def _of_nightly_job(engine: Engine) -> Iterator[Reading]:
    now = engine.clock()
    is_overdue = schedule.is_overdue(engine.config, engine.store, now)
    yield "nightly_overdue", "Whether training is over an hour late.", is_overdue
    if run := last_run(engine.store):
        refusals = sum(not check.passed for check in run.checks)
        yield "nightly_age_seconds", "Since the last run.", now - run.time
        yield "nightly_refused", "Checks that failed in it.", refusals
    unknown = run.labels.get("unknown", 0) if run else 0
    yield "unknown_labels", "Decisions with no label, at the last run.", unknown


def _of_labels(engine: Engine) -> Iterator[Reading]:
    counts = stored_counts(engine.store)
    if counts and counts.labelled_at is not None:
        age = engine.clock() - counts.labelled_at
        yield "label_age_seconds", "Since the newest decision that has a label.", age
    if counts and counts.unknown_share is not None:
        yield "unknown_label_ratio", "Of the latest decisions.", counts.unknown_share
