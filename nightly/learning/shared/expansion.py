"""Each strategy's log-likelihood as a quadratic in all candidates, around given coefficients.

While the fit stays near them, terms enter and leave at the cost of one product with the rows for
each term that is new, and none for the others.
"""

from collections.abc import Sequence

import numpy as np

from nightly.learning.logistic import Probe, Rows
from nightly.learning.shared.joint import Likelihood, Outside
from recovery.models.terms import Array


class Expansion:
    """`blocks` holds each strategy's rows for all candidates; `terms` indexes `theta`'s."""

    def __init__(self, blocks: Sequence[Rows], terms: Array, theta: Array) -> None:
        self._blocks = blocks
        self._probes = []
        scores = []
        crosses = []
        for block, at in zip(blocks, theta, strict=True):
            self._probes.append(probe := Probe(inside := block.columns(terms), at, block.x))
            scores.append(probe.of_columns())
            crosses.append(probe.cross(inside.x))
        gradient, self._curvature = np.stack(scores, 1)
        cross = np.array(crosses, float)
        self._cross = dict(zip(terms.tolist(), cross.swapaxes(0, 1), strict=True))
        self._gradient_at_zero = gradient + (theta[:, None] @ cross)[:, 0]

    def of(self, terms: Array) -> tuple[Likelihood, Outside]:
        """Gives the quadratic in those terms, and what tests of the other candidates need."""
        if new := [term for term in terms.tolist() if term not in self._cross]:
            found = [
                probe.cross(b.columns(new).x)
                for probe, b in zip(self._probes, self._blocks, strict=True)
            ]
            self._cross.update(zip(new, np.stack(found, 1), strict=True))
        cross = np.stack([self._cross[term] for term in terms.tolist()], 1)
        inside = cross.take(terms, 2)
        return Likelihood((inside + inside.mT) / 2, self._gradient_at_zero[:, terms]), Outside(
            self._gradient_at_zero, self._curvature, cross
        )
