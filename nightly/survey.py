"""Surveys the labelled log for the dashboard, the report and `recovery check`."""

import warnings
from collections import Counter
from dataclasses import replace

import numpy as np
import polars as pl
from scipy.optimize import curve_fit

from nightly import estimators, health
from nightly.findings import Bin, Comparison, Curve, Day, Findings, Interval, Lift, Strategy, store_findings
from nightly.learning.logistic import expit
from nightly.log import Log, Table
from nightly.policies import Trial
from recovery.engine import Engine
from recovery.events import RECOVERY
from recovery.messages import Candidate
from recovery.setup import Setup
from recovery.terms import Array

DAYS = 400  # shown, at most
SITUATIONS = 1000  # recent ones, on which strategies are compared
LIFT_ROWS = 200_000  # newest decisions, on which lift is measured


def survey(engine: Engine, log: Log | None = None) -> Findings:
    """Also stores what it found."""
    setup = engine.setup
    log = log or Log.read(engine.store, setup)
    engine.refresh()
    findings = Findings(time=engine.clock(), position=log.position, version=engine.policies.number)
    findings.actions = {name: _counts(log[name].rows, "action") for name in setup.menus if name != RECOVERY}
    if len(table := log[RECOVERY]):
        if not table.rows["call_success"].any():  # Abandoned calls alone would read as a rate of zero.
            table = replace(table, rows=table.rows.with_columns(call_success=pl.lit(None, pl.Boolean)))
        rows = table.rows
        findings.decisions, findings.labels = len(rows), _counts(rows, "label")
        findings.unknown = _counts(rows.filter(pl.col("label") == "unknown"), "why")
        findings.health = health.warnings(setup, table)
        findings.strategies = _strategies(engine, table)
        _add_days(findings, setup, rows)
        _add_comparisons(findings, rows)
        findings.lifts = _lifts(setup, table)
    store_findings(engine.store, findings)
    return findings


def fit_curve(days: Array, rates: Array, counts: Array) -> Curve | None:
    """The form of the 2006 study's learning curve, by weighted least squares."""
    if len(days) < 8:
        return None
    third, span = len(days) // 3, float(days[-1])
    start = [rates[:third].mean(), rates[-third:].mean() - rates[:third].mean(), min(1.0, 10 / span), span / 3]
    try:
        with warnings.catch_warnings(action="ignore"):  # A flat curve has no covariance, which is not needed.
            (a, b, c, middle), _ = curve_fit(
                lambda day, a, b, c, middle: a + b * expit(c * (day - middle)),
                days,
                rates,
                start,
                counts**-0.5,
                bounds=([0, -1, 0, 0], [1, 1, 2, span]),
            )
    except RuntimeError:
        return None
    return Curve(float(a), float(b), float(c), float(-c * middle))


def _counts(rows: pl.DataFrame, column: str) -> dict[str, int]:
    return dict(rows.drop_nulls(column).group_by(column).len().sort("len", column, descending=True).iter_rows())


def _rate(rows: pl.DataFrame, column: str = "y") -> Interval | None:
    known = rows.select(pl.col(column).cast(pl.Float64), "call").drop_nulls()
    return estimators.rate(known[column].to_numpy(), known["call"].to_numpy())


def _add_days(findings: Findings, setup: Setup, rows: pl.DataFrame) -> None:
    moment = (pl.col("time") * 1000).cast(pl.Int64).cast(pl.Datetime("ms", "UTC"))
    rows = rows.select("action", "y", "call", date=moment.dt.convert_time_zone(str(setup.zone)).dt.date())
    by_date = sorted(rows.partition_by("date", as_dict=True).items())[-DAYS:]
    findings.days = [Day(str(date), len(part), _rate(part), _counts(part, "action")) for (date,), part in by_date]
    rated = [(day, date, part) for day, ((date,), part) in zip(findings.days, by_date, strict=True) if day.rate]
    if not rated:
        return
    findings.recent = _rate(pl.concat(part for *_, part in rated[-7:]))
    points = np.array([((date - rated[0][1]).days, part["y"].mean(), part["y"].count()) for _, date, part in rated])
    if curve := fit_curve(*points.T):
        findings.curve = curve
        for (day, *_), value in zip(rated, curve.a + curve.b * expit(curve.c * points[:, 0] + curve.d), strict=True):
            day.curve = float(value)


def _compare(rows: pl.DataFrame, column: str, second: pl.Expr) -> Comparison | None:
    known = rows.select(pl.col(column).cast(pl.Float64), "call", second=second).drop_nulls()
    y, calls, group = (part.to_numpy() for part in known)
    if min(group.sum(), (~group).sum()) < 10:
        return None
    a, b = estimators.weighted(y, 1.0 - group), estimators.weighted(y, 1.0 * group)
    return Comparison(a.interval(calls), b.interval(calls), b.minus(a, calls), b.p_value(a, calls))


def _add_comparisons(findings: Findings, rows: pl.DataFrame) -> None:
    shadowed = rows.filter(pl.col("reason") == "shadow")
    findings.shadowed = len(shadowed)
    findings.shadow_agreement = shadowed.select((pl.col("action") == pl.col("suggested")).mean()).item()
    live = rows.filter(~pl.col("reason").is_in(["imported", "shadow"]))
    findings.before_and_after = _compare(live.filter(~pl.col("holdout")), "y", pl.col("model_version").is_not_null())
    if len(held := live.filter("holdout")):
        during = live.filter(pl.col("position").is_between(held["position"][0], held["position"][-1]))
        calls = during.unique("call")
        measures = {
            "Recovery": (during, "y"),
            "Hang-ups": (calls, "abandoned"),
            "Call success": (calls, "call_success"),
        }
        compared = {name: _compare(*measure, ~pl.col("holdout")) for name, measure in measures.items()}
        findings.holdout = {name: comparison for name, comparison in compared.items() if comparison}


def _lifts(setup: Setup, table: Table) -> dict[str, Lift]:
    """No model is fitted here: every one of these decisions was made before its label was known."""
    trial = Trial.of(setup, table.tail(LIFT_ROWS).filter(pl.col("model_version").is_not_null()))
    if len(trial.table) < 30:
        return {}
    y, calls, lifts = trial["y"], trial["call"], {}
    live = estimators.weighted(y, np.ones(len(y)))
    for name, policy in {"random": trial.random(), "baseline": trial.baseline()}.items():
        if why := trial.lack_of_support(policy):
            lifts[name] = Lift(refused=why)
        else:
            other = estimators.weighted(y, trial.weights(policy))
            lifts[name] = Lift(other.interval(calls), live.minus(other, calls))
    return lifts


def _strategies(engine: Engine, table: Table) -> dict[str, Strategy]:
    live = table.rows.filter(pl.col("reason") != "imported")
    offers = [
        (table.offers[at], share)
        for at, share in (live if len(live) else table.rows)["offer"].value_counts(normalize=True).iter_rows()
    ]
    parts = table.rows.select("action", "y", "call", "call_success", "estimate").partition_by("action", as_dict=True)
    recent = table.tail(SITUATIONS)
    situations = recent.features.iter_rows(named=True) if recent.features.width else [{}] * len(recent)
    contests = []
    for features, offer in zip(situations, recent.rows["offer"], strict=True):
        scores = engine.policies.recovery.assess({name: value for name, value in features.items() if value is not None})
        contests.append({name: scores[name] for name in table.offers[offer].allowed if name in scores})

    strategies = {}
    for name, action in engine.setup.config.strategies.items():
        rows = parts.get((name,), table.rows.clear())
        blocked: Counter[str] = Counter()
        for offer, share in offers:
            if name in offer.blocked and not action.ends_call:
                blocked[offer.blocked[name]] += share
        allowed = sum(share for offer, share in offers if name in offer.allowed)
        warning = None
        if not action.ends_call and len(table) >= 100 and (allowed or blocked):
            warning = (
                "Never allowed. Check its rule, and that the bot sends what the rule needs."
                if not allowed
                else _beaten(name, contests)
            )
        strategies[name] = Strategy(
            len(rows),
            _rate(rows),
            _rate(rows.unique("call"), "call_success"),
            allowed,
            dict(blocked),
            _calibration(rows),
            warning,
        )
    return strategies


def _beaten(name: str, contests: list[dict[str, Candidate]]) -> str | None:
    """Even the bound that selection uses falls short of another strategy's plain estimate."""
    lost = [scores[name].bound < max(s.estimate for s in scores.values()) for scores in contests if name in scores]
    return (
        "Beaten everywhere that it is allowed. Reword it, or remove it."
        if len(lost) >= 30 and np.mean(lost) >= 0.99
        else None
    )


def _calibration(rows: pl.DataFrame) -> list[Bin]:
    rows = rows.drop_nulls(["estimate", "y"]).sort("estimate", maintain_order=True)
    parts = rows.iter_slices(-(-len(rows) // min(10, len(rows) // 30))) if len(rows) >= 30 else ()
    return [Bin(part.select(pl.mean("estimate")).item(), rate, len(part)) for part in parts if (rate := _rate(part))]
