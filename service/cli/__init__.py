"""The `recovery` command. Each command imports what it needs when it runs, so that help answers at once."""

import sys

import typer

from recovery.errors import RecoveryError
from service.cli import files, labels, learning, operating, trying

app = typer.Typer(
    help="Learns what a dialogue system should say when it has not understood its user.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (
    trying.demo, files.init, operating.serve, learning.nightly, learning.models, learning.rollback, learning.evaluate,
    files.import_, files.export, files.report, trying.simulate, operating.check, operating.migrate, operating.erase,
    labels.set_aside, labels.take_back,
):  # fmt: skip
    app.command(command.__name__.rstrip("_").replace("_", "-"))(command)


def main() -> None:
    try:
        app()
    except RecoveryError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        sys.exit(f"Error: {error}. Check that the path exists, may be used, and has room.")
