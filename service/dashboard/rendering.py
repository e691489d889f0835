"""Templates, for the dashboard and for the report. Everything that they print is escaped."""

import re
from datetime import datetime, tzinfo
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from recovery.events import encode
from recovery.features import level
from recovery.words import counted

STATIC = Path(__file__).with_name("static")


def plotly_folder() -> Path:
    """Holds plotly.js. Finding it does not import plotly."""
    spec = find_spec("plotly")
    assert spec and spec.origin
    return Path(spec.origin).with_name("package_data")


def _percent(share: float | None, digits: int = 1) -> str:
    return "–" if share is None else f"{share:.{digits}%}"


def _prose(text: str) -> Markup:
    """A message, with what it puts in backticks set as code."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def _moment(time: float, zone: tzinfo, form: str = "%d %b %Y, %H:%M") -> str:
    return datetime.fromtimestamp(time, zone).strftime(form).lstrip("0" if form.startswith("%d") else "")


templates = Environment(
    loader=PackageLoader("service.dashboard"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
templates.filters |= {
    "percent": _percent,
    "points": lambda share: f"{100 * share:+.1f}".replace("-", "−"),
    "count": lambda number: f"{number:,.0f}",
    "counted": counted,
    "figure": lambda number, digits=3: f"{number:.{digits}g}".replace("-", "−"),
    "prose": _prose,
    "moment": _moment,
    "level": level,
    "json": lambda content: encode(content).decode(),
    "segment": lambda text: quote(text, safe=""),
}
