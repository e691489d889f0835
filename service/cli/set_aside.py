"""`recovery set-aside` and `recovery take-back`."""

from datetime import datetime, tzinfo
from typing import TYPE_CHECKING, Annotated

import typer

from recovery.errors import InvalidInput
from recovery.words import counted
from service.cli.terminal import DEFAULT_CONFIG, ConfigPath, open_engine, say

if TYPE_CHECKING:
    from recovery.engine import Engine


_RETRAIN = "The next training follows this. To train now, run `recovery nightly`."


def set_aside(
    since: Annotated[
        str | None, typer.Argument(help='Like "2026-03-31 14:30", in the config\'s zone.')
    ] = None,
    until: Annotated[str | None, typer.Argument(help="[default: now]")] = None,
    config: ConfigPath = DEFAULT_CONFIG,
) -> None:
    """Keep a stretch of the log out of training, or list those that are."""
    from nightly.job import LOCK
    from nightly.labelling import stretches

    with open_engine(config) as engine:
        if since is None:
            return say("\n".join(_described(engine).values()) or "Nothing is set aside.")
        start = _moment(since, engine.config.zone)
        end = _moment(until, engine.config.zone) if until else engine.clock()
        if start >= end:
            raise InvalidInput(
                f"The stretch would end before it begins, at {since}. Give the earlier time first."
            )
        with engine.store.lock(LOCK):
            number = stretches.set_aside(
                engine.store, engine.clock(), by="person", times=(start, end)
            )
        say(_described(engine)[number])
    say(f"{_RETRAIN} To undo it, run `recovery take-back {number}`.")


def take_back(
    number: Annotated[int, typer.Argument(min=1, help="As `recovery set-aside` lists it.")],
    config: ConfigPath = DEFAULT_CONFIG,
) -> None:
    """Let the labels of a stretch that was set aside count again."""
    from nightly.job import LOCK
    from nightly.labelling import stretches

    with open_engine(config) as engine, engine.store.lock(LOCK):
        stretches.take_back(engine.store, engine.clock(), number)
    say(f"The labels of stretch {number} count again. {_RETRAIN}")


def _moment(text: str, zone: tzinfo) -> float:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise InvalidInput(f'{text!r} is not a time. Write it like "2026-03-31 14:30".') from None
    return moment.replace(tzinfo=moment.tzinfo or zone).timestamp()


def _described(engine: "Engine") -> dict[int, str]:
    """Gives a line for each stretch in force, by its number."""
    from nightly.partitions.reader import Reader

    reader = Reader(engine.store, engine.config, may_be_read_only=True)
    totals = reader.totals()
    lines = {}
    for stretch in reader.labeller.stretches:
        inside = totals.filter(stretch=stretch.number)
        times = [*inside["earliest"], *inside["latest"]]
        line = (
            f"Stretch {stretch.number}, "
            f"set aside by {'a person' if stretch.by == 'person' else 'the job'}: "
        )
        line += counted(int(inside["decisions"].sum()), "label")
        if span := stretch.times or times:
            first, last = (
                datetime.fromtimestamp(time, engine.config.zone) for time in (min(span), max(span))
            )
            line += f", from {first:%Y-%m-%d %H:%M} to {last:%Y-%m-%d %H:%M}"
        lines[stretch.number] = line + "."
    return lines
