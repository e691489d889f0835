"""Which interactions to offer. All of them would be too many to fit, and most would be noise."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from nightly.learning.logistic import Probe, Rows
from nightly.learning.settings import SETTINGS
from nightly.learning.shared.families import Family
from nightly.learning.shared.pool import CandidateTerm
from nightly.learning.shared.search import Search
from recovery.models.terms import Factor


def likely(search: Search, count: int) -> Iterator[CandidateTerm]:
    """Offers pairs unseen: of two strong terms first, then of a strong term and any other."""
    strong = [factor for (factor,) in search.strongest()]
    others = sorted(
        (c.term[0] for c in search.candidates if c.term),
        key=lambda factor: factor.above is not None,
    )
    pairs = ((a, b) for at, b in enumerate(dict.fromkeys([*strong, *others])) for a in strong[:at])
    return islice(_offered(pairs, Family.PAIR), count)


def screened(search: Search, blocks: Sequence[Rows]) -> Iterator[CandidateTerm]:
    """Offers the pairs that best explain what the model leaves.

    Being the best of thousands, they have a stricter prior.
    """
    singles = np.flatnonzero([bool(candidate.term) for candidate in search.candidates])
    ranked = search.ranked()
    anchors = ranked[np.isin(ranked, singles)][: SETTINGS.anchors]
    q, s = np.stack(
        [
            Probe(block.columns(search.active), theta, block.x).of_products(
                block.columns(anchors).x
            )
            for block, theta in zip(blocks, search.theta, strict=True)
        ],
        1,
    )[..., singles]
    q, s = (np.concatenate([part.sum(0, keepdims=True), part]) for part in (q, s))
    # Twice the log of the Bayes factor.
    evidence = q * q / (s + 1 / SETTINGS.pair_variance) - np.log1p(s * SETTINGS.pair_variance)
    evidence[1:] -= np.log(len(blocks))
    first, second = np.divmod(
        np.argsort(-evidence.max(0), None)[: 4 * SETTINGS.screened_pairs], len(singles)
    )
    terms = [candidate.term for candidate in search.candidates]
    best = (
        (terms[a][0], terms[b][0]) for a, b in zip(anchors[first], singles[second], strict=True)
    )
    return islice(dict.fromkeys(_offered(best, Family.SCREENED)), SETTINGS.screened_pairs)


def _offered(pairs: Iterator[tuple[Factor, Factor]], family: Family) -> Iterator[CandidateTerm]:
    for a, b in pairs:
        if a.input.feature != b.input.feature:
            yield CandidateTerm((a, b) if a.input.feature < b.input.feature else (b, a), family)
