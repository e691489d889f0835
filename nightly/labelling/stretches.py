"""Stretches of the log whose labels are set aside, by the nightly job or by a person.

Each is an event of the log, so no rollback and no loss of a model version brings its labels back.
"""

from collections.abc import Iterable, Sequence
from typing import Literal

from recovery.errors import NotFound
from recovery.events import Decided, Event, SetAside, TakenBack
from recovery.ids import new_id
from recovery.log import records
from recovery.log.records import notices
from recovery.store.base import Store

UNREVIEWED = ("automatic", "imported")
"""The sources of labels that can be set aside."""


def in_force(found: Iterable[Event]) -> list[SetAside]:
    """Gives the stretches among those events that have not been taken back."""
    stretches = {}
    for event in found:
        if isinstance(event, SetAside):
            stretches[event.number] = event
        elif isinstance(event, TakenBack):
            stretches.pop(event.number, None)
    return [*stretches.values()]


def covers(stretch: SetAside, decided: Decided, position: int, source: str) -> bool:
    """Says whether a decision's label lies in the stretch."""
    if stretch.positions and not stretch.positions[0] < position <= stretch.positions[1]:
        return False
    if stretch.times and not stretch.times[0] <= decided.time < stretch.times[1]:
        return False
    return stretch.point in (None, decided.point) and source in stretch.sources


def set_aside(
    store: Store,
    now: float,
    *,
    by: Literal["job", "person"],
    sources: Sequence[str] = UNREVIEWED,
    point: str | None = None,
    positions: tuple[int, int] | None = None,
    times: tuple[float, float] | None = None,
) -> int:
    """Logs a stretch, and gives its number. Call it with the nightly lock held."""
    number = 1 + sum(isinstance(event, SetAside) for event in notices(store))
    stretch = SetAside(
        id=new_id(),
        time=now,
        number=number,
        by=by,
        sources=[*sources],
        point=point,
        positions=positions,
        times=times,
    )
    store.append([records.entry(stretch)], urgent=True)
    return number


def take_back(store: Store, now: float, number: int) -> None:
    """Lets the labels of a stretch count again. Call it with the nightly lock held."""
    if number not in (stretch.number for stretch in in_force(notices(store))):
        raise NotFound(
            f"No stretch {number} is set aside. `recovery set-aside` lists those that are."
        )
    store.append([records.entry(TakenBack(id=new_id(), time=now, number=number))], urgent=True)
