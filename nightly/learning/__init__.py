"""From labelled rows to regressions. Pure functions; docs/maths.md has the formulas."""

from nightly.learning import published, shared
from nightly.learning.examples import Examples
from recovery.config import Method
from recovery.model import Regressions

__all__ = ["Examples", "fit"]


def fit(examples: Examples, method: Method) -> Regressions:
    return published.fit(examples) if method == "published" else shared.fit(examples)
