"""Commands that read and write files."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from recovery.errors import ConfigError, InvalidInput
from recovery.words import counted
from service.cli.terminal import CONFIG, Config, Json, open_engine, progress, say, say_json

if TYPE_CHECKING:
    from nightly.files import Reading

Columns = Annotated[
    list[str] | None, typer.Option("--column", "--map", metavar="OURS=THEIRS", help="What the file calls a column.")
]
Ignored = Annotated[list[str] | None, typer.Option("--ignore", metavar="COLUMN", help="A column that is no feature.")]
Decimal = Annotated[
    Literal["point", "comma"] | None, typer.Option(help="The decimal mark, where the file leaves doubt.")
]
Dates = Annotated[
    Literal["day-first", "month-first"] | None, typer.Option(help="The order in dates, where the file leaves doubt.")
]


def _reading(columns: list[str] | None, ignore: list[str] | None, decimal: Decimal, dates: Dates) -> "Reading":
    from nightly.files import Reading

    if wrong := [pair for pair in columns or () if not all(pair.partition("="))]:
        raise InvalidInput(f"--column {wrong[0]} cannot be read. Write it like --column strategy=item_id.")
    return Reading(dict(pair.split("=", 1) for pair in columns or ()), ignore or (), decimal, dates)


def init(
    config: Config = CONFIG,
    log: Annotated[Path | None, typer.Option("--from", help="Take strategies and features from this log.")] = None,
    columns: Columns = None,
    ignore: Ignored = None,
    decimal: Decimal = None,
    dates: Dates = None,
) -> None:
    """Write a commented config, and keys beside it."""
    from recovery import atomic
    from recovery.config import STARTER
    from service import keys

    if config.exists():
        raise ConfigError(f"{config} already exists. Edit it, or pass another --config.")
    if log:
        from nightly.starter import config_for

        text = config_for(log, _reading(columns, ignore, decimal, dates))
    else:
        text = STARTER.read_text("utf-8")
    config.parent.mkdir(parents=True, exist_ok=True)
    atomic.create(config, text.encode(), owner=config.parent, mode=0o644)
    keys.Keys.load(config)
    file = keys.path_beside(config)
    say(f"Wrote {config}" + (f", and the keys are in {file}." if file.exists() else "."))
    given = {"--column": columns, "--ignore": ignore, "--decimal": decimal and [decimal], "--dates": dates and [dates]}
    options = [word for option, values in given.items() for value in values or () for word in (option, value)]
    here = [] if config == CONFIG else ["--config", str(config)]
    steps = [["import", str(log), *options], ["nightly"]] if log else [["serve"]]
    say(
        "Next: word its prompts, then run "
        + " and ".join(f"`recovery {shlex.join(step + here)}`" for step in steps)
        + "."
    )


def import_(
    file: Annotated[Path, typer.Argument(help="CSV, TSV, JSON Lines, Parquet or xlsx.")],
    config: Config = CONFIG,
    grounding: Annotated[bool, typer.Option("--grounding", help="It holds understood turns, with `correct`.")] = False,
    labels: Annotated[bool, typer.Option("--labels", help="It holds corrections: `decision_id` and `label`.")] = False,
    columns: Columns = None,
    ignore: Ignored = None,
    decimal: Decimal = None,
    dates: Dates = None,
    as_json: Json = False,
) -> None:
    """Add past decisions, or corrections, to the log."""
    from nightly.importing import import_labels, import_log
    from recovery.events import GROUNDING, RECOVERY

    reading = _reading(columns, ignore, decimal, dates)
    with open_engine(config) as engine, progress("Importing") as advance:
        if labels:
            count = import_labels(engine, file, reading)
            found, text = {"corrections": count}, f"Logged {counted(count, 'correction')}."
        else:
            tally = import_log(engine, file, GROUNDING if grounding else RECOVERY, reading, advance)
            found = tally._asdict()
            text = f"Imported {counted(tally.added, 'decision')}"
            text += f", {tally.unlabelled:,} of them with no label." if tally.unlabelled else "."
            text += f" {tally.known:,} were already in the log." if tally.known else ""
            text += f" {tally.erased:,} were left out, as erased or past `retention_days`." if tally.erased else ""
    say_json(found) if as_json else say(text)


def export(
    file: Annotated[
        Path, typer.Argument(help="Ends in .csv, .tsv, .jsonl or .parquet, or in .json for a whole model.")
    ],
    config: Config = CONFIG,
    models: Annotated[bool, typer.Option("--models", help="Export the model, not the log.")] = False,
    version: Annotated[int | None, typer.Option(min=1, help="Of the model.  [default: the serving one]")] = None,
    point: Annotated[str, typer.Option(help="Whose decisions: recovery, grounding or a planned point.")] = "recovery",
) -> None:
    """Write the labelled log, or a model, to a file."""
    from nightly import export

    kind = export.MODEL if file.suffix.lower() == ".json" else export.TERMS if models else export.LOG
    kind.check(file)
    with open_engine(config) as engine:
        if kind is export.MODEL:
            found = export.chosen_version(engine, version)
            export.write_model(found, file)
            return say(f"Wrote model version {found.number} to {file}.")
        frame = export.coefficients(engine, version) if models else export.labelled_log(engine, point)
    export.write(frame, file, kind)
    say(f"Wrote {len(frame):,} {'terms' if models else 'decisions'} to {file}.")


def report(
    file: Annotated[Path, typer.Argument(help="The HTML file to write.")] = Path("report.html"),
    config: Config = CONFIG,
    as_json: Json = False,
) -> None:
    """Write the dashboard's findings as one HTML file."""
    from nightly.survey import survey
    from service.dashboard.report import REPORT, render

    if not as_json:
        REPORT.check(file)
    with open_engine(config) as engine:
        findings = survey(engine)
        if as_json:
            return say_json(findings)
        with REPORT.writing(file) as output:
            output.write(render(engine, findings).encode())
    say(f"Wrote {file}.")
