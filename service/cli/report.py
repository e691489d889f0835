"""`recovery report`."""

from pathlib import Path
from typing import Annotated

import typer

from service.cli.terminal import DEFAULT_CONFIG, ConfigPath, Json, open_engine, say, say_json


def report(
    file: Annotated[Path, typer.Argument(help="The HTML file to write.")] = Path("report.html"),
    config: ConfigPath = DEFAULT_CONFIG,
    as_json: Json = False,
) -> None:
    """Write the dashboard's findings as one HTML file."""
    from nightly.analysis.overview import update_findings
    from service.dashboard.report import REPORT, render

    if not as_json:
        REPORT.check(file)
    with open_engine(config) as engine:
        findings = update_findings(engine)
        if as_json:
            return say_json(findings)
        with REPORT.writing(file) as output:
            output.write(render(engine, findings).encode())
    say(f"Wrote {file}.")
