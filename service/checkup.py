"""What `recovery check` looks at."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from msgspec import Struct

from nightly import schedule
from nightly.runs import last_run
from nightly.survey import survey
from recovery import erasure
from recovery.engine import Engine
from recovery.errors import RecoveryError
from recovery.setup import Setup
from service import keys

_NO_STORE = "There is none. It is created on first use; if there was one, it was deleted, so restore a backup."
_UNFINISHED_ERASURE = "Its files may still hold an erased call. Run `recovery nightly`, which finishes the erasure."


class Result(Struct):
    level: Literal["ok", "warning", "error"]
    subject: str
    text: str


def examine(config: Path) -> Iterator[Result]:
    subject = "config"
    try:
        setup = Setup.load(config)
        yield from _of_config(setup)
        subject = "store"
        with Engine(setup) as engine:
            if not engine.store.exists():
                yield Result("warning", subject, _NO_STORE)
                return
            engine.store.prepare()
            problems = [Result("warning", subject, problem) for problem in engine.store.examine()]
            if erasure.is_unfinished(engine.store):
                problems.append(Result("warning", subject, _UNFINISHED_ERASURE))
            yield from problems or [
                Result("ok", subject, f"it answers, and its log is at position {engine.store.position():,}")
            ]
            yield from _of_models(engine)
            subject = "data"
            yield from _of_data(engine)
    except RecoveryError as error:
        yield Result("error", subject, str(error))


def _of_config(setup: Setup) -> Iterator[Result]:
    strategies = setup.config.strategies
    yield Result("ok", "config", f"{len(strategies)} strategies, and every rule is sound")
    for name, strategy in strategies.items():
        if strategy.ends_call and not strategy.force:
            yield Result(
                "warning", "config", f"{name} ends the call but has no `force` rule, so it is never chosen. Add one."
            )
    if silent := [name for name, strategy in strategies.items() if not strategy.prompt]:
        yield Result(
            "warning", "config", f"No prompt for {', '.join(silent)}. Give each one, unless your bot has the words."
        )
    if not any(strategy.force for strategy in strategies.values()):
        yield Result(
            "warning", "config", "Nothing ends an endless run of failures. Add a strategy with `force` and `ends_call`."
        )
    if (file := keys.path_beside(setup.path)).exists() and file.stat().st_mode & 0o077:
        yield Result("warning", "config", f"Other users can read {file}. Run `chmod 600` on it.")


def _of_models(engine: Engine) -> Iterator[Result]:
    listing, run = engine.versions.listing(), last_run(engine.store)
    for number in listing.damaged:
        level: Literal["error", "warning"] = "error" if number > (listing.serving or 0) else "warning"
        yield Result(level, "models", f"Version {number} is damaged. Run `recovery nightly` to train a new one.")
    if listing.held:
        yield Result(
            "warning",
            "models",
            f"A rollback holds version {listing.serving}. End it with `recovery rollback --release`.",
        )
    else:
        yield Result(
            "ok",
            "models",
            f"version {listing.serving} is serving" if listing.serving else "none yet, so choice is random",
        )
    if schedule.is_overdue(engine.setup, engine.store, engine.clock()):
        yield Result("error" if run else "warning", "models", schedule.OVERDUE)
    for check in run.checks if run else ():
        if not check.passed:
            yield Result("error", "models", f"The last run published nothing for {check.point}. {check.finding}")


def _of_data(engine: Engine) -> Iterator[Result]:
    findings = survey(engine)
    problems = findings.health + [f"{name}: {s.warning}" for name, s in findings.strategies.items() if s.warning]
    yield from (Result("warning", "data", problem) for problem in problems)
    if not problems:
        yield Result(
            "ok", "data", f"{findings.decisions:,} decisions, {findings.labels.get('unknown', 0):,} with no label"
        )
