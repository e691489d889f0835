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

from recovery.events import Features
from recovery.features import level

Array = NDArray[Any]


class Input(Struct, frozen=True, omit_defaults=True):
    feature: str
    kind: Literal["number", "flag", "level", "missing"]
    if_missing: float
    level: str | None = None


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

_ONE = Factor(Input("", "flag", 1.0), centre=0.0, scale=1.0)


def name(term: Term) -> str:
    return " × ".join(map(str, term)) or "intercept"


class Basis:
    """Computes a list of terms from their `inputs`."""

    def __init__(self, terms: Sequence[Term]) -> None:
        self._size = len(terms)
        self._pairs = np.array([at for at, term in enumerate(terms) if len(term) == 2], int)
        factors = [term[0] if term else _ONE for term in terms] + [terms[at][1] for at in self._pairs]
        places = {source: at for at, source in enumerate(dict.fromkeys(f.input for f in factors))}
        self.inputs = list(places)
        self._gather = np.array([places[f.input] for f in factors], int)
        self._steps = np.array([f.above is not None for f in factors])
        self._above, self._low, self._high, self._centre, self._scale = np.array(
            [(f.above or 0.0, f.low, f.high, f.centre, f.scale) for f in factors]
        ).T.copy()
        self._if_missing = [source.if_missing for source in self.inputs]
        self._numbers = [(s.feature, at) for s, at in places.items() if s.kind in ("number", "flag") and s.feature]
        self._absences = [(s.feature, at) for s, at in places.items() if s.kind == "missing"]
        self._levels = [(s.feature, s.level, at) for s, at in places.items() if s.kind == "level"]

    def expand(self, inputs: Array) -> Array:
        """(..., inputs) to (..., terms)."""
        x = inputs.take(self._gather, -1)
        above = x > self._above
        np.minimum(np.maximum(x, self._low, out=x), self._high, out=x)
        np.copyto(x, above, where=self._steps)
        x -= self._centre
        x /= self._scale
        if self._pairs.size:
            x.T[self._pairs] *= x.T[self._size :]
        return x[..., : self._size]

    def row(self, features: Features) -> Array:
        """The terms of one situation. Text where a number was learned is read as one, or else is missing."""
        inputs: list[Any] = self._if_missing.copy()
        get = features.get
        for feature, at in self._numbers:
            if (value := get(feature)) is not None:
                inputs[at] = value if type(value) is not str else _number(value, inputs[at])
        for feature, at in self._absences:
            inputs[at] = feature not in features
        for feature, wanted, at in self._levels:
            if (value := get(feature)) is not None:
                inputs[at] = (value if type(value) is str else level(value)) == wanted
        return self.expand(np.fromiter(inputs, float, len(inputs)))


def _number(text: str, otherwise: float) -> float:
    try:
        number = float({"true": "1", "false": "0"}.get(text, text))
    except ValueError:
        return otherwise
    return number if np.isfinite(number) else otherwise
