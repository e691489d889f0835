"""The options that say how to read a file."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from recovery.errors import InvalidInput

if TYPE_CHECKING:
    from nightly.files.sheet import Reading


Columns = Annotated[
    list[str] | None,
    typer.Option("--column", "--map", metavar="OURS=THEIRS", help="What the file calls a column."),
]
Ignored = Annotated[
    list[str] | None,
    typer.Option("--ignore", metavar="COLUMN", help="A column that is no feature."),
]
Decimal = Annotated[
    Literal["point", "comma"] | None,
    typer.Option(help="The decimal mark, where the file leaves doubt."),
]
Dates = Annotated[
    Literal["day-first", "month-first"] | None,
    typer.Option(help="The order in dates, where the file leaves doubt."),
]


def reading_of(
    columns: list[str] | None, ignore: list[str] | None, decimal: Decimal, dates: Dates
) -> "Reading":
    """Gathers the options."""
    from nightly.files.sheet import Reading

    if wrong := [pair for pair in columns or () if not all(pair.partition("="))]:
        raise InvalidInput(
            f"--column {wrong[0]} cannot be read. Write it like --column strategy=item_id."
        )
    return Reading(dict(pair.split("=", 1) for pair in columns or ()), ignore or (), decimal, dates)
