"""`recovery migrate`."""

from contextlib import closing
from typing import Annotated

import typer

from service.cli.terminal import DEFAULT_CONFIG, ConfigPath, progress, say


def migrate(
    target: Annotated[
        str,
        typer.Argument(
            help="The store to fill, such as sqlite:///backup.db or postgresql://HOST/DB."
        ),
    ],
    source: Annotated[
        str | None, typer.Option("--from", help="The store to read.  [default: the config's]")
    ] = None,
    config: ConfigPath = DEFAULT_CONFIG,
) -> None:
    """Copy everything to another store: to move, back up or restore."""
    from recovery.config.loading import load_config, store_of
    from recovery.log.migration import migrate
    from recovery.store.opening import open_store

    loaded = load_config(config)
    original, copy = (
        open_store(store_of(url, config), loaded.path.parent, loaded.redis)
        for url in (source or loaded.store, target)
    )
    with (
        closing(original),
        closing(copy),
        progress("Copying") as advance,
    ):
        copied = migrate(original, copy, advance)
    if copied.from_earlier_state:
        say("The last update of that backup was cut short, so it was copied as it stood before.")
    say(
        f"The target now holds {copied.entries:,} events and every model version. "
        "To use it, set `store` in the config."
    )
