"""Threads and connections do not survive a fork, as under gunicorn's --preload, so their owners start afresh."""

import os
from collections.abc import Callable
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

T = TypeVar("T")

_owners: WeakKeyDictionary[Any, Callable[[Any], None]] = WeakKeyDictionary()


def now_and_after_fork(owner: T, start: Callable[[T], None]) -> None:
    start(owner)
    _owners[owner] = start


if hasattr(os, "register_at_fork"):  # The client also runs on Windows.
    os.register_at_fork(after_in_child=lambda: [start(owner) for owner, start in [*_owners.items()]])
