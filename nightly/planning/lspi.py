"""Least-squares policy iteration (Lagoudakis and Parr, 2003).

With Q = Φ·w, each round solves the policy π's projected Bellman equation, then makes π greedy:

    (ΦᵀNΦ - γ·ΦᵀT·Π·Φ + λ)·w = Φᵀr

N counts the steps taken from each pair, T (pairs, situations) where they led, and r sums their
rewards. Π (situations, pairs) holds π. With one weight per pair this is the empirical MDP, exactly.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from nightly.planning.spaces import Space
from recovery.terms import Array

DISCOUNT = 0.999  # Just under 1, so that no policy gains by never ending.
RIDGE = {False: 1e-9, True: 1e-2}  # by whether the point has radial basis functions
ROUNDS = 40


def solve(spaces: Sequence[Space], sequence: Array, reward: Array, last: Array) -> list[tuple[Array, float]]:
    """Each space's weights, and the deviation of its steps' errors.

    The arrays hold the spaces' steps end to end, and `sequence` orders those of an episode.
    """
    basis = sparse.block_diag([space.basis for space in spaces], "csr")
    choices = [space.choices() for space in spaces]
    pair_starts = np.cumsum([0, *(space.basis.shape[0] for space in spaces)])
    situation_starts = np.cumsum([0, *(len(contending) for contending, _ in choices)])
    order = np.argsort(sequence)
    pair = np.concatenate([s.pair + start for s, start in zip(spaces, pair_starts, strict=False)])[order]
    situation = np.concatenate([s.situation + start for s, start in zip(spaces, situation_starts, strict=False)])[order]
    known = np.concatenate([space.known for space in spaces])[order].astype(float)

    shape = (pair_starts[-1], situation_starts[-1])
    led_to = basis.T @ sparse.csr_array(((known * ~last[order])[:-1], (pair[:-1], situation[1:])), shape)
    ridge = np.concatenate([np.full(space.basis.shape[1], RIDGE[space.smooth]) for space in spaces])
    gram = basis.T @ sparse.diags_array(np.bincount(pair, known, shape[0])) @ basis + sparse.diags_array(ridge)
    target = basis.T @ np.bincount(pair, known * reward[order], shape[0])

    owner = np.arange(shape[1]).repeat(np.concatenate([np.full(len(c), c.shape[1]) for c, _ in choices]))
    policy = np.concatenate([habit.ravel() for _, habit in choices])
    for _ in range(ROUNDS):
        follow = sparse.csr_array((policy, (owner, np.arange(shape[0]))), shape[::-1])
        follow.eliminate_zeros()
        weights = np.atleast_1d(spsolve((gram - DISCOUNT * led_to @ (follow @ basis)).tocsc(), target))
        values = np.split(basis @ weights, pair_starts[1:-1])
        improved = np.concatenate([_greedy(v, *choice).ravel() for v, choice in zip(values, choices, strict=True)])
        if np.array_equal(improved, policy):
            break
        policy = improved
    q, errors = basis @ weights, np.empty(len(order))
    errors[order] = known * (reward[order] + DISCOUNT * ~last[order] * np.roll((follow @ q)[situation], -1) - q[pair])
    by_space = np.split(weights, np.cumsum([space.basis.shape[1] for space in spaces])[:-1])
    noise = [float(part.std()) for part in np.split(errors, np.cumsum([len(space.pair) for space in spaces])[:-1])]
    return [*zip(by_space, noise, strict=True)]


def _greedy(values: Array, contending: Array, habit: Array) -> Array:
    """A situation with no trusted action is worth what it was seen to be worth."""
    best = np.where(contending, values.reshape(contending.shape), -np.inf).argmax(1)
    return np.where(contending.any(1, keepdims=True), np.eye(contending.shape[1])[best], habit)
