"""`recovery nightly`."""

from typing import TYPE_CHECKING, Annotated

import typer

from recovery.words import counted
from service.cli.terminal import (
    DEFAULT_CONFIG,
    ConfigPath,
    Json,
    open_engine,
    progress,
    say,
    say_json,
)

if TYPE_CHECKING:
    from nightly.training.runs import Run


def nightly(
    config: ConfigPath = DEFAULT_CONFIG,
    force: Annotated[
        bool, typer.Option("--force", help="Believe every label, and publish unchecked.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Label the log, train, check, and publish a model version."""
    from nightly.job import night

    with open_engine(config) as engine, progress("Training"):
        run = night(engine, force)
    assert run
    say_json(run) if as_json else _say_run(run)
    raise typer.Exit(0 if all(check.passed for check in run.checks) else 1)


def _say_run(run: "Run") -> None:
    say(
        "Labels: "
        + (", ".join(f"{count:,} {label}" for label, count in run.labels.items()) or "none")
        + "."
    )
    for check in run.checks:
        say(
            f"{'Passed' if check.passed else 'REFUSED'}, {check.point}, "
            f"{counted(check.rows, 'row')}: {check.finding}"
        )
    for warning in run.warnings:
        say(f"Warning: {warning}")
    if not run.published:
        return say(
            "Nothing was published." if run.checks else "There is nothing to learn from yet."
        )
    say("\n  ".join([f"Published version {run.version}.", *run.changes]))
    if run.held_at:
        say(
            f"A rollback holds version {run.held_at}, "
            "which serves until `recovery rollback --release`."
        )
