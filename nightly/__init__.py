"""Learns from the log: label, fit, check, publish, evaluate, import and export."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from nightly.analysis.evaluation import evaluate
    from nightly.analysis.summary import summary
    from nightly.files.export import coefficients
    from nightly.files.labelled import labelled_log
    from nightly.job import night, retrain
    from nightly.learning.estimator import StepwiseLogisticRegression

__all__ = [
    "StepwiseLogisticRegression",
    "coefficients",
    "evaluate",
    "labelled_log",
    "night",
    "retrain",
    "summary",
]

_HOMES = {
    "StepwiseLogisticRegression": "learning.estimator",
    "coefficients": "files.export",
    "evaluate": "analysis.evaluation",
    "labelled_log": "files.labelled",
    "night": "job",
    "retrain": "job",
    "summary": "analysis.summary",
}


def __getattr__(name: str) -> object:
    """Loads each on first use, so that a worker can label one call without a learning library."""
    if name in _HOMES:
        return getattr(import_module(f"nightly.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
