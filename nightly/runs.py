"""What the latest run of the nightly job did. The store keeps it for the next run and for the dashboard."""

import msgspec

from recovery.model import Check
from recovery.store import Store

_NAME = "last-run"


class Run(msgspec.Struct, kw_only=True):
    time: float
    labels: dict[str, int]
    """Recovery decisions by label."""
    published: bool = False
    version: int | None = None
    held_at: int | None = None
    """The version that serves instead, because a rollback holds."""
    checks: list[Check] = []
    changes: list[str] = []
    suspects: dict[str, tuple[int, int]] = {}


def last_run(store: Store) -> Run | None:
    return msgspec.json.decode(document, type=Run) if (document := store.get(_NAME)) else None


def record(store: Store, run: Run) -> None:
    store.put(_NAME, msgspec.json.encode(run))
