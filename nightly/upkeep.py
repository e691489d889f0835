"""All of a night's work: retention, training, the survey, and the store's own upkeep."""

import msgspec

from nightly import schedule
from nightly.job import LOCK, learn
from nightly.log import Log
from nightly.runs import Run
from nightly.survey import survey
from recovery import records
from recovery.engine import Engine


class _Dated(msgspec.Struct, gc=False):
    time: float
    call_id: str = ""


def night(engine: Engine, force: bool = False, if_due: bool = False) -> Run | None:
    """With `if_due`, it does nothing if another process has done this night's work."""
    with engine.store.lock(LOCK):
        if if_due and not schedule.is_due(engine.setup, engine.store, engine.clock()):
            return None
        if days := engine.setup.config.privacy.retention_days:
            expire(engine, engine.clock() - days * 86_400)
        log = Log.read(engine.store, engine.setup)
        run = learn(engine, log, force)
        survey(engine, log)
        engine.store.tidy(engine.clock())
        return run


def expire(engine: Engine, before: float) -> None:
    """Erases whole calls, by their first event, so that no call is left with half its history."""
    decode = msgspec.json.Decoder(_Dated).decode
    old = {e.call_id for _, bodies in engine.store.scan() for e in map(decode, bodies) if e.time < before} - {""}
    if old:
        records.erase(engine.store, old, engine.clock())
