"""`recovery export`."""

from pathlib import Path
from typing import Annotated

import typer

from recovery.protocol.messages import RECOVERY
from service.cli.terminal import DEFAULT_CONFIG, ConfigPath, open_engine, say


def export(
    file: Annotated[
        Path,
        typer.Argument(
            help="Ends in .csv, .tsv, .jsonl or .parquet, or in .json for a whole model."
        ),
    ],
    config: ConfigPath = DEFAULT_CONFIG,
    models: Annotated[
        bool, typer.Option("--models", help="Export the model, not the log.")
    ] = False,
    version: Annotated[
        int | None, typer.Option(min=1, help="Of the model.  [default: the serving one]")
    ] = None,
    point: Annotated[
        str, typer.Option(help="Whose decisions: recovery, grounding or a planned point.")
    ] = RECOVERY,
) -> None:
    """Write the labelled log, or a model, to a file."""
    from nightly.files import export
    from nightly.files.labelled import LabelledLog

    kind = (
        export.MODEL if file.suffix.lower() == ".json" else export.TERMS if models else export.LOG
    )
    kind.check(file)
    with open_engine(config) as engine:
        if point != RECOVERY and kind is not export.LOG:
            engine.config.menu(point)  # A model holds every point, but a misspelt one is refused.
        if kind is export.MODEL:
            found = export.chosen_version(engine, version)
            export.write_model(found, file)
            return say(f"Wrote model version {found.number} to {file}.")
        if models:
            rows = export.write(export.coefficients(engine, version), file, kind)
        else:
            rows = export.write_parts(LabelledLog(engine, point).parts(), file, kind)
    say(f"Wrote {rows:,} {'terms' if models else 'decisions'} to {file}.")
