"""A model version: immutable JSON that holds all that is needed to score. Part of the store's format."""

from msgspec import Struct

from recovery.config import Method
from recovery.terms import Term

Triangle = list[float]
"""The lower triangle of a symmetric matrix, row by row."""


class Effect(Struct, array_like=True):
    """A coefficient as an analyst sees it: on the log-odds scale, per unit of its term."""

    term: int
    mean: float
    deviation: float
    inclusion: float | None = None
    """The probability that the effect is more than background."""


class Wording(Struct, array_like=True):
    """How one wording's log-odds differ from its strategy's."""

    mean: float
    deviation: float
    rows: int


class Regression(Struct, kw_only=True, omit_defaults=True):
    """logit p = Σ coefficients[i] · terms[columns[i]], with shared and own effects already summed."""

    rows: int
    successes: float
    columns: list[int]
    coefficients: list[float]
    covariance: Triangle
    own_covariance: Triangle | None = None
    """The doubt that is the strategy's own, and worth exploring. Selection uses it where there is one."""
    effects: list[Effect]
    """Its own terms, in the order in which they entered. Where a term is also shared, this is on top of that."""
    wordings: dict[str, Wording] = {}


class Regressions(Struct, kw_only=True):
    """One regression for each strategy, or for each grounding state, over one list of terms."""

    method: Method
    optimism: float
    """Standard deviations from the estimate to the bound that selection maximises."""
    terms: list[Term]
    shared: list[Effect]
    by_name: dict[str, Regression]
    offsets: dict[str, float] = {}
    """Log-odds by which each other source of labels lies above the one that scores refer to."""
    changes: list[str] = []


class GroundingModel(Struct):
    states: Regressions | None
    utilities: dict[str, dict[str, float]] | None


class Axis(Struct):
    """A continuous state variable, covered by evenly spaced radial basis functions."""

    feature: str
    low: float
    high: float
    centres: int
    if_missing: float


class Cell(Struct):
    """One combination of the discrete state variables, with a weight and a count per basis function."""

    levels: list[str | None]
    weights: dict[str, list[float]]
    visits: dict[str, list[float]]


class Plan(Struct):
    discrete: list[str]
    axes: list[Axis]
    cells: list[Cell]
    noise: float
    """The standard deviation of one step's outcome about its value."""


class Check(Struct):
    """What the nightly job found for one kind of decision."""

    point: str
    passed: bool
    rows: int
    finding: str


class Summary(Struct, kw_only=True):
    number: int
    created: float
    checks: list[Check]
    changes: list[str]
    learned_to: dict[str, int]
    """For each point, the log position of the last decision that its model learned from."""
    set_aside: dict[str, list[tuple[int, int]]] = {}
    """For each point, stretches of the log whose automatic labels proved broken."""


class Version(Summary, kw_only=True):
    recovery: Regressions | None = None
    grounding: GroundingModel | None = None
    plans: dict[str, Plan] = {}
