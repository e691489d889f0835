"""Learns from the log: label, fit, check, publish, evaluate, import and export."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from nightly.evaluation import evaluate
    from nightly.export import coefficients, labelled_log
    from nightly.job import retrain
    from nightly.upkeep import night

# Polars' allocator would keep freed pages for seconds, which on a large log is hundreds of megabytes.
os.environ["_RJEM_MALLOC_CONF"] = "dirty_decay_ms:100,muzzy_decay_ms:0"

__all__ = ["coefficients", "evaluate", "labelled_log", "night", "retrain"]

_HOMES = {
    "coefficients": "export",
    "evaluate": "evaluation",
    "labelled_log": "export",
    "night": "upkeep",
    "retrain": "job",
}


def __getattr__(name: str) -> object:
    """Loads each on first use, so that a worker can label one call without polars or scipy."""
    if name in _HOMES:
        return getattr(import_module(f"nightly.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
