"""What must happen around a fork, as under gunicorn's --preload.

Threads and connections do not survive one.
"""

import os
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

T = TypeVar("T")

_starts: WeakKeyDictionary[Any, Callable[[Any], None]] = WeakKeyDictionary()
_pauses: WeakKeyDictionary[Any, Callable[[Any], AbstractContextManager[None]]] = WeakKeyDictionary()
_forking = threading.Lock()
_paused = ExitStack()


def now_and_after_fork(owner: T, start: Callable[[T], None]) -> None:
    """Calls `start` now, and again in each child process."""
    start(owner)
    _starts[owner] = start


def during_fork(owner: T, pause: Callable[[T], AbstractContextManager[None]]) -> None:
    """Has every fork happen inside `with pause(owner)`."""
    with _forking:
        _pauses[owner] = pause


def _pause() -> None:
    _forking.acquire()
    for owner, pause in [*_pauses.items()]:
        _paused.enter_context(pause(owner))


def _resume() -> None:
    _paused.close()
    _forking.release()


def _resume_in_child() -> None:
    _resume()
    for owner, start in [*_starts.items()]:
        start(owner)


if hasattr(os, "register_at_fork"):  # The client also runs on Windows.
    os.register_at_fork(before=_pause, after_in_parent=_resume, after_in_child=_resume_in_child)
