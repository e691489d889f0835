"""The fitting core of both methods: the logistic likelihood, as a quadratic around given coefficients.

With p = sigmoid(offset + x·b), r = weight·(y - p) and w = weight·p(1 - p), the log-likelihood has the
gradient xᵀr and the curvature xᵀ·diag(w)·x. Shapes: x (rows, terms), z (rows, candidates).
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from recovery.model import Triangle
from recovery.terms import Array

CHUNK = 8192  # rows at a time, which keeps the products in cache and in double precision
JITTER = 1e-10


class Rows(NamedTuple):
    x: Array
    y: Array
    weight: Array
    offset: Array

    def part(self, rows: slice | Array) -> "Rows":
        return Rows(*(array[rows] for array in self))


class Quadratic(NamedTuple):
    gradient: Array
    curvature: Array


class Probe(NamedTuple):
    """For candidates z that are not in the model: zᵀr, the diagonal of zᵀWz, and xᵀWz."""

    gradient: Array
    curvature: Array
    cross: Array


class Fit(NamedTuple):
    coefficients: Array
    covariance: Array
    log_likelihood: float
    converged: bool


def expit(log_odds: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-log_odds.clip(-35, 35))))


def residuals(rows: Rows, coefficients: Array) -> tuple[Array, Array]:
    """r and w."""
    p = expit(rows.offset + rows.x @ coefficients)
    return rows.weight * (rows.y - p), rows.weight * p * (1 - p)


def log_likelihood(rows: Rows, coefficients: Array) -> float:
    log_odds = rows.offset + rows.x @ coefficients
    return float(rows.weight @ (rows.y * log_odds - np.maximum(log_odds, 0) - np.log1p(np.exp(-abs(log_odds)))))


def quadratic(rows: Rows, coefficients: Array) -> Quadratic:
    size = len(coefficients)
    gradient, curvature = np.zeros(size), np.zeros((size, size))
    for _, part in _chunks(rows):
        r, w = residuals(part, coefficients)
        scaled = part.x * np.sqrt(w)[:, None]
        gradient += r @ part.x
        curvature += scaled.T @ scaled
    return Quadratic(gradient, curvature)


def probe(rows: Rows, coefficients: Array, z: Array) -> Probe:
    """All that score tests of every candidate need, from one matrix product."""
    products, curvature = np.zeros((len(coefficients) + 1, z.shape[1])), np.zeros(z.shape[1])
    for span, part in _chunks(rows):
        r, w = residuals(part, coefficients)
        products += np.vstack([r, part.x.T * w], dtype=z.dtype) @ z[span]
        curvature += w.astype(z.dtype) @ np.square(z[span])
    return Probe(products[0], curvature, products[1:])


def maximise(rows: Rows, start: Array, tolerance: float = 1e-7, firth: bool = False) -> Fit:
    """Newton's method. Under separation it does not converge, unless `firth` adds Jeffreys' prior."""
    coefficients, jitter = start, JITTER * np.eye(len(start))
    for _ in range(200 if firth else 20):
        gradient, curvature = quadratic(rows, coefficients)
        covariance = np.linalg.inv(curvature + jitter)
        if firth:
            p = expit(rows.offset + rows.x @ coefficients)
            leverage = rows.weight * p * (1 - p) * ((rows.x @ covariance) * rows.x).sum(1)
            gradient += (leverage * (0.5 - p)) @ rows.x
            # The prior acts as that many more rows, so its step needs their curvature too.
            step = np.linalg.solve(
                quadratic(rows._replace(weight=rows.weight + leverage), coefficients)[1] + jitter, gradient
            )
        else:
            step = covariance @ gradient
        longest = float(np.abs(step).max())
        coefficients = coefficients + step * (2 / max(longest, 2))
        if longest < tolerance:
            break
    return Fit(coefficients, covariance, log_likelihood(rows, coefficients), longest < tolerance)


def triangle(matrix: Array) -> Triangle:
    return [*matrix[np.tril_indices(len(matrix))].tolist()]


def _chunks(rows: Rows) -> Iterator[tuple[slice, Rows]]:
    for start in range(0, len(rows.y), CHUNK):
        part = rows.part(span := slice(start, start + CHUNK))
        yield span, part._replace(x=part.x.astype(float, copy=False))
