"""The default method: logit p = x·(β + δ[strategy]), so that strategies share what they have in common."""

from collections.abc import Iterable, Sequence

import numpy as np

from nightly.learning import pairs, readout
from nightly.learning.examples import Examples
from nightly.learning.logistic import Rows
from nightly.learning.pool import Candidate, Pool, distinct
from nightly.learning.search import Search
from recovery.model import Regressions
from recovery.terms import Array

FIRST_ROWS, SECOND_ROWS = 24_000, 60_000  # on which terms are chosen; the coefficients are fitted on all rows
ROUNDS = 3  # of each search
ROWS_PER_EXTRA_ROUND = 1500  # of one strategy: with plenty of data, one feature can bear many steps
MAX_EXTRA_ROUNDS = 4
SWEEPS_ON_NEW_ROWS = 5
FEWEST_PAIRS, ROWS_PER_PAIRED_TERM = 15, 200  # Pairs on offer grow with the square of a strategy's rows,
PAIR_CELLS = 12e6  # up to this many rows × pairs.


def fit(examples: Examples) -> Regressions:
    arms, pool = dict(examples.arms()), Pool(examples)
    odds = (examples.y.sum() + 1) / ((1 - examples.y).sum() + 1)
    search, each = Search(len(arms), pool.intercepts, np.log(odds)), len(examples) / len(arms)
    rounds = ROUNDS + min(MAX_EXTRA_ROUNDS, int(each / ROWS_PER_EXTRA_ROUND))
    likely = int(min(FEWEST_PAIRS + (each / ROWS_PER_PAIRED_TERM) ** 2, PAIR_CELLS / min(len(examples), SECOND_ROWS)))

    def blocks(chosen: Sequence[Candidate], most_rows: int) -> list[Rows]:
        parts = _sample([*arms.values()], most_rows)
        matrices = np.split(pool.matrix(np.concatenate(parts), chosen), np.cumsum([*map(len, parts)])[:-1])
        return [
            Rows(x, examples.y[rows], np.ones(len(x)), np.zeros(len(x)))
            for x, rows in zip(matrices, parts, strict=True)
        ]

    def explore(offered: Iterable[Candidate], most_rows: int) -> list[Rows]:
        candidates = distinct([*search.chosen(), *offered])
        search.run(rows := blocks(candidates, most_rows), candidates, rounds)
        return rows

    rows = explore(pool.first(), FIRST_ROWS)
    fresh = [*pool.second(search.strongest()), *pairs.likely(search, likely), *pairs.screened(search, rows)]
    search.drop_weak_steps()
    rows = explore([*search.idle(), *fresh], SECOND_ROWS)
    if len(examples) > SECOND_ROWS:
        search.finish(blocks(search.chosen(), len(examples)), SWEEPS_ON_NEW_ROWS)
    else:
        search.finish([block.columns(search.active) for block in rows], sweeps=1)
    return readout.model(search, pool, {name: examples.y[rows] for name, rows in arms.items()})


def _sample(arms: list[Array], most: int) -> list[Array]:
    """Each strategy's rows up to one quota, the highest that keeps the sum within `most`."""
    sizes = np.sort([*map(len, arms)])
    quota = int(((most - sizes.cumsum() + sizes) / np.arange(len(sizes), 0, -1)).max())
    return [rows if len(rows) <= quota else _thinned(rows, quota) for rows in arms]


def _thinned(rows: Array, count: int) -> Array:
    """The newest rows, and an even spread of the rest."""
    older, newest = np.split(rows, [-(count // 2)])
    return np.concatenate([older[np.linspace(0, len(older) - 1, count // 2).astype(int)], newest])
