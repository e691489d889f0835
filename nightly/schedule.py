"""When training is due. It is decided from the store, so any number of schedulers give one run a night."""

from datetime import datetime, timedelta

from nightly.runs import last_run
from recovery import events
from recovery.setup import Setup
from recovery.store import Store

_FIRST_NIGHT = "watched-since"


def latest_moment(setup: Setup, now: float) -> float:
    """The last time that training fell due.

    A time of day that occurs twice counts the first time, and one that is skipped counts an hour later.
    """
    if minutes := setup.config.nightly.every_minutes:
        return now - now % (60 * minutes)
    today = datetime.fromtimestamp(now, setup.zone).date()
    moments = (datetime.combine(today - timedelta(back), setup.nightly_at, setup.zone).timestamp() for back in range(3))
    return next(moment for moment in moments if moment <= now)


def is_due(setup: Setup, store: Store, now: float) -> bool:
    """True also after downtime, however long. A store that was empty at the last such moment missed nothing."""
    moment = latest_moment(setup, now)
    if run := last_run(store):
        return run.time < moment
    if since := store.get(_FIRST_NIGHT):
        return float(since) < moment
    if first := store.page(0, 1):
        return events.decoder.decode(first[0].body).time < moment
    store.put(_FIRST_NIGHT, b"%f" % now)
    return False
