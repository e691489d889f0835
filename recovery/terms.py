"""The terms of a regression, and the one piece of code that computes them, in training and in scoring.

A feature gives *inputs*: its number, whether it is missing, or whether it has some level. A *factor*
is one input, cut at a threshold or clipped to a range, then centred and scaled. A *term* is the
product of no factors (the intercept), one, or two (an interaction).
"""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from constraints import Kind
from recovery import limits
from recovery.events import Features, Value
from recovery.features import level

Array = NDArray[Any]


class Input(Struct, frozen=True, omit_defaults=True):
    feature: str
    kind: Literal["number", "flag", "level", "missing"]
    if_missing: float
    level: str | None = None

    @property
    def feature_kind(self) -> Kind | None:
        """None for an absence, which any feature may have."""
        return "category" if self.kind == "level" else None if self.kind == "missing" else self.kind


class Factor(Struct, frozen=True, omit_defaults=True):
    """(v - centre) / scale, where v is `input > above` or else the input clipped to [low, high]."""

    input: Input
    centre: float
    scale: float
    above: float | None = None
    low: float = 0.0
    high: float = 1.0

    @property
    def is_slope(self) -> bool:
        return self.input.kind == "number" and self.above is None

    def __str__(self) -> str:
        feature = self.input.feature
        if self.above is not None:
            return f"{feature} > {self.above:.6g}"
        if self.input.kind == "level":
            return f"{feature} = {self.input.level}"
        return f"{feature} is missing" if self.input.kind == "missing" else feature


Term = tuple[Factor, ...]

_TRUTHS: dict[Value, Value] = {"true": 1, "false": 0}
_ONE = Factor(Input("", "flag", 1.0), centre=0.0, scale=1.0)


def name(term: Term) -> str:
    return " × ".join(map(str, term)) or "intercept"


class Basis:
    """Computes a list of terms from their `inputs`."""

    def __init__(self, terms: Sequence[Term]) -> None:
        self._size = len(terms)
        self._pairs = np.array([at for at, term in enumerate(terms) if len(term) == 2], int)
        factors = [term[0] if term else _ONE for term in terms] + [terms[at][1] for at in self._pairs]
        self.inputs = sorted(dict.fromkeys(f.input for f in factors), key=lambda s: s.kind in ("level", "missing"))
        places = {source: at for at, source in enumerate(self.inputs)}
        self._gather = np.array([places[f.input] for f in factors], int)
        self._steps = np.array([f.above is not None for f in factors])
        self._has_steps = bool(self._steps.any())
        self._above, self._low, self._high, self._centre, self._scale = np.array(
            [(f.above or 0.0, f.low, f.high, f.centre, f.scale) for f in factors]
        ).T.copy()
        self._numbers = [source.feature for source in self.inputs if source.kind in ("number", "flag")]
        self._means = [source.if_missing for source in self.inputs]
        self._conditions = [(s.feature, s.level, s.if_missing) for s in self.inputs[len(self._numbers) :]]

    def expand(self, inputs: Array) -> Array:
        """(..., inputs) to (..., terms)."""
        x: Array = inputs.T[self._gather].T  # Keeps each term's values together in memory, if the inputs' are.
        clipped = np.minimum(np.maximum(x, self._low), self._high)
        x = np.where(self._steps, x > self._above, clipped) if self._has_steps else clipped
        x -= self._centre
        x /= self._scale
        if self._pairs.size:
            x.T[self._pairs] *= x.T[self._size :]
            return x[..., : self._size]
        return x

    def row(self, features: Features) -> Array:
        """The terms of one situation. Text where a number was learned is read as one, or else is missing."""
        inputs: list[Any] = [*map(features.get, self._numbers, self._means)]
        if str in map(type, inputs):
            inputs = [*map(_number, inputs, self._means)]
        for feature, wanted, if_missing in self._conditions:
            if (value := features.get(feature)) is None:
                inputs.append(if_missing)
            else:  # An absence has no level, so this gives it 0.
                inputs.append((value if type(value) is str else level(value)) == wanted)
        return self.expand(np.fromiter(inputs, float, len(inputs)))


def _number(value: Value, otherwise: float) -> float:
    try:
        number = float(_TRUTHS.get(value, value))
    except ValueError:
        return otherwise
    return number if abs(number) < limits.MAGNITUDE else otherwise
