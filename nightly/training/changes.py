"""What a person would want to know of a new version."""

from collections.abc import Iterator

from nightly.learning.effects import explain
from recovery.models.format import Effect, Regressions, Version
from recovery.protocol.messages import RECOVERY
from recovery.words import counted


def between(old: Version | None, new: Version) -> list[str]:
    """Gives a line for each thing that differs."""
    lines = []
    for point, model in new.models.items():
        earlier = old.models.get(point) if old else None
        if model == earlier:
            continue
        if model.regressions:
            prefix = "" if point == RECOVERY else f"{point}, "
            found = _of_regressions(earlier.regressions if earlier else None, model.regressions)
            lines += [prefix + line for line in found]
        else:
            lines.append(f"{point}: {model.describe()}, made anew")
    dropped = [point for point in old.models if point not in new.models] if old else []
    return lines + [f"{point}: it has no model any more" for point in dropped]


def _of_regressions(old: Regressions | None, new: Regressions) -> Iterator[str]:
    yield from new.changes
    if moves := _moves(_names(old, old.shared) if old else [], _names(new, new.shared)):
        yield f"shared terms: {'; '.join(moves)}"
    for name, fit in new.by_name.items():
        earlier = old.by_name.get(name) if old else None
        earlier_terms = _names(old, earlier.effects) if old and earlier else []
        moves = _moves(earlier_terms, _names(new, fit.effects))
        if moves or not earlier or earlier.rows != fit.rows:
            growth = f" ({fit.rows - earlier.rows:+,})" if earlier else ""
            evidence = (
                f"{counted(fit.rows, 'label')}{growth}, {fit.successes / fit.rows:.0%} successes"
            )
            yield f"{name}: " + "; ".join([evidence, *moves])


def _names(model: Regressions, effects: list[Effect]) -> list[str]:
    return [explained.term for explained in explain(model, effects)]


def _moves(before: list[str], after: list[str]) -> list[str]:
    moves = {
        "entered": [t for t in after if t not in before],
        "left": [t for t in before if t not in after],
    }
    return [f"{verb} {', '.join(names)}" for verb, names in moves.items() if names]
