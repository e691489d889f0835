"""All of a night's work: retention, training, the survey, and the store's own upkeep."""

from nightly import schedule
from nightly.job import LOCK, Training
from nightly.runs import Run, last_run
from nightly.survey import survey
from recovery import erasure
from recovery.engine import Engine

LONGEST_GAP = 180 * 86_400  # seconds between two runs, past which the clock is more likely wrong than right


def night(engine: Engine, force: bool = False, if_due: bool = False) -> Run | None:
    """With `if_due`, it does nothing if another process has done this night's work."""
    store = engine.store
    with store.lock(LOCK):
        if if_due and not schedule.is_due(engine.setup, store, engine.clock()):
            return None
        try:
            _apply_retention(engine)
            training = Training(engine, force)
            run = training.run()
            survey(engine, training.log)
        finally:  # A store must get its room back, even if training cannot be done.
            store.tidy(engine.clock())
        erasure.finish(store)
        return run


def _apply_retention(engine: Engine) -> None:
    """Erasure cannot be undone, so a great leap of the clock is believed only by the run after it."""
    now = engine.clock()
    earlier = last_run(engine.store)
    if not earlier or now - earlier.time < LONGEST_GAP:
        erasure.expire(engine.store, engine.setup.config.privacy, now)
