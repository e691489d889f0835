"""Commands that train models and look at them."""

from typing import TYPE_CHECKING, Annotated

import typer

from recovery.words import counted
from service.cli.terminal import CONFIG, Config, Json, open_engine, percent, progress, say, say_json, table

if TYPE_CHECKING:
    from nightly.runs import Run
    from recovery.model import Effect, Regressions


def nightly(
    config: Config = CONFIG,
    force: Annotated[bool, typer.Option("--force", help="Believe every label, and publish unchecked.")] = False,
    as_json: Json = False,
) -> None:
    """Label the log, train, check, and publish a model version."""
    from nightly.upkeep import night

    with open_engine(config) as engine, progress("Training"):
        run = night(engine, force)
    assert run
    say_json(run) if as_json else _say_run(run)
    raise typer.Exit(0 if all(check.passed for check in run.checks) else 1)


def _say_run(run: "Run") -> None:
    say("Labels: " + (", ".join(f"{count:,} {label}" for label, count in run.labels.items()) or "none") + ".")
    for check in run.checks:
        say(f"{'Passed' if check.passed else 'REFUSED'}, {check.point}, {counted(check.rows, 'row')}: {check.finding}")
    for warning in run.warnings:
        say(f"Warning: {warning}")
    if not run.published:
        return say("Nothing was published." if run.checks else "There is nothing to learn from yet.")
    say("\n  ".join([f"Published version {run.version}.", *run.changes]))
    if run.held_at:
        say(f"A rollback holds version {run.held_at}, which serves until `recovery rollback --release`.")


def models(
    config: Config = CONFIG,
    version: Annotated[int | None, typer.Option(min=1, help="[default: the serving one]")] = None,
    as_json: Json = False,
) -> None:
    """Show each strategy's terms, with odds ratios and 95% intervals."""
    import msgspec

    from nightly.explain import explain

    with open_engine(config) as engine:
        listing = engine.versions.listing()
        found = engine.versions.load(version) if version else engine.policies.version
    grounding = found.grounding.states if found and found.grounding else None
    if as_json:
        model = found.recovery if found else None
        strategies = {
            name: {"rows": fit.rows, "successes": fit.successes, "terms": explain(model, fit.effects)}
            for name, fit in (model.by_name.items() if model else ())
            if model
        }
        shared = explain(model, model.shared) if model else []
        return say_json(
            {
                "version": found and found.number,
                "shared": shared,
                "strategies": strategies,
                **msgspec.structs.asdict(listing),
            }
        )
    if not found:
        return say("There is no model yet. Run `recovery nightly` once there are labelled decisions.")
    state = "held by a rollback" if listing.held else "serving"
    say(f"Version {found.number}, of {listing.versions[0].number}. Version {listing.serving} is {state}.")
    for prefix, regressions in {"": found.recovery, "Grounding, ": grounding}.items():
        if regressions and regressions.shared:
            _say_terms(f"{prefix}Shared by all", regressions, regressions.shared)
        for name, fit in regressions.by_name.items() if regressions else ():
            assert regressions
            _say_terms(
                f"{prefix}{name}: {counted(fit.rows, 'label')}, {fit.successes / fit.rows:.1%} successes",
                regressions,
                fit.effects,
            )
    for name, plan in found.plans.items():
        say(f"\n{name}: a plan over {len(plan.cells):,} discrete states. The dashboard shows it.")


def _say_terms(title: str, model: "Regressions", effects: "list[Effect]") -> None:
    from nightly.explain import explain

    rows = [(t.words, f"{t.odds_ratio:.3g}", f"{t.lower:.3g} to {t.upper:.3g}") for t in explain(model, effects)]
    say(f"\n{title}")
    table(["term", "odds ratio", "95% interval"], rows) if rows else say("  no term of its own")


def rollback(
    version: Annotated[int | None, typer.Argument(min=1, help="[default: the one before the serving one]")] = None,
    release: Annotated[bool, typer.Option("--release", help="Serve the newest version again.")] = False,
    config: Config = CONFIG,
) -> None:
    """Serve an earlier model version, and hold it until released."""
    with open_engine(config) as engine:
        engine.versions.roll_back(version, release)
        engine.refresh()
    say(
        f"Version {engine.policies.number} is serving"
        + ("." if release else ", and holds until `recovery rollback --release`.")
    )


def evaluate(config: Config = CONFIG, as_json: Json = False) -> None:
    """Estimate how the learned policy and others would fare."""
    from nightly.evaluation import evaluate

    with open_engine(config) as engine, progress("Evaluating"):
        found = evaluate(engine)
    if as_json:
        say_json(found)
    else:
        say(f"{found.decisions:,} decisions succeeded at {percent(found.logged)}; {found.left_out:,} are left out.\n")
        rows = [
            (name, percent(v), percent(v.self_normalised), f"{v.effective_rows:,.0f}")
            for name, v in found.policies.items()
        ]
        table(["policy", "doubly robust (95%)", "self-normalised (95%)", "effective rows"], rows)
        for name, why in found.refused.items():
            say(f"No estimate for {name}: {why}.")
    raise typer.Exit(0 if found.policies else 1)
