"""`recovery init`."""

import json
import shlex
from pathlib import Path
from typing import Annotated

import typer

from recovery.errors import ConfigError
from service.cli.reading import Columns, Dates, Decimal, Ignored, reading_of
from service.cli.terminal import DEFAULT_CONFIG, ConfigPath, say


def init(
    config: ConfigPath = DEFAULT_CONFIG,
    log: Annotated[
        Path | None, typer.Option("--from", help="Take strategies and features from this log.")
    ] = None,
    columns: Columns = None,
    ignore: Ignored = None,
    decimal: Decimal = None,
    dates: Dates = None,
) -> None:
    """Write a commented config, and keys beside it."""
    from recovery import atomic
    from recovery.config.schema import STARTER
    from service.http import keys

    if config.exists():
        raise ConfigError(f"{config} already exists. Edit it, or pass another --config.")
    if log:
        from nightly.files.starter import config_for

        text, is_of_turns = config_for(log, reading_of(columns, ignore, decimal, dates))
    else:
        text = STARTER.read_text("utf-8")
        is_of_turns = False
    own_store = json.dumps(f"sqlite:///{config.stem}.db", ensure_ascii=False)
    text = text.replace('"sqlite:///recovery.db"', own_store)  # So two bots can share a folder.
    config.parent.mkdir(parents=True, exist_ok=True)
    atomic.create(config, text.encode(), owner=config.parent, mode=0o644)
    keys.Keys.load(config)
    file = keys.path_beside(config)
    say(f"Wrote {config}" + (f", and the keys are in {file}." if file.exists() else "."))
    given = {
        "--column": columns,
        "--ignore": ignore,
        "--decimal": decimal and [decimal],
        "--dates": dates and [dates],
    }
    options = [
        word
        for option, values in given.items()
        for value in values or ()
        for word in (option, value)
    ]
    here = [] if config == DEFAULT_CONFIG else ["--config", str(config)]
    steps = (
        [["import", *["--turns"] * is_of_turns, str(log), *options], ["nightly"]]
        if log
        else [["serve"]]
    )
    say(
        "Next: word its prompts, then run "
        + " and ".join(f"`recovery {shlex.join(step + here)}`" for step in steps)
        + "."
    )
