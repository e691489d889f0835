"""Commands that run the service and look after its store."""

from contextlib import closing
from typing import Annotated

import typer

from service.cli.terminal import CONFIG, Config, Json, open_engine, progress, say, say_json


def serve(
    config: Config = CONFIG,
    host: Annotated[str, typer.Option(help="Use 0.0.0.0 to take requests from other machines.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8000,
    workers: Annotated[int, typer.Option(min=1, max=256, help="Processes that answer requests.")] = 1,
) -> None:
    """Serve the API and the dashboard, and train every night."""
    from service import server

    server.serve(config, host, port, workers)


def check(config: Config = CONFIG, as_json: Json = False) -> None:
    """Test the config, the store and the data, and say what to fix."""
    from service.checkup import examine

    results = [*examine(config)]
    healthy = all(result.level != "error" for result in results)
    if as_json:
        say_json({"ok": healthy, "checks": results})
    else:
        for result in results:
            say(f"{result.level:<8} {result.subject}: {result.text}")
    raise typer.Exit(0 if healthy else 1)


def migrate(
    target: Annotated[str, typer.Argument(help="The store to fill, such as sqlite:///backup.db or redis://HOST.")],
    source: Annotated[str | None, typer.Option("--from", help="The store to read.  [default: the config's]")] = None,
    config: Config = CONFIG,
) -> None:
    """Copy everything to another store: to move, back up or restore."""
    from recovery.migration import migrate
    from recovery.setup import Setup
    from recovery.store import open_store

    setup = Setup.load(config)
    with (
        closing(open_store(source or setup.config.store, setup.path.parent, setup.config.redis)) as original,
        closing(open_store(target, setup.path.parent, setup.config.redis)) as copy,
        progress("Copying") as advance,
    ):
        copied = migrate(original, copy, advance)
    if copied.from_earlier_state:
        say("The last update of that backup was cut short, so it was copied as it stood before.")
    say(
        f"The target now holds {copied.entries:,} events and every model version. To use it, set `store` in the config."
    )


def erase(call_id: str, config: Config = CONFIG) -> None:
    """Remove one call from the log for good."""
    with open_engine(config) as engine:
        engine.erase(call_id)
    say("Erased. Backups and exported files still hold the call.")
