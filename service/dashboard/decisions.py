"""What the pages about single decisions show: the latest ones, why one was made, what-if, and the label queue."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import NamedTuple

from constraints import Kind
from nightly.labels import Label
from nightly.lookup import Lookup
from recovery import events, terms
from recovery.engine import Engine
from recovery.errors import Damaged, InvalidInput, NotFound
from recovery.events import GROUNDING, RECOVERY, Corrected, Decided, Event, Features, Turn, Utterance, Value
from recovery.features import resolve
from recovery.model import Regressions
from recovery.points import Policies
from recovery.scorer import Scorer
from service.dashboard import charts
from service.dashboard.models import Context

LISTED = 50
QUEUE_EVENTS, QUEUE_PAGE = 4000, 20  # the newest events of the log, and the decisions shown from them
CONTRIBUTIONS = 10


class Item(NamedTuple):
    decided: Decided
    label: Label
    reply: str | None
    confidence: float | None


def latest(engine: Engine, search: str) -> Context:
    """`search` is a call's id or a decision's."""
    lookup = Lookup(engine.store, engine.setup.config)
    if search:
        found = lookup.call(search).events or [*map(events.decoder.decode, engine.store.find([search]).values())]
    else:
        found = _tail(engine, 20 * LISTED)
    decisions = [event for event in reversed(found) if isinstance(event, Decided)][:LISTED]
    stories = {call_id: lookup.call(call_id) for call_id in {d.call_id for d in decisions}}
    return {"search": search, "decisions": [(d, stories[d.call_id].labels[d.id]) for d in decisions]}


def why(engine: Engine, decision_id: str) -> Context:
    decided, story = Lookup(engine.store, engine.setup.config).decision(decision_id)
    version = None
    with suppress(Damaged, NotFound):
        version = engine.versions.load(decided.model_version) if decided.model_version else None
    policies = Policies(engine.setup, version)
    context = {"decided": decided, "story": story, "label": story.labels[decided.id], "scored": None, "values": None}
    if decided.point == RECOVERY:
        context["scored"] = _scored(policies, decided.features, decided.allowed, decided.action)
    elif point := policies.points.get(decided.point):
        view = point.assess(decided.features)
        context["values"] = view and view.values
    return context


def what_if(engine: Engine, form: Mapping[str, str]) -> Context:
    policies = engine.policies
    model = policies.version.recovery if policies.version else None
    inputs = [factor.input for term in (model.terms if model else ()) for factor in term]
    ruled = [name for rule in policies.recovery.menu.rules for name in rule.names]
    kinds = {source.feature: kind for source in inputs if (kind := source.feature_kind)}
    kinds |= {name: policies.setup.kinds[name] for name in (*ruled, *policies.setup.config.features)}
    features = resolve(
        {name: _typed(name, form[name], kinds[name]) for name in kinds if form.get(name, "").strip()}, {}
    )
    allowed, blocked, forced = policies.recovery.menu.offer(features)
    bounds = {name: score.bound for name, score in policies.recovery.assess(features).items() if name in allowed}
    best = forced or max(bounds, key=bounds.__getitem__, default=None)
    fields = [
        {
            "name": name,
            "kind": kind,
            "value": form.get(name, "").removesuffix(".0"),
            "ruled": name in ruled,
            "typical": next((s.if_missing for s in inputs if s.feature == name and s.kind == "number"), None),
            "levels": sorted({source.level for source in inputs if source.feature == name and source.level}),
        }
        for name, kind in sorted(kinds.items())
    ]
    return {
        "fields": fields,
        "best": best,
        "forced": forced,
        "blocked": blocked,
        "scored": _scored(policies, features, allowed, best),
    }


def queue(engine: Engine) -> Context:
    """In the order of a hash of the id: wherever a reviewer stops, what was reviewed is a uniform sample."""
    recent = _tail(engine, QUEUE_EVENTS)
    reviewed = {event.decision_id for event in recent if isinstance(event, Corrected)}
    decisions = [
        e
        for e in recent
        if isinstance(e, Decided) and e.point in (RECOVERY, GROUNDING) and e.action and not (e.final or e.batch)
    ]
    waiting = sorted((d for d in decisions if d.id not in reviewed), key=lambda d: events.fingerprint(d.id.encode()))
    lookup, items = Lookup(engine.store, engine.setup.config), []
    for decided in waiting[:QUEUE_PAGE]:
        story = lookup.call(decided.call_id)
        replies = [e for e in story.events if isinstance(e, Utterance) and e.turn == (decided.turn or 0) + 1]
        text = next((reply.text for reply in replies if reply.text), None)
        confidence = next((reply.confidence for reply in replies if isinstance(reply, Turn)), None)
        items.append(Item(decided, story.labels[decided.id], text, confidence))
    return {"items": items, "waiting": len(waiting), "reviewed": len(decisions) - len(waiting)}


def _tail(engine: Engine, count: int) -> list[Event]:
    pages = engine.store.scan(max(0, engine.store.position() - count))
    return [events.decoder.decode(body) for _, bodies in pages for body in bodies]


def _typed(name: str, text: str, kind: Kind) -> Value:
    if kind != "number":
        return text in ("true", "1") if kind == "flag" else text
    try:
        return float(text)
    except ValueError:
        raise InvalidInput(f"`{name}` must be a number. Go back, and correct it or leave it empty.") from None


def _scored(policies: Policies, features: Features, allowed: Collection[str], chosen: str | None) -> Context | None:
    model = policies.version.recovery if policies.version else None
    if not model:
        return None
    candidates = sorted(
        (c for c in policies.recovery.assess(features).values() if c.strategy in allowed), key=lambda c: -c.bound
    )
    parts = _contributions(model, features, chosen) if chosen in model.by_name else None
    return {
        "candidates": candidates,
        "chosen": chosen,
        "intervals_chart": charts.intervals(candidates, chosen),
        "contributions_chart": parts and charts.contributions(parts),
    }


def _contributions(model: Regressions, features: Features, strategy: str) -> dict[str, float]:
    """They add up to the log-odds. Each is measured from a typical situation."""
    scorer = Scorer(model)
    base, *values = (scorer.coefficients[scorer.names.index(strategy)] * scorer.basis.row(features)).tolist()
    ranked = sorted(zip(map(terms.name, model.terms[1:]), values, strict=True), key=lambda part: -abs(part[1]))
    shown = {name: value for name, value in ranked[:CONTRIBUTIONS] if abs(value) >= 0.005}
    rest = (
        {"all other terms": sum(values) - sum(shown.values())} if abs(sum(values) - sum(shown.values())) > 1e-9 else {}
    )
    return {"a typical situation": base, **shown, **rest}
