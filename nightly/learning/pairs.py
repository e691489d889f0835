"""Which interactions to offer. All of them would be too many to fit, and most would be noise."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from nightly.learning.families import Family
from nightly.learning.logistic import Probe, Rows
from nightly.learning.pool import Candidate
from nightly.learning.search import Search
from recovery.terms import Factor

ANCHORS = 20  # strongest terms, which are screened in a pair with every other
VARIANCE = 0.1  # of a pair's effect, for ranking
SCREENED = 16  # pairs that are offered


def likely(search: Search, count: int) -> Iterator[Candidate]:
    """Chosen without a look at them: two strong terms first and, with rows to spare, a strong term with any other."""
    strong = [factor for (factor,) in search.strongest()]
    others = sorted((c.term[0] for c in search.candidates if c.term), key=lambda factor: factor.above is not None)
    pairs = ((a, b) for at, b in enumerate(dict.fromkeys([*strong, *others])) for a in strong[:at])
    return islice(_offered(pairs, Family.PAIR), count)


def screened(search: Search, blocks: Sequence[Rows]) -> Iterator[Candidate]:
    """Those that best explain what the model leaves. Being the best of thousands, they have a stricter prior."""
    singles = np.flatnonzero([bool(candidate.term) for candidate in search.candidates])
    ranked = search.ranked()
    anchors = ranked[np.isin(ranked, singles)][:ANCHORS]
    q, s = np.stack(
        [
            Probe(block.columns(search.active), theta, block.x).of_products(block.columns(anchors).x)
            for block, theta in zip(blocks, search.theta, strict=True)
        ],
        1,
    )[..., singles]
    q, s = (np.concatenate([part.sum(0, keepdims=True), part]) for part in (q, s))
    evidence = q * q / (s + 1 / VARIANCE) - np.log1p(s * VARIANCE)  # Twice the log of the Bayes factor.
    evidence[1:] -= np.log(len(blocks))
    first, second = np.divmod(np.argsort(-evidence.max(0), None)[: 4 * SCREENED], len(singles))
    terms = [candidate.term for candidate in search.candidates]
    best = ((terms[a][0], terms[b][0]) for a, b in zip(anchors[first], singles[second], strict=True))
    return islice(dict.fromkeys(_offered(best, Family.SCREENED)), SCREENED)


def _offered(pairs: Iterator[tuple[Factor, Factor]], family: Family) -> Iterator[Candidate]:
    for a, b in pairs:
        if a.input.feature != b.input.feature:
            yield Candidate((a, b) if a.input.feature < b.input.feature else (b, a), family)
