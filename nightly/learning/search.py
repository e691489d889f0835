"""The joint stepwise search: terms enter and leave on their evidence, for all strategies at once."""

from collections.abc import Sequence

import numpy as np

from nightly.learning import logistic
from nightly.learning.expansion import Expansion
from nightly.learning.joint import Evidence, Likelihood, Outside, Posterior
from nightly.learning.logistic import Rows
from nightly.learning.pool import Candidate
from nightly.learning.priors import Family, Priors
from recovery.terms import Array, Term

ENTER, LEAVE = 0.15, 0.05  # expected gain in log-likelihood, summed over the strategies
PLAIN_BONUS = 5.0  # A plain term is no near copy of another, so it may stay in as background for less.
ALONE = 0.05  # of what a term would gain if no other could stand in for it, which it is credited at least
STRONG = 1.0  # gain from which a term is known to matter
CROWDED = 48  # terms, past which no more enter as mere background
SURE = 1.28  # standard deviations, from which an effect counts as entered: its sign is then 90% certain
MAX_TERMS = 96
SWEEPS = 1  # of the priors, for each Newton step
DAMPING = 0.7
LONGEST_STEP = 2.0  # log-odds
NEAR = 1.0  # log-odds, within which one quadratic stands for the likelihood
SETTLED = 0.02  # log-odds; the error left after a Newton step of this length is about its square


class Search:
    """`blocks` holds each strategy's rows, with a column for every candidate. Intercepts never leave.

    Arrays over coefficients are (1 + strategies, candidates), with the shared effects in row 0.
    """

    def __init__(self, blocks: Sequence[Rows], candidates: Sequence[Candidate]) -> None:
        self._blocks, self._priors = blocks, Priors(len(blocks))
        self._candidates: list[Candidate] = []
        self._kept = self.active = np.flatnonzero([not candidate.term for candidate in candidates])
        none = np.zeros((len(blocks) + 1, 0))
        self._spread, self._evidence = none, Evidence(none, none)
        self._theta, self.entered = none[1:], none
        """When each effect entered, less a fraction that puts the stronger first. Infinite while it has not."""
        self._clock = 0
        self._widen(candidates)

    def offer(self, blocks: Sequence[Rows], candidates: Sequence[Candidate]) -> None:
        """More candidates, on the same rows."""
        self._blocks = [a._replace(x=np.vstack([a.x.T, b.x.T]).T) for a, b in zip(self._blocks, blocks, strict=True)]
        self._widen(candidates)

    def run(self, steps: int) -> None:
        strayed = np.inf
        for _ in range(steps):
            if strayed > NEAR:
                expansion, strayed = Expansion(self._blocks, self.active, self._theta[:, self.active]), 0.0
            likelihood, outside = expansion.of(self.active)
            strayed += self._refit(likelihood)
            if not self._exchange(outside) and strayed < 0.3:
                return

    def finish(self, rows: Sequence[Rows]) -> None:
        """Fits the terms that are in the model, on rows that may be more than were searched."""
        for _ in range(12):
            theta = self._theta[:, self.active]
            gradient, curvature = map(np.array, zip(*map(logistic.quadratic, rows, theta), strict=True))
            if self._refit(Likelihood(curvature, gradient + np.matvec(curvature, theta))) < SETTLED**0.5:
                return

    def uncertainty(self) -> tuple[Posterior, Array]:
        """What is left in doubt, the choice of terms included.

        The first is a posterior whose priors give each coefficient the variance of its mixture, which is
        wider where a term may or may not belong. The second is the variance that the terms which are not
        in the model add to each strategy's log-odds.
        """
        information, verdict = self._evidence.information, self.verdict
        widest = np.minimum(1 / self._spread, information.clip(1, 10))
        precision = np.clip(1 / verdict.variance - information, widest, 1 / self._spread)[:, self.active]
        weight = self.posterior.likelihood.curvature[:, 0, 0] + 1
        left_out = np.array([not candidate.only for candidate in self._candidates])
        left_out[self.active] = False
        # Only the part of a term that the model's own terms cannot stand in for is at stake.
        stake = ((verdict.variance + verdict.mean**2) * information) @ left_out / np.append(weight.sum(), weight)
        return Posterior(self.posterior.likelihood, precision), stake[0] + stake[1:]

    def rows(self) -> list[Rows]:
        return [block.columns(self.active) for block in self._blocks]

    def chosen(self) -> list[Candidate]:
        return [self._candidates[at] for at in self.active]

    def strongest(self) -> list[Term]:
        """Of the terms with one factor."""
        ranked = self.active[np.argsort(-self._gain[self.active], kind="stable")]
        found = (self._candidates[at] for at in ranked if self._gain[at] > STRONG)
        return [*dict.fromkeys(candidate.term for candidate in found if len(candidate.term) == 1)]

    def _widen(self, candidates: Sequence[Candidate]) -> None:
        self._candidates += candidates
        self._families = np.array([candidate.family for candidate in self._candidates])
        self._groups = np.array([candidate.group for candidate in self._candidates])
        spread = self._priors.starting(self._families[-len(candidates) :])
        zeros = np.zeros_like(spread)
        self._spread = np.hstack([self._spread, spread])
        self._evidence = Evidence(*(np.hstack([part, zeros]) for part in self._evidence))
        self._theta, self.entered = np.hstack([self._theta, zeros[1:]]), np.hstack([self.entered, zeros + np.inf])

    def _refit(self, likelihood: Likelihood) -> float:
        """One Newton step, with the priors of the terms in the model brought up to date. Gives its length."""
        active, theta, curvature = self.active, self._theta[:, self.active], likelihood.curvature
        for sweep in range(SWEEPS + 1):
            self.posterior = Posterior(likelihood, 1 / self._spread[:, active])
            if sweep < SWEEPS:
                self._judge()
                self._spread[:, active] += DAMPING * (self.verdict.spread - self._spread)[:, active]
        step = self.posterior.theta - theta
        self._theta[:, active] += step.clip(-LONGEST_STEP, LONGEST_STEP)
        # Measured on the fitted log-odds, since near copies can trade their coefficients at no cost.
        return float(np.sqrt(np.vecdot(step, np.matvec(curvature, step)) / (curvature[:, 0, 0] + 1)).max())

    def _exchange(self, outside: Outside) -> bool:
        """Score-tests every candidate, and lets terms enter and leave. True if any entered."""
        self._evidence = self.posterior.test(outside)
        self._judge()
        self._gain = (self.verdict.mean**2 * self._evidence.information).sum(0) / 2
        # Near copies each look dispensable beside the other, and would leave together.
        alone = (self.posterior.theta**2 * self.posterior.likelihood.curvature.diagonal(0, 1, 2)).sum(0) / 2
        self._gain[self.active] = np.maximum(self._gain[self.active], ALONE * alone)
        ranked = np.argsort(-self._gain, kind="stable")
        claim = self._gain.copy()
        plain = ranked[self._families[ranked] == Family.PLAIN]
        claim[plain[:CROWDED]] *= PLAIN_BONUS
        staying = self.active[np.isin(self.active, self._kept) | (claim[self.active] > LEAVE)]
        ranked = ranked[(claim[ranked] > ENTER) & ~np.isin(ranked, self.active)]
        entering = ranked[np.sort(np.unique(self._groups[ranked], return_index=True)[1])][: MAX_TERMS - len(staying)]
        self._spread[:, entering], self._theta[:, entering] = self.verdict.spread[:, entering], 0
        self.active = np.concatenate([staying, entering])
        return len(entering) > 0

    def _judge(self) -> None:
        inside = self.posterior.evidence()
        self._evidence.information[:, self.active], self._evidence.score[:, self.active] = inside
        self.verdict = verdict = self._priors.judge(self._evidence, self._families)
        self._clock += 1
        strength = verdict.mean**2 / verdict.variance
        holds = strength > SURE**2
        self.entered = np.where(holds, np.minimum(self.entered, self._clock - strength / (1 + strength)), np.inf)
