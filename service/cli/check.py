"""`recovery check`."""

from typing import Annotated

import typer

from service.cli.terminal import DEFAULT_CONFIG, ConfigPath, Json, say, say_json


def check(
    config: ConfigPath = DEFAULT_CONFIG,
    as_json: Json = False,
    thorough: Annotated[
        bool, typer.Option("--thorough", help="Search even a large store for damage.")
    ] = False,
) -> None:
    """Test the config, the store and the data, and say what to fix."""
    from service.diagnosis import examine

    results = [*examine(config, thorough)]
    healthy = all(result.level != "error" for result in results)
    if as_json:
        say_json({"ok": healthy, "checks": results})
    else:
        for result in results:
            say(f"{result.level:<8} {result.subject}: {result.text}")
    raise typer.Exit(0 if healthy else 1)
