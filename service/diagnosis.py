"""What `recovery check` looks at."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from msgspec import Struct

from nightly import schedule
from nightly.analysis.overview import update_findings
from nightly.training.runs import last_run
from recovery.config.compiled import Config
from recovery.config.loading import load_config
from recovery.deployment import Deployment
from recovery.errors import RecoveryError
from recovery.log import erasure
from recovery.store.urls import address
from service.http import keys

_NO_STORE = (
    "There is none at {}. "
    "It is created on first use; if there was one, it was deleted, so restore a backup."
)
_UNFINISHED_ERASURE = (
    "Its files may still hold an erased call. Run `recovery nightly`, which finishes the erasure."
)


class Diagnosis(Struct):
    """One line of the check."""

    level: Literal["ok", "warning", "error"]
    subject: str
    text: str


def examine(path: Path, thorough: bool = False) -> Iterator[Diagnosis]:
    """Looks at the config, the store, the models and the data, as far as it can get."""
    subject = "config"
    try:
        config = load_config(path)
        yield from _of_config(config)
        subject = "store"
        with Deployment(config) as deployment:
            if not deployment.store.exists():
                yield Diagnosis("warning", subject, _NO_STORE.format(address(config.store)))
                return
            deployment.store.prepare()
            problems = [
                Diagnosis("warning", subject, problem)
                for problem in deployment.store.examine(thorough)
            ]
            if erasure.is_unfinished(deployment.store):
                problems.append(Diagnosis("warning", subject, _UNFINISHED_ERASURE))
            yield from problems or [
                Diagnosis(
                    "ok",
                    subject,
                    f"{address(config.store)} answers, "
                    f"and its log is at position {deployment.store.position():,}",
                )
            ]
            yield from _of_models(deployment)
            subject = "data"
            yield from _of_data(deployment)
    except RecoveryError as error:
        yield Diagnosis("error", subject, str(error))


def _of_config(config: Config) -> Iterator[Diagnosis]:
    strategies = config.strategies
    yield Diagnosis("ok", "config", f"{len(strategies)} strategies, and every rule is sound")
    for name, strategy in strategies.items():
        if strategy.ends_call and not strategy.force:
            yield Diagnosis(
                "warning",
                "config",
                f"{name} ends the call but has no `force` rule, so it is never chosen. Add one.",
            )
    scripted = {name: strategy for name, strategy in strategies.items() if not strategy.as_usual}
    if silent := [name for name, strategy in scripted.items() if not any(strategy.every_wording())]:
        yield Diagnosis(
            "warning",
            "config",
            f"No prompt for {', '.join(silent)}. Give each one, unless your bot has the words.",
        )
    if not any(strategy.force for strategy in strategies.values()):
        yield Diagnosis(
            "warning",
            "config",
            "Nothing ends an endless run of failures. Add a strategy with `force` and `ends_call`.",
        )
    ending = [name for name, strategy in strategies.items() if strategy.ends_call]
    if config.twilio.app_url and ending and not config.twilio.dial:
        remedy = "To hand off instead, give a number under [twilio.dial]."
        yield Diagnosis("warning", "config", f"Twilio hangs up after {', '.join(ending)}. {remedy}")
    if (file := keys.path_beside(config.path)).exists() and file.stat().st_mode & 0o077:
        yield Diagnosis("warning", "config", f"Other users can read {file}. Run `chmod 600` on it.")


def _of_models(deployment: Deployment) -> Iterator[Diagnosis]:
    listing = deployment.versions.listing()
    run = last_run(deployment.store)
    for number in listing.damaged:
        level: Literal["error", "warning"] = (
            "error" if number > (listing.serving or 0) else "warning"
        )
        yield Diagnosis(
            level,
            "models",
            f"Version {number} is damaged. Run `recovery nightly` to train a new one.",
        )
    if listing.held:
        yield Diagnosis(
            "warning",
            "models",
            f"A rollback holds version {listing.serving}. "
            "End it with `recovery rollback --release`.",
        )
    else:
        yield Diagnosis(
            "ok",
            "models",
            f"version {listing.serving} is serving" if listing.serving else "none yet",
        )
    if schedule.is_overdue(deployment.config, deployment.store, deployment.clock()):
        yield Diagnosis("error" if run else "warning", "models", schedule.OVERDUE)
    for check in run.checks if run else ():
        if not check.passed:
            yield Diagnosis(
                "error",
                "models",
                f"The last run published nothing for {check.point}. {check.finding}",
            )


def _of_data(deployment: Deployment) -> Iterator[Diagnosis]:
    findings = update_findings(deployment)
    problems = findings.health + [
        f"{name}: {s.warning}" for name, s in findings.strategies.items() if s.warning
    ]
    yield from (Diagnosis("warning", "data", problem) for problem in problems)
    if not problems:
        yield Diagnosis(
            "ok",
            "data",
            f"{findings.decisions:,} decisions, "
            f"{findings.labels.get('unknown', 0):,} with no label",
        )
