"""Every regression's estimate and bounds from one stacked product.

With x the terms, b a regression's coefficients and V their covariance, the log-odds are η = x·b and
the 95% interval is sigmoid(η ± 1.96·sqrt(xᵀVx)). The bound for selection is
sigmoid(η + optimism·sqrt(xᵀCx)), where C is the own covariance if there is one, and else V.
"""

import numpy as np

from recovery.events import Features
from recovery.models.format import Regressions
from recovery.models.terms import Basis
from recovery.protocol.messages import Candidate

Z95 = 1.96
_HALF = np.array(0.5)  # numpy converts a Python float anew in every call.


def unknown(strategy: str) -> Candidate:
    """Scores a strategy that has no model, for which all chances are equally likely."""
    return Candidate(strategy, 0.5, 0.025, 0.975, 0.975)


class Scorer:
    """Scores situations with all regressions of one model."""

    def __init__(self, model: Regressions) -> None:
        self.basis = Basis(model.terms)
        self.names = list(model.by_name)
        count = len(self.names)
        size = len(model.terms)
        self.coefficients = np.zeros((count, size))
        forms = np.zeros((size, size, 2, count))
        for at, fit in enumerate(model.by_name.values()):
            self.coefficients[at, fit.columns] = fit.coefficients
            i, j = np.take(fit.columns, np.tril_indices(len(fit.columns)))
            triangles = np.array([fit.covariance, fit.own_covariance or fit.covariance]) * (
                1 + (i != j)
            )
            forms[np.maximum(i, j), np.minimum(i, j), :, at] = triangles.T
        # A variance is linear in the products xᵢxⱼ, so all of them are one product with the pairs
        # in use.
        self._pairs = np.flatnonzero(forms.any((2, 3)))
        self._stack = forms.reshape(-1, 2 * count)[self._pairs].T.copy()
        # Everything is halved here, for sigmoid(z) = (1 + tanh(z/2))/2, which cannot overflow.
        self._halves = self.coefficients / 2
        self._reach = np.array([[0, 0], [-Z95, 0], [Z95, 0], [0, model.optimism]]) / 2

    def score(self, features: Features) -> dict[str, Candidate]:
        """Gives each regression's estimate, interval and bound."""
        x = self.basis.row(features)
        variances = self._stack.dot(x[:, None].dot(x[None]).take(self._pairs))
        z = self._reach.dot(np.sqrt(abs(variances)).reshape(2, -1))
        z += self._halves.dot(x)
        chances = np.tanh(z, z) * _HALF + _HALF
        return {score.strategy: score for score in map(Candidate, self.names, *chances.tolist())}
