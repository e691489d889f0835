"""What the pages about findings and models show. The report shows the same."""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise
from typing import Any

from nightly import schedule
from nightly.explain import explain, odds_ratio
from nightly.findings import Findings
from nightly.runs import last_run
from recovery.engine import Engine
from recovery.errors import Damaged, NotFound
from recovery.events import GROUNDING
from recovery.model import Wording
from recovery.points.grounding import utilities
from recovery.prompts import every_wording
from recovery.renames import renamed
from recovery.scorer import Z95
from recovery.setup import Setup
from service.dashboard import charts

Context = dict[str, Any]

VERSIONS = 20  # across which terms are followed


def overview(engine: Engine, findings: Findings | None) -> Context:
    days = findings.days if findings else []
    blocks = [
        (name, why, share)
        for name, s in (findings.strategies if findings else {}).items()
        for why, share in s.blocked.items()
    ]
    run = last_run(engine.store)
    return {
        "rate_chart": charts.recovery_rate(days) if any(day.rate for day in days) else None,
        "mix_chart": charts.mix(days, [*engine.setup.config.strategies]) if days else None,
        "blocks": sorted(blocks, key=lambda block: -block[2]),
        "refusals": [check for check in run.checks if not check.passed] if run else [],
        "overdue": schedule.OVERDUE if schedule.is_overdue(engine.setup, engine.store, engine.clock()) else None,
    }


def strategy(engine: Engine, findings: Findings | None, name: str) -> Context:
    if name not in engine.setup.config.strategies:
        raise NotFound(f"There is no strategy `{name}` in the config.")
    action, version = engine.setup.config.strategies[name], engine.policies.version
    model = version.recovery if version else None
    fit = model.by_name.get(name) if model else None
    own, shared = (explain(model, fit.effects), explain(model, model.shared)) if model and fit else ([], [])
    found = findings.strategies.get(name) if findings else None
    moves = _moves(engine, name) if version else {}
    learned = fit.wordings if fit else {}
    return {
        "name": name,
        "action": action,
        "fit": fit,
        "found": found,
        "own": own,
        "shared": shared,
        "own_chart": charts.forest(own),
        "shared_chart": charts.forest(shared, charts.SECOND),
        "calibration_chart": charts.calibration(found.calibration) if found and found.calibration else None,
        "moves_chart": charts.across_versions(moves) if moves else None,
        "wordings": [
            (text, learned.get(text), _against_the_rest(learned.get(text)))
            for text in sorted(every_wording(action.prompt))
            if text
        ],
    }


def _against_the_rest(wording: Wording | None) -> list[float] | None:
    """Its odds ratio, with the 95% limits."""
    return (
        [odds_ratio(wording.mean + z * wording.deviation) for z in (0, -Z95, Z95)]
        if wording and wording.deviation
        else None
    )


def _moves(engine: Engine, name: str) -> dict[str, dict[int, float | None]]:
    """Each term's odds ratio in the latest versions, for the step that it has in the last of them."""
    numbers = [n for n in engine.versions.numbers() if n <= (engine.policies.number or 0)][-VERSIONS:]
    history = {number: _own_terms(engine, engine.setup, number).get(name, {}) for number in numbers}
    steps = {term: per for terms in history.values() for term, (_, per) in terms.items()}
    lasting = sorted(steps, key=lambda term: -sum(number for number in numbers if term in history[number]))[:8]
    return {
        term: {n: odds_ratio(t[term][0] * steps[term]) if term in t else None for n, t in history.items()}
        for term in (lasting if len(numbers) > 1 else ())
    }


@lru_cache(2 * VERSIONS)
def _own_terms(engine: Engine, setup: Setup, number: int) -> dict[str, dict[str, tuple[float, float]]]:
    with suppress(Damaged):
        if model := renamed(engine.versions.load(number), setup.renames).recovery:
            return {
                name: {t.term: (t.coefficient, t.per) for t in explain(model, fit.effects)}
                for name, fit in model.by_name.items()
            }
    return {}


def grounding(engine: Engine, findings: Findings | None) -> Context:
    engine.setup.menu(GROUNDING)
    config, version = engine.setup.config.grounding, engine.policies.version
    assert config
    learned = version.grounding if version else None
    table = utilities(config, learned)
    first, *others = config.states
    ends = {action: (sum(row[s] for s in others) / len(others), row[first]) for action, row in table.items()}
    ranges = best_ranges(ends)
    model = learned.states if learned else None
    terms = (
        {name: explain(model, [*model.shared, *fit.effects]) for name, fit in model.by_name.items()} if model else {}
    )
    return {
        "states": config.states,
        "utilities": table,
        "learned": bool(config.learn_utilities and learned and learned.utilities),
        "ranges": ranges,
        "lines_chart": charts.utility_lines(ends, [low for _, low, _ in ranges[1:]], first),
        "terms": {name: (found, charts.forest(found)) for name, found in terms.items()},
        "chosen": findings.actions.get(GROUNDING, {}) if findings else {},
    }


def best_ranges(ends: dict[str, tuple[float, float]]) -> Sequence[tuple[str, float, float]]:
    """Where each action's line, given by its values at probability 0 and 1, lies highest."""
    crossings = {0.0, 1.0} | {
        (b0 - a0) / slope for a0, a1 in ends.values() for b0, b1 in ends.values() if (slope := (a1 - a0) - (b1 - b0))
    }
    ranges: list[tuple[str, float, float]] = []
    for low, high in pairwise(sorted({round(p, 9) for p in crossings if 0 <= p <= 1})):
        p = (low + high) / 2
        best = max(ends, key=lambda action: (1 - p) * ends[action][0] + p * ends[action][1])
        ranges.append((best, ranges.pop()[1] if ranges and ranges[-1][0] == best else low, high))
    return ranges
