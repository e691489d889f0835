"""Least-squares policy iteration (Lagoudakis and Parr, 2003).

With Q = Φ·w, each round solves the policy π's projected Bellman equation, then makes π greedy:

    (ΦᵀNΦ - γ·ΦᵀT·Π·Φ + λ)·w = Φᵀr

N counts the steps taken from each pair, T (pairs, situations) where they led, and r sums their
rewards. Π (situations, pairs) holds π. With one weight per pair this is the empirical MDP, exactly.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from nightly.training.planning.spaces import Space
from recovery.models.terms import Array

DISCOUNT = 0.999  # Just under 1, so that no policy gains by never ending.
RIDGE = {False: 1e-9, True: 1e-2}  # by whether the point has radial basis functions
ROUNDS = 40


class Steps(NamedTuple):
    """The logged steps of all spaces end to end. `sequence` orders those of an episode."""

    sequence: Array
    reward: Array
    ends_episode: Array


class Solution(NamedTuple):
    """One space's weights, and the standard deviation of its steps' errors."""

    weights: Array
    noise: float


def solve(spaces: Sequence[Space], steps: Steps) -> list[Solution]:
    """Improves the policy that was logged, until it no longer changes."""
    problem = _Problem(spaces, steps)
    policy = problem.logged_policy()
    for _ in range(ROUNDS):
        evaluated = policy
        weights = problem.evaluate(policy)
        policy = problem.greedy_policy(weights)
        if np.array_equal(policy, evaluated):
            break
    weights_by_space = _split(weights, [space.basis.shape[1] for space in spaces])
    errors = _split(problem.errors(weights, evaluated), [len(space.pair) for space in spaces])
    return [*map(Solution, weights_by_space, (float(part.std()) for part in errors))]


class _Problem:
    """All spaces as one. A policy gives each pair's probability in its situation."""

    def __init__(self, spaces: Sequence[Space], steps: Steps) -> None:
        self._choices = [space.choices() for space in spaces]
        self._pair_counts = [space.basis.shape[0] for space in spaces]
        situation_counts = [len(contending) for contending, _ in self._choices]
        self._shape = (sum(self._pair_counts), sum(situation_counts))
        self._basis = sparse.block_diag([space.basis for space in spaces], "csr")
        actions = np.repeat([len(space.actions) for space in spaces], situation_counts)
        self._situation_of_pair = np.arange(len(actions)).repeat(actions)

        self._order = order = np.argsort(steps.sequence)
        self._pair = _joined([space.pair for space in spaces], self._pair_counts)[order]
        self._situation = _joined([space.situation for space in spaces], situation_counts)[order]
        self._known = np.concatenate([space.known for space in spaces])[order].astype(float)
        self._reward = steps.reward[order]
        self._goes_on = ~steps.ends_episode[order]

        ridge = np.concatenate([np.full(s.basis.shape[1], RIDGE[s.smooth]) for s in spaces])
        visits = sparse.diags_array(self._sum_by_pair(self._known))
        self._gram = self._basis.T @ visits @ self._basis + sparse.diags_array(ridge)
        self._target = self._basis.T @ self._sum_by_pair(self._known * self._reward)
        moves = (self._pair[:-1], self._situation[1:])
        transitions = sparse.csr_array(((self._known * self._goes_on)[:-1], moves), self._shape)
        self._led_to = self._basis.T @ transitions

    def logged_policy(self) -> Array:
        return np.concatenate([habit.ravel() for _, habit in self._choices])

    def evaluate(self, policy: Array) -> Array:
        """Gives the weights that solve the policy's projected Bellman equation."""
        following = self._led_to @ (self._matrix(policy) @ self._basis)
        weights: Array = spsolve((self._gram - DISCOUNT * following).tocsc(), self._target)
        return np.atleast_1d(weights)

    def greedy_policy(self, weights: Array) -> Array:
        by_space = zip(_split(self._basis @ weights, self._pair_counts), self._choices, strict=True)
        return np.concatenate([_greedy(values, *choice).ravel() for values, choice in by_space])

    def errors(self, weights: Array, policy: Array) -> Array:
        """Gives each step's temporal-difference error, in the order in which the steps came."""
        values = self._basis @ weights
        of_situation = (self._matrix(policy) @ values)[self._situation]
        earned = self._reward + DISCOUNT * self._goes_on * np.roll(of_situation, -1)
        errors = np.empty(len(self._order))
        errors[self._order] = self._known * (earned - values[self._pair])
        return errors

    def _sum_by_pair(self, values: Array) -> Array:
        return np.bincount(self._pair, values, self._shape[0])

    def _matrix(self, policy: Array) -> sparse.csr_array:
        places = (self._situation_of_pair, np.arange(self._shape[0]))
        matrix = sparse.csr_array((policy, places), self._shape[::-1])
        matrix.eliminate_zeros()
        return matrix


def _joined(indices: list[Array], sizes: list[int]) -> Array:
    """Turns each space's own indices into indices among those of all spaces."""
    starts = np.cumsum([0, *sizes[:-1]])
    return np.concatenate([own + start for own, start in zip(indices, starts, strict=True)])


def _split(values: Array, sizes: list[int]) -> list[Array]:
    return np.split(values, np.cumsum(sizes)[:-1])


def _greedy(values: Array, contending: Array, habit: Array) -> Array:
    """A situation with no trusted action is worth what it was seen to be worth."""
    best = np.where(contending, values.reshape(contending.shape), -np.inf).argmax(1)
    return np.where(contending.any(1, keepdims=True), np.eye(contending.shape[1])[best], habit)
