"""What the log already holds of a file's rows."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec

from recovery.events import Value
from recovery.log import records
from recovery.log.erasure import Tombstones
from recovery.log.imports import FinishedImports
from recovery.store.base import END, PAGE, Store


class _Turn(msgspec.Struct, gc=False, frozen=True):
    turn: Value | None = None


class Stored(msgspec.Struct, gc=False):
    """As much of a logged event as it takes to know a row again."""

    kind: str
    id: str
    time: float
    call_id: str = ""
    point: str = "recovery"
    features: _Turn = _Turn()
    digest: str = ""
    batch: str | None = None
    outcome: bool | None = None
    replaces: tuple[str, ...] = ()


class Known(NamedTuple):
    """The decisions that count, and the calls that were erased."""

    logged: set[str]
    """It holds the ids of decisions, which an export names, and the digests of imported rows."""
    imported: list[Stored]
    tombstones: Tombstones


def known_rows(store: Store, imports: FinishedImports, named: Sequence[str]) -> Known:
    """Reads the imported rows, and looks up the live decisions that a file has `named`."""
    decisions = [*_imported(store, imports)]
    replaced = {id_ for decision in decisions for id_ in decision.replaces}
    current = [decision for decision in decisions if decision.id not in replaced]
    logged = {decision.id for decision in decisions} | {decision.digest for decision in current}
    others = [id_ for id_ in named if id_ not in logged]
    for start in range(0, len(others), PAGE):
        logged.update(records.find_decisions(store, others[start : start + PAGE]))
    return Known(logged, current, Tombstones.of(store))


def _imported(store: Store, imports: FinishedImports) -> Iterator[Stored]:
    decode = msgspec.json.Decoder(Stored).decode
    read_to = 0
    for after, through in sorted(each.positions or (0, END) for each in imports.in_force.values()):
        for _, body in store.scan(max(after, read_to), through):
            event = decode(body)
            if event.kind == "decision" and event.batch in imports.in_force:
                yield event
        read_to = max(read_to, through)
