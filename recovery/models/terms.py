"""The terms of a regression, which training and scoring compute with the same code.

A feature gives *inputs*: its number, whether it is missing, or whether it has some level. A
*factor* is one input, cut at a threshold or clipped to a range, then centred and scaled. A *term*
is the product of no factors (the intercept), one, or two (an interaction).
"""

from collections.abc import Sequence
from math import inf, nextafter
from typing import Any, Literal, NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from constraints import Kind
from recovery import limits
from recovery.events import Features, Value
from recovery.features import level_key

Array = NDArray[Any]


class Input(Struct, frozen=True, omit_defaults=True):
    """One number that is read from a feature."""

    feature: str
    kind: Literal["number", "flag", "level", "missing"]
    if_missing: float
    level: str | None = None

    @property
    def feature_kind(self) -> Kind | None:
        """It is None for an absence, which any feature may have."""
        return "category" if self.kind == "level" else None if self.kind == "missing" else self.kind


class Ramp(NamedTuple):
    """Flat, then rising from `low` to `high`, then flat.

    Holds one factor's numbers, or arrays of many factors'.
    """

    low: float | Array
    high: float | Array
    origin: float | Array
    scale: float | Array
    at_origin: float | Array

    def __call__(self, values: Array) -> Array:
        x: Array = np.maximum(values, self.low)
        np.minimum(x, self.high, out=x)
        x -= self.origin
        x /= self.scale
        x += self.at_origin
        return x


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
        """It is true of a number that is not cut at a threshold."""
        return self.input.kind == "number" and self.above is None

    @property
    def ramp(self) -> Ramp:
        """It computes the factor. A step is a ramp so steep that no value falls on it."""
        if self.above is None:
            return Ramp(self.low, self.high, self.centre, self.scale, 0.0)
        top = nextafter(self.above + 1e-250, inf)
        return Ramp(
            self.above, top, self.above, (top - self.above) * self.scale, -self.centre / self.scale
        )

    def __str__(self) -> str:
        feature = self.input.feature
        if self.above is not None:
            return f"{feature} > {self.above:.6g}"
        if self.input.kind == "level":
            return f"{feature} = {self.input.level}"
        return f"{feature} is missing" if self.input.kind == "missing" else feature


Term = tuple[Factor, ...]

_ONE = Factor(Input("", "flag", 1.0), centre=0.0, scale=1.0)


def name(term: Term) -> str:
    """Names a term for people."""
    return " × ".join(map(str, term)) or "intercept"


class Basis:
    """Computes a list of terms for one situation."""

    def __init__(self, terms: Sequence[Term]) -> None:
        self._size = len(terms)
        self._pairs = np.array([at for at, term in enumerate(terms) if len(term) == 2], int)
        factors = [term[0] if term else _ONE for term in terms] + [
            terms[at][1] for at in self._pairs
        ]
        inputs = sorted(
            dict.fromkeys(f.input for f in factors), key=lambda s: s.kind in ("level", "missing")
        )
        places = {source: at for at, source in enumerate(inputs)}
        self._gather = np.array([places[f.input] for f in factors], int)
        self._ramps = Ramp(*np.array([f.ramp for f in factors]).T.copy())
        self._numbers = [source.feature for source in inputs if source.kind in ("number", "flag")]
        self._means = [source.if_missing for source in inputs]
        self._conditions = [
            (s.feature, s.level and level_key(s.level), s.if_missing)
            for s in inputs[len(self._numbers) :]
        ]

    def row(self, features: Features) -> Array:
        """Computes the terms.

        Text where a number was learned is read as one, or else is missing.
        """
        inputs: list[Any] = [*map(features.get, self._numbers, self._means)]
        if str in map(type, inputs):
            inputs = [*map(_number, inputs, self._means)]
        for feature, wanted, if_missing in self._conditions:
            if (value := features.get(feature)) is None:
                inputs.append(if_missing)
            else:  # An absence has no level, so this gives it 0.
                inputs.append(level_key(value) == wanted)
        x = self._ramps(np.fromiter(inputs, float, len(inputs))[self._gather])
        if self._pairs.size:
            x[self._pairs] *= x[self._size :]
            return x[: self._size]
        return x


def _number(value: Value, otherwise: float) -> float:
    try:
        number = float(level_key(value) if isinstance(value, str) else value)
    except ValueError:
        return otherwise
    return number if abs(number) < limits.MAGNITUDE else otherwise
