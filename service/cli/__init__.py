"""The `recovery` command. Each command imports what it needs when it runs, so help is quick."""

import sys
from collections.abc import Callable

import typer

from recovery.errors import ConfigError, RecoveryError
from service.cli import (
    check,
    demo,
    erase,
    evaluate,
    export,
    import_,
    init,
    inspect,
    migrate,
    models,
    nightly,
    report,
    rollback,
    serve,
    set_aside,
    simulate,
    teach,
)
from service.process import tune_for_large_logs

COMMANDS: dict[str, Callable[..., None]] = {
    "demo": demo.demo,
    "inspect": inspect.inspect,
    "init": init.init,
    "serve": serve.serve,
    "nightly": nightly.nightly,
    "models": models.models,
    "rollback": rollback.rollback,
    "set-aside": set_aside.set_aside,
    "take-back": set_aside.take_back,
    "evaluate": evaluate.evaluate,
    "import": import_.import_,
    "teach": teach.teach,
    "export": export.export,
    "report": report.report,
    "simulate": simulate.simulate,
    "check": check.check,
    "migrate": migrate.migrate,
    "erase": erase.erase,
}

app = typer.Typer(
    help="Learns what a dialogue system should say when it has not understood its user.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for name, command in COMMANDS.items():
    app.command(name)(command)


def main() -> None:
    """Runs a command, and turns an error that the user can mend into one line."""
    tune_for_large_logs()
    try:
        _require_one_config(sys.argv[1:])
        app()
    except RecoveryError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        sys.exit(f"Error: {error}. Check that the path exists, may be used, and has room.")


def _require_one_config(arguments: list[str]) -> None:
    """The parser would silently take the last."""
    given = [word for word in arguments if word.startswith(("-c", "--config"))]
    if len(given) > 1 and arguments[0] != "serve":
        raise ConfigError(f"`{arguments[0]}` takes one config at a time. Run it for each.")
