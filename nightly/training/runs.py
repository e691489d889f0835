"""What the latest run of the nightly job did.

The store keeps it for the next run and for the dashboard.
"""

import msgspec

from recovery.models.format import Check
from recovery.store.base import Store

_NAME = "last-run"


class Run(msgspec.Struct, kw_only=True):
    """What one run found and did."""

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
    """For each kind of decision, the stretch of the log whose labels are being held."""
    warnings: list[str] = []


def last_run(store: Store) -> Run | None:
    """Gives the latest run.

    One that cannot be read counts as none, and the next run finds all again.
    """
    try:
        return msgspec.json.decode(store.get(_NAME) or b"", type=Run)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None


def record(store: Store, run: Run) -> None:
    """Stores the run without its changes, which name category levels that may be erased."""
    store.put(_NAME, msgspec.json.encode(msgspec.structs.replace(run, changes=[])))
