"""The first page: is it working?"""

from operator import itemgetter

from flask import (
    Blueprint,
    Response,
)

from nightly import schedule
from nightly.analysis.findings import Findings, stored_findings
from nightly.training.runs import last_run
from recovery.engine import Engine
from service.dashboard import charts
from service.dashboard.pages import Context, SummaryPage
from service.http import responses
from service.http.service import current_service

blueprint = Blueprint("overview", __name__)


@blueprint.get("", strict_slashes=False)
def page() -> str:
    """Shows the overview."""
    return OVERVIEW.render()


@blueprint.get("/findings-time")
def findings_time() -> Response:
    """Tells a page that waits for newer findings when the stored ones were made."""
    findings = stored_findings(current_service().engine.store)
    return responses.json(findings.time if findings else 0)


def _context(engine: Engine, findings: Findings | None) -> Context:
    days = findings.days if findings else []
    strategies = findings.strategies if findings else {}
    blocks = [
        (name, why, share)
        for name, found in strategies.items()
        for why, share in found.blocked.items()
    ]
    run = last_run(engine.store)
    is_overdue = schedule.is_overdue(engine.config, engine.store, engine.clock())
    return {
        "rate_chart": charts.recovery_rate(days) if any(day.rate for day in days) else None,
        "mix_chart": charts.mix(days, [*engine.config.strategies]) if days else None,
        "blocks": sorted(blocks, key=itemgetter(2), reverse=True),
        "refusals": [check for check in run.checks if not check.passed] if run else [],
        "overdue": schedule.OVERDUE if is_overdue else None,
    }


OVERVIEW = SummaryPage("Overview", None, "dashboard.overview.page", {}, "overview.html", _context)
