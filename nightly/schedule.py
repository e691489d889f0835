"""When training is due.

It is decided from the store, so any number of schedulers give one run a night.
"""

from contextlib import suppress
from datetime import datetime, timedelta

from nightly.training.runs import last_run
from recovery import events
from recovery.config.compiled import Config
from recovery.store.base import Store

GRACE = 3600  # seconds that a run may be late, and that the clocks of two hosts may differ
OVERDUE = (
    "The nightly job is overdue. "
    "Run `recovery nightly` to see why, and keep `recovery serve` running."
)

_WATCHED_SINCE = "watched-since"


def latest_moment(config: Config, now: float) -> float:
    """Gives the last time that training fell due.

    A time of day that occurs twice counts the first time, and one that is skipped counts an hour
    later.
    """
    if minutes := config.nightly.every_minutes:
        return now - now % (60 * minutes)
    today = datetime.fromtimestamp(now, config.zone).date()
    moments = (
        datetime.combine(today - timedelta(back), config.nightly_at, config.zone).timestamp()
        for back in range(3)
    )
    return next(moment for moment in moments if moment <= now)


def is_due(config: Config, store: Store, now: float) -> bool:
    """Says whether training is due, also after downtime.

    A store that was empty at the last moment missed nothing.
    """
    if (since := _up_to_date_at(store)) is None:
        store.put(_WATCHED_SINCE, b"%f" % now)
        return False
    return _has_missed(since, latest_moment(config, now), now)


def is_overdue(config: Config, store: Store, now: float) -> bool:
    """Says whether training has been due for so long that something must be wrong."""
    since = _up_to_date_at(store)
    return since is not None and _has_missed(since, latest_moment(config, now - GRACE), now)


def _has_missed(since: float, moment: float, now: float) -> bool:
    """A time in the future came from a wrong clock, and vouches for nothing."""
    return not moment <= since <= now + GRACE


def _up_to_date_at(store: Store) -> float | None:
    """Gives the last time at which nothing was left to learn, or None for a new store."""
    if run := last_run(store):
        return run.time
    with suppress(ValueError):
        return float(store.get(_WATCHED_SINCE) or b"")
    if first := store.page(0, 1):
        return events.decoder.decode(first[0].body).time
    return None
