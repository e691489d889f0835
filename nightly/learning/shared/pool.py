"""The candidates of the joint search: terms, and terms that hold for some rows only.

The latter let a model say "in the older rows this effect was different", or "imported labels lie
lower". They are zero for a live decision, so they are left out of the published model, and what
they leave uncertain widens its intervals. That is how old evidence fades.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from math import log
from typing import NamedTuple

import numpy as np
import polars as pl

from nightly.learning import candidates
from nightly.learning.design import design
from nightly.learning.examples import SOURCES, Examples
from nightly.learning.settings import SETTINGS
from nightly.learning.shared.families import ERA_GROWTH, ERAS, Family
from recovery.models.terms import Array, Term


class CandidateTerm(NamedTuple):
    """A term that may enter the model."""

    term: Term
    family: int
    subset: int = 0
    """Index of the rows that it holds for, among the pool's subsets. 0 is all rows."""

    @property
    def is_live(self) -> bool:
        """It counts in a new decision."""
        return not self.subset

    @property
    def group(self) -> int:
        """It is equal for near copies: one feature's steps and slope, or one term's eras."""
        return hash((self.is_live, *((f.input.feature, f.input.level) for f in self.term)))


def distinct(offered: Iterable[CandidateTerm]) -> list[CandidateTerm]:
    """Drops repeats. A term that is offered in two families stays in the first."""
    firsts: dict[tuple[Term, int], CandidateTerm] = {}
    for candidate in offered:
        firsts.setdefault((candidate.term, candidate.subset), candidate)
    return [*firsts.values()]


class Pool:
    """Makes the candidates for some examples, and computes their values."""

    def __init__(self, examples: Examples) -> None:
        self._examples = examples
        oldest = SETTINGS.oldest_era * int(examples.age.max())
        count = (
            min(ERAS, 1 + int(log(oldest / SETTINGS.youngest_era, ERA_GROWTH)))
            if oldest > 2 * SETTINGS.youngest_era
            else 0
        )
        self._eras: list[int] = (
            np.geomspace(SETTINGS.youngest_era, max(oldest, 1), count).astype(int).tolist()
        )
        """Subset i holds the rows older than _eras[i - 1]."""
        subsets = [(examples.age >= age, Family.ERA) for age in self._eras]
        subsets += [
            (examples.source == at, Family[SOURCES[at].upper()]) for at in examples.other_sources()
        ]
        subsets += [(examples.retired, Family.RETIRED)] if examples.retired.any() else []
        self._subsets = np.array([np.ones(len(examples), bool), *(rows for rows, _ in subsets)])
        self.intercepts = [CandidateTerm((), Family.INTERCEPT)]
        self.intercepts += [
            CandidateTerm((), family, at) for at, (_, family) in enumerate(subsets, 1)
        ]

    def first(self) -> list[CandidateTerm]:
        """Gives the candidates of the first search."""
        cuts = int(np.clip(SETTINGS.steps // max(1, self._examples.features.width), *SETTINGS.cuts))
        factors = candidates.factors(self._examples, SETTINGS.tails, cuts)
        return [
            CandidateTerm((f,), Family.PLAIN if f.above is None else Family.STEP) for f in factors
        ]

    def second(self, strongest: Sequence[Term]) -> Iterator[CandidateTerm]:
        """Gives what is worth offering only for terms that are known to matter."""
        stepped = [*dict.fromkeys(f.input.feature for (f,) in strongest if f.above is not None)][
            : SETTINGS.refined_features
        ]
        narrow = replace(
            self._examples, features=self._examples.features.select(pl.selectors.by_name(stepped))
        )
        finer = candidates.factors(narrow, SETTINGS.tails, SETTINGS.fine_cuts)
        yield from (CandidateTerm((f,), Family.STEP) for f in finer if f.above is not None)
        for era in range(len(self._eras)):
            yield from (
                CandidateTerm(term, Family.CHANGE + era, era + 1)
                for term in strongest[: SETTINGS.ageing_terms]
            )

    def age_of(self, candidate: CandidateTerm) -> int | None:
        """Says how many rows ago its era ended, if it holds for one."""
        return dict(enumerate(self._eras, 1)).get(candidate.subset)

    def matrix(self, rows: Array, chosen: Sequence[CandidateTerm]) -> Array:
        """Computes the values (rows, candidates)."""
        x = design(self._examples.features, rows, [c.term for c in chosen], np.float32)
        subsets = self._subsets.take(rows, 1)
        for column, candidate in zip(x.T, chosen, strict=True):
            if not candidate.is_live:
                column *= subsets[candidate.subset]
        return x
