"""What the log already holds of a file's rows."""

from collections.abc import Collection
from typing import NamedTuple

import msgspec

from recovery.events import Erased, Value
from recovery.log.erasure import Tombstones
from recovery.log.imports import FinishedImports
from recovery.store.base import Store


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


def known_rows(store: Store, imports: FinishedImports, named: Collection[str]) -> Known:
    """Reads the whole log, and keeps of the live decisions only those that a file has `named`."""
    decode = msgspec.json.Decoder(Stored).decode
    decisions = []
    erasures = []
    for _, body in store.scan():
        event = decode(body)
        if event.kind == "decision" and imports.include(event.batch):
            if event.batch or event.id in named:
                decisions.append(event)
        elif event.kind == "erasure":
            erasures.append(msgspec.json.decode(body, type=Erased))
    replaced = {id_ for decision in decisions for id_ in decision.replaces}
    current = [decision for decision in decisions if decision.id not in replaced]
    return Known(
        {decision.id for decision in decisions} | {decision.digest for decision in current},
        [decision for decision in current if decision.batch],
        Tombstones.of(erasures),
    )
