"""From labelled rows to regressions. Pure functions; docs/maths.md has the formulas."""

from nightly.learning import published
from nightly.learning.examples import Examples
from nightly.learning.shared import stages
from recovery.config.schema import Method
from recovery.models.format import Regressions


def fit(examples: Examples, method: Method) -> Regressions:
    """Chooses and fits the regressions by one of the two methods."""
    return published.fit(examples) if method == "published" else stages.fit(examples)
