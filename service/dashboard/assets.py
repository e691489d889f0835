"""The style sheet and the scripts."""

from importlib.util import find_spec
from pathlib import Path

from flask import (
    Blueprint,
    Response,
    send_from_directory,
)

STATIC = Path(__file__).with_name("static")

blueprint = Blueprint("assets", __name__)


@blueprint.get("/assets/<name>")
def file(name: str) -> Response:
    """Sends one file."""
    return send_from_directory(folder_of(name), name)


def folder_of(name: str) -> Path:
    """Finds an asset. plotly.js is found without importing plotly."""
    if name != "plotly.min.js":
        return STATIC
    spec = find_spec("plotly")
    assert spec and spec.origin
    return Path(spec.origin).with_name("package_data")
