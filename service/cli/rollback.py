"""`recovery rollback`."""

from typing import Annotated

import typer

from service.cli.terminal import DEFAULT_CONFIG, ConfigPath, open_engine, say


def rollback(
    version: Annotated[
        int | None, typer.Argument(min=1, help="[default: the one before the serving one]")
    ] = None,
    release: Annotated[
        bool, typer.Option("--release", help="Serve the newest version again.")
    ] = False,
    config: ConfigPath = DEFAULT_CONFIG,
) -> None:
    """Serve an earlier model version, and hold it until released."""
    with open_engine(config) as engine:
        engine.versions.roll_back(version, release)
    say(
        f"Version {engine.policies.number} is serving"
        + ("." if release else ", and holds until `recovery rollback --release`.")
    )
