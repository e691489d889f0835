"""Finds runs of labels that are inverted, as when a bot swaps success and failure.

For a label y to which the model gives log-odds η, the log-likelihood ratio of "inverted" against
"as expected" is (1 − 2y)·η. A reversal is the run with the highest sum of it: Page's CUSUM test.
"""

from math import log
from typing import NamedTuple

import numpy as np

from recovery.models.terms import Array

# All in nats: a sound model meets evidence of h about once in exp(h) tries.
CERTAIN = 7.0  # for a reversal, on top of the logarithm of the number of labels searched
SUSPICIOUS = 4.0  # for the newest labels to wait until the next run
CONTRARY = 5.0  # against a reversal, by which one is ruled out or known to be over
LOG_ODDS_LIMIT = 2.0  # so that no single label of an overconfident model counts for much


class InversionEvidence(NamedTuple):
    """What each label says, in the order of the log."""

    over_model: Array
    """The log-likelihood ratio of the inverted model against the model."""
    over_coin: Array
    """That of the inverted model against a fair coin."""
    action: Array

    def without(self, start: int, stop: int) -> "InversionEvidence":
        """Gives the evidence with that run of labels silenced."""
        kept = np.ones(len(self.action))
        kept[start:stop] = 0
        return InversionEvidence(self.over_model * kept, self.over_coin * kept, self.action)


class Reversal(NamedTuple):
    """A run of labels, as indices, widened at each end until labels are clearly normal."""

    start: int
    stop: int
    is_over: bool


def weigh(y: Array, log_odds: Array, row: Array, action: Array) -> InversionEvidence:
    """Sums the evidence by `row`, since one decision may give several examples."""
    log_odds = log_odds.clip(-LOG_ODDS_LIMIT, LOG_ODDS_LIMIT)
    over_model = (1 - 2 * y) * log_odds
    over_coin = log(2) - y * log_odds - np.log1p(np.exp(-log_odds))
    return InversionEvidence(np.bincount(row, over_model), np.bincount(row, over_coin), action)


def find(evidence: InversionEvidence) -> list[Reversal]:
    """Gives every run that is beyond doubt."""
    found: list[Reversal] = []
    threshold = CERTAIN + log(len(evidence.action))
    while True:
        total = _running_total(evidence)
        stop = int((total - np.minimum.accumulate(total)).argmax())
        start = _start_of_run(total, stop)
        if total[stop] - total[start] < threshold:
            return found
        if _is_wholesale(evidence, start, stop):
            found.append(reversal := _widened(total, start, stop))
            start = reversal.start
            stop = reversal.stop
        evidence = evidence.without(start, stop)


def suspicious_tail(evidence: InversionEvidence) -> int | None:
    """Gives the index from which the newest labels look inverted, if they do."""
    total = _running_total(evidence)
    stop = len(evidence.action)
    start = _start_of_run(total, stop)
    if total[stop] - total[start] >= SUSPICIOUS and _is_wholesale(evidence, start, stop):
        return start
    return None


def _running_total(evidence: InversionEvidence) -> Array:
    """Item i is the sum over the first i labels."""
    return np.concatenate([[0.0], evidence.over_model.cumsum()])


def _start_of_run(total: Array, stop: int) -> int:
    return stop - int(total[stop::-1].argmin())


def _is_wholesale(evidence: InversionEvidence, start: int, stop: int) -> bool:
    """A world that has merely changed leaves a coin ahead, or spares some strategies."""
    run = slice(start, stop)
    by_action = np.bincount(evidence.action[run], evidence.over_model[run])
    of_the_others = by_action.sum() - by_action.max()
    return bool(evidence.over_coin[run].sum() > 0 and of_the_others > -CONTRARY)


def _widened(total: Array, start: int, stop: int) -> Reversal:
    normal_before = np.flatnonzero(total[:start] > total[start] + CONTRARY)
    normal_after = np.flatnonzero(total[stop:] < total[stop] - CONTRARY)
    first = int(normal_before[-1]) if len(normal_before) else 0
    if len(normal_after):
        return Reversal(first, stop + int(normal_after[0]), is_over=True)
    return Reversal(first, len(total) - 1, is_over=False)
