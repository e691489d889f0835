"""The dashboard's findings as one file that needs no server. It holds no single call."""

from pathlib import Path

from markupsafe import Markup

from nightly.findings import Findings
from nightly.outputs import Output, start_of
from recovery.engine import Engine
from service.dashboard import models, plans
from service.dashboard.rendering import STATIC, plotly_folder, templates


def _is_report(path: Path) -> bool:
    start = start_of(path)
    return start.startswith(b"<!doctype html>") and b"<title>Recovery report</title>" in start


REPORT = Output("report", (".html", ".htm"), _is_report)


def render(engine: Engine, findings: Findings) -> str:
    config = engine.setup.config
    parts = [("overview.html", models.overview(engine, findings))]
    parts += [("strategy.html", models.strategy(engine, findings, name)) for name in engine.setup.strategies]
    parts += [("grounding.html", models.grounding(engine, findings))] if config.grounding else []
    parts += [("point.html", plans.point(engine, findings, name)) for name in config.points]
    common = {
        "setup": engine.setup,
        "version": engine.policies.version,
        "findings": findings,
        "updating": False,
        "live": False,
    }
    files = (STATIC / "dashboard.css", plotly_folder() / "plotly.min.js", STATIC / "charts.js")
    style, *scripts = (Markup(path.read_text("utf-8")) for path in files)
    sections = [Markup(templates.get_template(name).render(common | context)) for name, context in parts]
    return templates.get_template("report.html").render(sections=sections, style=style, scripts=scripts)
