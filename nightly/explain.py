"""A model's effects in plain words and in the features' own units."""

from math import exp, floor, log10, prod

from msgspec import Struct

from recovery import terms
from recovery.model import Effect, Regressions, Version
from recovery.scorer import Z95
from recovery.terms import Factor
from recovery.words import counted


class Explained(Struct):
    term: str
    words: str
    coefficient: float
    """Log-odds for one of the feature's own units, or for a condition that holds."""
    standard_error: float
    per: float
    """Units that the odds ratio refers to: a round step of about one standard deviation."""
    odds_ratio: float
    lower: float
    upper: float
    inclusion: float | None


def explain(model: Regressions, effects: list[Effect]) -> list[Explained]:
    """Leaves out the intercept, which is no odds ratio."""
    return [_explained(model.terms[effect.term], effect) for effect in effects if model.terms[effect.term]]


def odds_ratio(log_odds: float) -> float:
    return exp(max(-50.0, min(50.0, log_odds)))


def _explained(term: terms.Term, effect: Effect) -> Explained:
    scale, per = prod(factor.scale for factor in term), prod(map(_step, term))
    coefficient, error = effect.mean / scale, effect.deviation / scale
    ratio, lower, upper = (odds_ratio((coefficient + z * error) * per) for z in (0, -Z95, Z95))
    words = " and ".join(map(_words, term))
    return Explained(terms.name(term), words, coefficient, error, per, ratio, lower, upper, effect.inclusion)


def _step(factor: Factor) -> float:
    return 10.0 ** floor(log10(factor.scale) + 0.5) if factor.is_slope else 1.0


def _words(factor: Factor) -> str:
    source = factor.input
    if factor.is_slope:
        return f"{source.feature} is higher by {_step(factor):,g}"
    if factor.above is not None:
        return f"{source.feature} is above {factor.above:,.6g}"
    states = {"flag": "true", "level": source.level, "missing": "missing"}
    return f"{source.feature} is {states[source.kind]}"


def changes(old: Version | None, new: Version) -> list[str]:
    """What a person would want to know of a new version."""
    lines = _between("", old.recovery if old else None, new.recovery)
    before, after = (v.grounding.states if v and v.grounding else None for v in (old, new))
    lines += _between("grounding, ", before, after)
    replanned = [name for name, plan in new.plans.items() if not old or old.plans.get(name) != plan]
    return lines + [f"{name}: planned anew over {len(new.plans[name].cells):,} discrete states" for name in replanned]


def _between(prefix: str, old: Regressions | None, new: Regressions | None) -> list[str]:
    if new is None or new == old:
        return []
    lines = [prefix + change for change in new.changes]
    if moved := _moves(_names(old, old.shared) if old else [], _names(new, new.shared)):
        lines.append(f"{prefix}shared terms: {'; '.join(moved)}")
    for name, fit in new.by_name.items():
        before = old.by_name.get(name) if old else None
        moved = _moves(_names(old, before.effects) if old and before else [], _names(new, fit.effects))
        if moved or not before or before.rows != fit.rows:
            labels = counted(fit.rows, "label") + (f" ({fit.rows - before.rows:+,})" if before else "")
            lines.append(
                f"{prefix}{name}: " + "; ".join([f"{labels}, {fit.successes / fit.rows:.0%} successes", *moved])
            )
    return lines


def _names(model: Regressions, effects: list[Effect]) -> list[str]:
    return [explained.term for explained in explain(model, effects)]


def _moves(before: list[str], after: list[str]) -> list[str]:
    moves = {"entered": [t for t in after if t not in before], "left": [t for t in before if t not in after]}
    return [f"{verb} {', '.join(names)}" for verb, names in moves.items() if names]
