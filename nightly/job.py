"""The nightly job, from top to bottom: retention, training, findings, and tidying the store."""

from nightly import schedule
from nightly.analysis import health
from nightly.analysis.overview import update_findings
from nightly.partitions.log import Log
from nightly.training.run import Training
from nightly.training.runs import Run, last_run
from recovery.deployment import Deployment
from recovery.log import erasure, retention
from recovery.protocol.messages import RECOVERY

LOCK = "nightly"
# Seconds between two runs, past which the clock is more likely wrong than right.
LONGEST_GAP = 180 * 86_400
PROBATION = 3 * 86_400  # seconds for which retention then waits, since erasure cannot be undone

_LEAPT_AT = "clock-leapt-at"
_LEAPT = (
    "The clock has leapt by over 180 days since an earlier run, so retention waits three days. "
    "Check the clock."
)


def night(deployment: Deployment, force: bool = False, if_due: bool = False) -> Run | None:
    """Does all of a night's work. With `if_due`, it does nothing if another process has done it."""
    store = deployment.store
    with store.lock(LOCK):
        if if_due and not schedule.is_due(deployment.config, store, deployment.clock()):
            return None
        try:
            warnings = _apply_retention(deployment)
            run, log = _train(deployment, force)
            run.warnings += update_findings(deployment, log).health
        # A store must get its room back, and erased calls must go, even if training fails.
        finally:
            store.tidy(deployment.clock())
            erasure.finish(store)
    run.warnings += warnings
    return run


def retrain(deployment: Deployment, force: bool = False) -> Run:
    """Trains, and does nothing else. An engine uses the result from its next decision.

    A kind of decision that fails its check keeps the model that it had. `force` skips the checks.
    """
    with deployment.store.lock(LOCK):
        run, log = _train(deployment, force)
    run.warnings += health.apparent_renames(deployment.config, log[RECOVERY])
    return run


def _train(deployment: Deployment, force: bool) -> tuple[Run, Log]:
    training = Training(deployment, force)
    run = training.run()
    return run, training.log


def _apply_retention(deployment: Deployment) -> list[str]:
    """Gives a warning if it has to wait."""
    store = deployment.store
    privacy = deployment.config.privacy
    now = deployment.clock()
    if not privacy.retention_days:
        return []
    if (earlier := last_run(store)) and now - earlier.time > LONGEST_GAP:
        store.put(_LEAPT_AT, b"%d" % now)
    if (leapt_at := store.get(_LEAPT_AT)) and 0 <= now - int(leapt_at) < PROBATION:
        return [_LEAPT]
    retention.expire(store, privacy, now)
    return []
