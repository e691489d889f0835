"""`recovery evaluate`."""

import typer

from service.cli.terminal import (
    DEFAULT_CONFIG,
    ConfigPath,
    Json,
    open_engine,
    percent,
    progress,
    say,
    say_json,
    table,
)


def evaluate(config: ConfigPath = DEFAULT_CONFIG, as_json: Json = False) -> None:
    """Estimate how the learned policy and others would fare."""
    from nightly.analysis.evaluation import evaluate

    with open_engine(config) as engine, progress("Evaluating"):
        found = evaluate(engine)
    if as_json:
        say_json(found)
    else:
        say(
            f"{found.decisions:,} decisions succeeded at {percent(found.logged)}; "
            f"{found.left_out:,} are left out.\n"
        )
        rows = [
            (name, percent(v), percent(v.self_normalised), f"{v.effective_rows:,.0f}")
            for name, v in found.policies.items()
        ]
        table(["policy", "doubly robust (95%)", "self-normalised (95%)", "effective rows"], rows)
        for name, why in found.refused.items():
            say(f"No estimate for {name}: {why}.")
    raise typer.Exit(0 if found.policies else 1)
