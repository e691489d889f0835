"""`recovery serve`."""

from pathlib import Path
from typing import Annotated

import typer

from service.cli.terminal import DEFAULT_CONFIG


def serve(
    configs: Annotated[
        list[Path] | None,
        typer.Option(
            "--config",
            "-c",
            help="The config file. Give several to serve each under /bots/NAME, after its name.",
        ),
    ] = None,
    host: Annotated[
        str, typer.Option(help="Use 0.0.0.0 to take requests from other machines.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8000,
    workers: Annotated[
        int, typer.Option(min=1, max=256, help="Processes that answer requests.")
    ] = 1,
) -> None:
    """Serve the API and the dashboard, and train every night."""
    from service.server import main

    main.serve(configs or [DEFAULT_CONFIG], host, port, workers)
