"""All of a night's work: retention, training, the survey, and the store's own upkeep."""

from nightly import schedule
from nightly.job import LOCK, Training
from nightly.runs import Run, last_run
from nightly.survey import survey
from recovery import erasure
from recovery.engine import Engine

LONGEST_GAP = 180 * 86_400  # seconds between two runs, past which the clock is more likely wrong than right
PROBATION = 3 * 86_400  # seconds for which retention then waits, since erasure cannot be undone

_LEAPT_AT = "clock-leapt-at"
_LEAPT = "The clock has leapt by over 180 days since an earlier run, so retention waits three days. Check the clock."


def night(engine: Engine, force: bool = False, if_due: bool = False) -> Run | None:
    """With `if_due`, it does nothing if another process has done this night's work."""
    store = engine.store
    with store.lock(LOCK):
        if if_due and not schedule.is_due(engine.setup, store, engine.clock()):
            return None
        try:
            warnings = _apply_retention(engine)
            training = Training(engine, force)
            run = training.run()
            survey(engine, training.log)
        finally:  # A store must get its room back, and erased calls must go, even if training fails.
            store.tidy(engine.clock())
            erasure.finish(store)
        run.warnings += warnings
        return run


def _apply_retention(engine: Engine) -> list[str]:
    """Gives a warning if it has to wait."""
    store = engine.store
    privacy = engine.setup.config.privacy
    now = engine.clock()
    if not privacy.retention_days:
        return []
    if (earlier := last_run(store)) and now - earlier.time > LONGEST_GAP:
        store.put(_LEAPT_AT, b"%d" % now)
    if (leapt_at := store.get(_LEAPT_AT)) and 0 <= now - int(leapt_at) < PROBATION:
        return [_LEAPT]
    erasure.expire(store, privacy, now)
    return []
