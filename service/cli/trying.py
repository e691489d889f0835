"""Commands that play simulated callers. They never touch a config's own store."""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from service.cli.terminal import CONFIG, Config, Json, percent, progress, say, say_json, table

if TYPE_CHECKING:
    from nightly.findings import Findings
    from recovery.setup import Setup

_BODY = '{"call_id": "my-call", "features": {"words": 4}, "slots": {"question": "Where to?"}}'
_INVITATION = """
The server is starting. Ask it what to say:

  curl {url}/v1/decisions -H 'Authorization: Bearer {key}' -d '{body}'

Dashboard: {link}
Stop with Ctrl-C. Nothing is kept.
"""

Seed = Annotated[int, typer.Option(min=0)]
Nights = Annotated[int, typer.Option(min=1, max=1000, help="Of learning, after the baseline.")]
Baseline = Annotated[int, typer.Option(min=0, max=1000, help="Nights of random choice, before the first model.")]


def demo(
    config: Annotated[
        Path | None, typer.Option("--config", "-c", help="Play its strategies.  [default: the Let's Go ones]")
    ] = None,
    port: Annotated[int | None, typer.Option(min=1, max=65535, help="[default: 8000, or else a free one]")] = None,
    nights: Nights = 35,
    baseline: Baseline = 14,
    seed: Seed = 0,
    browser: Annotated[bool, typer.Option(help="Open the dashboard.")] = True,
) -> None:
    """Watch it learn on simulated callers, then try the live server."""
    import re
    import sys
    import threading
    import webbrowser

    from recovery import setup as setups
    from recovery.config import STARTER
    from recovery.errors import ConfigError
    from service import server
    from service.keys import Keys

    host = "127.0.0.1"
    try:
        port = server.free_address(host, port or 8000)[1]
    except ConfigError:
        port = server.free_address(host, port or 0)[1]
    setups.Setup.load(config or STARTER)
    with tempfile.TemporaryDirectory(prefix="recovery-demo-") as folder:
        path = Path(folder, "recovery.toml")
        path.write_text(re.sub(r"""(?m)^\s*["']?store["']?\s*=.*$""", "", setups.read(config or STARTER)), "utf-8")
        say(
            f"Simulated callers: random choice up to night {baseline}, then learning up to night {baseline + nights}.\n"
        )
        findings, _ = _play(setups.Setup.load(path), Path(folder), "lets-go", seed, baseline, nights, weekly=True)
        _say_outcome(findings)
        keys, url = Keys.load(path).by_role, server.url(host, port)
        link = f"{url}/dashboard#key={keys['admin'][0]}"
        say(_INVITATION.format(url=url, key=keys["bot"][0], link=link, body=_BODY))
        if browser and sys.stdout.isatty():
            threading.Timer(1.5, webbrowser.open, [link]).start()
        server.serve(path, host, port, workers=1)


def simulate(
    config: Config = CONFIG,
    world: Annotated[str, typer.Option(help="Which kind of callers; see docs/simulation.md.")] = "lets-go",
    nights: Nights = 40,
    baseline: Baseline = 14,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Run your config against simulated callers."""
    from recovery.setup import Setup

    with tempfile.TemporaryDirectory(prefix="recovery-simulation-") as folder:
        findings, regret = _play(Setup.load(config), Path(folder), world, seed, baseline, nights, weekly=not as_json)
    if as_json:
        return say_json({"simulated": True, "world": world, "seed": seed, "regret": regret, "findings": findings})
    _say_outcome(findings)
    say(f"While learning, it lost {regret:.0%} of the recoveries that random choice loses to a perfect policy.\n")
    rows = [
        (name, f"{s.allowed:.0%}", f"{s.decisions:,}", percent(s.rate) if s.rate else "")
        for name, s in findings.strategies.items()
    ]
    table(["strategy", "allowed", "chosen", "recovered (95%)"], rows)


def _play(
    setup: "Setup", folder: Path, world: str, seed: int, baseline: int, nights: int, weekly: bool
) -> tuple["Findings", float]:
    import time

    from nightly import retrain
    from nightly.survey import survey
    from recovery.simulation.calls import Recovery, regret
    from recovery.simulation.line import DAY, Line
    from recovery.simulation.worlds import World

    total = baseline + nights
    line = Line(
        setup, World(setup, world, seed), folder / "recovery.db", seed, start=(time.time() // DAY - total) * DAY
    )
    played: list[list[Recovery]] = []
    with line.engine as engine, progress("Simulating nights") as advance:
        for night in line.nights(retrain, baseline, nights):
            played.append([recovery for recovery in night if recovery.outcome])
            advance(day := len(played), total)
            if weekly and (day % 7 == 0 or day == total):
                week = [r.outcome == "understood" for recoveries in played[(day - 1) // 7 * 7 :] for r in recoveries]
                rate, phase = sum(week) / max(1, len(week)), "learning" if day > baseline else "random"
                say(f"  week {(day + 6) // 7:>2}  {phase:<8} {rate:6.1%} recovered  {'█' * round(80 * rate)}")
        engine.clock = time.time
        retrain(engine)
        return survey(engine), regret([recovery for night in played[baseline:] for recovery in night])


def _say_outcome(findings: "Findings") -> None:
    if change := findings.before_and_after:
        before, after = percent(change.first), percent(change.second)
        say(f"\nSimulated recovery rate: {before} before, {after} after (p = {change.p_value:.2g}).")
