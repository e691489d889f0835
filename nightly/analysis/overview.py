"""Goes through the labelled log for the dashboard, the report and `recovery check`."""

from dataclasses import replace
from datetime import datetime

import polars as pl

from nightly.analysis import days, health, unlearned
from nightly.analysis.agreement import review_findings
from nightly.analysis.counts import update_counts
from nightly.analysis.findings import (
    Findings,
    store_findings,
)
from nightly.analysis.habits import habits
from nightly.analysis.lift import CausalEvidence
from nightly.analysis.periods import RECENT_DAYS, Period, rate_over
from nightly.analysis.questions import live_survey
from nightly.analysis.strategies import by_strategy
from nightly.analysis.verdict import assess
from nightly.evidence import propensities
from nightly.evidence.log import read_log
from nightly.labelling.decision_table import Decisions
from nightly.partitions.log import Log
from recovery.deployment import Deployment
from recovery.points.policies import Policies
from recovery.protocol.messages import RECOVERY


def update_findings(deployment: Deployment, log: Log | None = None) -> Findings:
    """Finds what the log now shows, and stores that."""
    config = deployment.config
    log = log or read_log(deployment.store, config)
    policies = Policies(config, deployment.versions.serving())
    findings = Findings(time=deployment.clock(), position=log.position, version=policies.number)
    findings.config = config.fingerprint
    findings.survey = live_survey(log, config)
    findings.health = unlearned.warnings(config, log)
    if len(log[RECOVERY]):
        _add_recoveries(findings, policies, log[RECOVERY])
        _add_days(findings, log)
    findings.take(update_counts(deployment, log))
    findings.analysed = findings.decisions - log.left_out(RECOVERY)
    findings.is_windowed = findings.analysed < findings.decisions
    store_findings(deployment.store, findings)
    return findings


def _add_recoveries(findings: Findings, policies: Policies, decisions: Decisions) -> None:
    rows = decisions.rows
    if not rows["call_success"].any():  # Abandoned calls alone would read as a rate of zero.
        rows = rows.with_columns(call_success=pl.lit(None, pl.Boolean))
        decisions = replace(decisions, rows=rows)
    findings.health += health.warnings(policies.config, decisions)
    findings.health += propensities.advice(decisions)
    evidence = CausalEvidence.of(policies.config, decisions)
    findings.strategies = by_strategy(policies.config, decisions, evidence)
    findings.habits = habits(policies, decisions)
    findings.reviews = review_findings(policies.config, rows)
    findings.lifts, findings.holdout, findings.verdict = assess(policies.config, rows, evidence)
    shadowed = rows.filter(pl.col("suggested").is_not_null(), reason="shadow")
    findings.shadowed = len(shadowed)
    findings.shadow_agreement = shadowed.select(
        pl.col("action").eq(pl.col("suggested")).mean()
    ).item()


def _add_days(findings: Findings, log: Log) -> None:
    zone = log.config.zone
    findings.days = days.by_day(log.totals.filter(point=RECOVERY), log[RECOVERY].rows, zone)
    findings.curve = days.add_curve(findings.days)
    today = datetime.fromtimestamp(findings.time, zone).date()
    findings.recent = rate_over(Period.ending(today, RECENT_DAYS).among(findings.days))
