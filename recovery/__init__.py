"""Decides what a dialogue system does about an error, and logs it for `nightly` to learn from."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from recovery.engine import Engine

__all__ = ["Engine"]


def __getattr__(name: str) -> object:
    """Loads the engine on first use, so that the client starts without numpy."""
    if name in __all__:
        return getattr(import_module("recovery.engine"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
