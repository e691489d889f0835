"""Every regression's estimate and bounds from one stacked product.

With x the terms, b a regression's coefficients and V their covariance, the log-odds are η = x·b and
the 95% interval is sigmoid(η ± 1.96·sqrt(xᵀVx)). The bound for selection is
sigmoid(η + optimism·sqrt(xᵀCx)), where C is the own covariance if there is one, and else V.
"""

from math import exp, sqrt

import numpy as np

from recovery.events import Features
from recovery.messages import Candidate
from recovery.model import Regressions, Triangle
from recovery.terms import Array, Basis

Z95 = 1.96


def sigmoid(log_odds: float) -> float:
    return 1 / (1 + exp(-log_odds)) if log_odds > -700 else 0.0


def unknown(strategy: str) -> Candidate:
    """The score of a strategy that has no model: every chance of success is as likely as any other."""
    return Candidate(strategy, 0.5, 0.025, 0.975, 0.975)


def square(triangle: Triangle, size: int) -> Array:
    matrix = np.zeros((size, size))
    matrix[np.tril_indices(size)] = triangle
    return matrix + np.tril(matrix, -1).T


class Scorer:
    def __init__(self, model: Regressions) -> None:
        self.basis = Basis(model.terms)
        self.names = list(model.by_name)
        self._optimism = model.optimism
        size = len(model.terms)
        # For each regression three forms in x. The first term is the intercept, so η is one of them.
        forms = np.zeros((len(self.names), 3, size, size))
        for form, fit in zip(forms, model.by_name.values(), strict=True):
            block = np.ix_(fit.columns, fit.columns)
            form[0, 0, fit.columns] = fit.coefficients
            form[1][block] = square(fit.covariance, len(fit.columns))
            form[2][block] = square(fit.own_covariance or fit.covariance, len(fit.columns))
        self.coefficients = forms[:, 0, 0].copy()
        self._stack = np.concatenate([self.coefficients, forms[:, 1:].reshape(-1, size)])

    def moments(self, x: Array) -> tuple[Array, Array]:
        """For terms of shape (terms,): η of shape (names,), and the total and own variances, (names, 2)."""
        product = self._stack.dot(x)
        count = len(self.names)
        return product[:count], product[count:].reshape(-1, len(x)).dot(x).reshape(count, 2)

    def score(self, features: Features) -> dict[str, Candidate]:
        log_odds, variances = self.moments(self.basis.row(features))
        scores = {}
        for name, eta, (total, own) in zip(self.names, log_odds.tolist(), variances.tolist(), strict=True):
            against = exp(-eta) if -30 < eta < 30 else exp(-30 if eta > 0 else 30)
            margin = exp(min(Z95 * sqrt(abs(total)), 300))
            hope = exp(-self._optimism * sqrt(abs(own)))
            scores[name] = Candidate(
                name,
                1 / (1 + against),
                1 / (1 + against * margin),
                1 / (1 + against / margin),
                1 / (1 + against * hope),
            )
        return scores
