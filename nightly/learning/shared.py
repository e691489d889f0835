"""The default method: logit p = x·(β + δ[strategy]), so that strategies share what they have in common."""

from collections.abc import Iterable, Sequence

import numpy as np

from nightly.learning import logistic, pairs
from nightly.learning.examples import Examples
from nightly.learning.families import Family
from nightly.learning.logistic import Rows
from nightly.learning.pool import Candidate, Pool, distinct
from nightly.learning.search import Search
from recovery import terms
from recovery.model import Effect, Regression, Regressions
from recovery.scorer import Z95
from recovery.terms import Array

OPTIMISM = 1.25  # standard deviations from the estimate to the bound
SLOPE_DOUBT = 0.1  # how much doubt about slopes counts in the bound, beside that about the level
WIDENING = 1.25  # of an effect's interval, since only those that stood out are shown; set in simulation
FIRST_ROWS, SECOND_ROWS = 24_000, 60_000  # on which terms are chosen; the coefficients are fitted on all rows
STEPS = 3  # of each search
SWEEPS_ON_NEW_ROWS = 5
ROWS_PER_EXTRA_STEP = 1500  # of one strategy: with plenty of data, one feature can bear many steps
MAX_EXTRA_STEPS = 4
FEWEST_PAIRS, ROWS_PER_PAIRED_TERM = 15, 200  # Pairs on offer grow with the square of a strategy's rows,
PAIR_CELLS = 12e6  # up to this many rows × pairs.


def fit(examples: Examples) -> Regressions:
    arms, pool = dict(examples.arms()), Pool(examples)

    def blocks(parts: Sequence[Array], chosen: Sequence[Candidate]) -> list[Rows]:
        matrices = np.split(pool.matrix(np.concatenate(parts), chosen), np.cumsum([*map(len, parts)])[:-1])
        return [
            Rows(x, examples.y[rows], np.ones(len(x)), np.zeros(len(x)))
            for x, rows in zip(matrices, parts, strict=True)
        ]

    def explore(offered: Iterable[Candidate], most_rows: int) -> list[Rows]:
        candidates = distinct([*search.chosen(), *offered])
        rows = blocks([_sample(rows, most_rows // len(arms)) for rows in arms.values()], candidates)
        search.run(rows, candidates, STEPS + min(MAX_EXTRA_STEPS, int(each / ROWS_PER_EXTRA_STEP)))
        return rows

    search, each = Search(len(arms), pool.levels), len(examples) / len(arms)
    likely = int(min(FEWEST_PAIRS + (each / ROWS_PER_PAIRED_TERM) ** 2, PAIR_CELLS / min(len(examples), SECOND_ROWS)))
    screened = [*pairs.screened(search, explore(pool.first(), FIRST_ROWS))]
    offered = [*search.shortlist(), *pool.second(search.strongest()), *pairs.likely(search, likely), *screened]
    rows = explore(offered, SECOND_ROWS)
    if sum(len(block.y) for block in rows) < len(examples):
        search.finish(blocks([*arms.values()], search.chosen()), SWEEPS_ON_NEW_ROWS)
    else:
        search.finish([block.columns(search.active) for block in rows], sweeps=1)
    return _model(search, pool, {name: examples.y[rows] for name, rows in arms.items()})


def _sample(rows: Array, most: int) -> Array:
    """The newest rows, and an even spread of the rest."""
    if len(rows) <= most:
        return rows
    older, newest = np.split(rows, [-(most // 2)])
    return np.concatenate([older[np.linspace(0, len(older) - 1, most // 2).astype(int)], newest])


def _worth_exploring(own: Array) -> Array:
    """A strategy's own covariance, with the doubt about its overall level counting most.

    What a trial teaches about the level serves every later decision; what it teaches about one
    situation's slopes serves few.
    """
    return np.asarray(SLOPE_DOUBT * own + (1 - SLOPE_DOUBT) * np.outer(own[0], own[0]) / own[0, 0])


def _model(search: Search, pool: Pool, labels: dict[str, Array]) -> Regressions:
    posterior, chosen = search.posterior, search.chosen()
    live = np.flatnonzero([not candidate.only for candidate in chosen])
    entered, inclusion = (array[:, search.active] for array in (search.entered, search.verdict.inclusion))
    doubt, left_out = search.uncertainty()
    block, covariance = np.ix_(live, live), doubt.covariance
    covariance[:, 0, 0] += left_out

    mean, variance = posterior.mean.copy(), doubt.variance.copy()
    # An effect may be certain for one strategy while it is unclear whether the others share it.
    total, total_variance = posterior.theta, covariance.diagonal(0, 1, 2)
    unshared = np.isinf(entered[0])
    mean[1:, unshared], variance[1:, unshared] = total[:, unshared], total_variance[:, unshared]
    last = entered[np.isfinite(entered)].max(initial=0) + 1
    entered[1:][unshared & np.isinf(entered[1:]) & (total**2 > Z95**2 * total_variance)] = last

    def effects(row: int) -> list[Effect]:
        order = [place for place in np.argsort(entered[row, live]).tolist() if np.isfinite(entered[row, live[place]])]
        values = np.column_stack([mean[row], WIDENING * np.sqrt(variance[row]), inclusion[row]])[live]
        return [Effect(place, *values[place].tolist()) for place in order]

    owners = ["all strategies", *labels]
    aged = [(at, c) for at, c in enumerate(chosen) if 0 < c.only <= len(pool.eras)]
    return Regressions(
        method="shared",
        optimism=OPTIMISM,
        terms=[chosen[at].term for at in live],
        shared=effects(0),
        by_name={
            name: Regression(
                rows=len(y),
                successes=float(y.sum()),
                columns=[*range(len(live))],
                coefficients=posterior.theta[arm, live].tolist(),
                covariance=logistic.triangle(covariance[arm][block]),
                own_covariance=logistic.triangle(_worth_exploring(doubt.own_covariance[arm][block])),
                effects=effects(arm + 1),
            )
            for arm, (name, y) in enumerate(labels.items())
        },
        offsets={
            Family(c.family).name.lower(): float(posterior.mean[0, at])
            for at, c in enumerate(chosen)
            if c.family in (Family.IMPORTED, Family.REVIEWED)
        },
        changes=[
            f"{owner}: {f'the effect of {terms.name(c.term)}' if c.term else 'the rate of success'} "
            f"changed about {pool.eras[c.only - 1]:,} labels ago"
            for at, c in aged
            for row, owner in enumerate(owners)
            if posterior.mean[row, at] ** 2 > 9 * doubt.variance[row, at]
        ],
    )
