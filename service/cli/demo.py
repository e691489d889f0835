"""`recovery demo`."""

import tempfile
from pathlib import Path
from typing import Annotated

import typer

from recovery.config.loading import STORE_VARIABLE, load_config, read_config
from service.cli.simulate import BaselineNights, Nights, Seed, play
from service.cli.terminal import say, say_verdict

_BODY = '{"call_id": "my-call", "features": {"words": 4}, "slots": {"question": "Where to?"}}'
_INVITATION = """
The server is starting. Ask it what to say:

  curl {url}/v1/decisions -H 'Authorization: Bearer {key}' -d '{body}'

Dashboard: {link}
Stop with Ctrl-C. Nothing is kept.
"""


def demo(
    config: Annotated[
        Path | None,
        typer.Option("--config", "-c", help="Play its strategies.  [default: the Let's Go ones]"),
    ] = None,
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="[default: 8000, or else a free one]")
    ] = None,
    nights: Nights = 35,
    baseline: BaselineNights = 14,
    seed: Seed = 0,
    browser: Annotated[bool, typer.Option(help="Open the dashboard.")] = True,
) -> None:
    """Watch it learn on simulated callers, then try the live server."""
    import os
    import re
    import sys
    import threading
    import webbrowser

    from recovery.errors import ConfigError
    from recovery.simulation import LETS_GO
    from service.http.keys import Keys
    from service.server import main as server

    os.environ.pop(STORE_VARIABLE, None)  # The demo must never touch a real store.
    host = "127.0.0.1"
    try:
        port = server.free_address(host, port or 8000)[1]
    except ConfigError:
        port = server.free_address(host, port or 0)[1]
    load_config(config or LETS_GO)
    with tempfile.TemporaryDirectory(prefix="recovery-demo-") as folder:
        path = Path(folder, "recovery.toml")
        path.write_text(
            re.sub(r"""(?m)^\s*["']?store["']?\s*=.*$""", "", read_config(config or LETS_GO)),
            "utf-8",
        )
        say(
            f"Simulated callers: no model up to night {baseline}, "
            f"then learning up to night {baseline + nights}.\n"
        )
        findings, _ = play(
            load_config(path), Path(folder), "lets-go", seed, baseline, nights, weekly=True
        )
        say()
        say_verdict(findings.verdict)
        keys = Keys.load(path).by_role
        url = server.url(host, port)
        link = f"{url}/dashboard#key={keys['admin'][0]}"
        say(_INVITATION.format(url=url, key=keys["bot"][0], link=link, body=_BODY))
        if browser and sys.stdout.isatty():
            threading.Timer(1.5, webbrowser.open, [link]).start()
        server.serve([path], host, port, workers=1)
