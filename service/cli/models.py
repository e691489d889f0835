"""`recovery models`."""

from typing import TYPE_CHECKING, Annotated

import typer

from recovery.words import counted
from service.cli.terminal import DEFAULT_CONFIG, ConfigPath, Json, open_engine, say, say_json, table

if TYPE_CHECKING:
    from recovery.models.format import Effect, Regressions, Version
    from recovery.models.versions import Listing


def models(
    config: ConfigPath = DEFAULT_CONFIG,
    version: Annotated[int | None, typer.Option(min=1, help="[default: the serving one]")] = None,
    as_json: Json = False,
) -> None:
    """Show each strategy's terms, with odds ratios and 95% intervals."""
    with open_engine(config) as engine:
        listing = engine.versions.listing()
        found = engine.versions.load(version) if version else engine.policies.version
    if as_json:
        say_json(_as_json(found, listing))
    elif found:
        _say_version(found, listing)
    else:
        say("There is no model yet. Run `recovery nightly` once there are labelled decisions.")


def _as_json(version: "Version | None", listing: "Listing") -> dict[str, object]:
    from msgspec.structs import asdict

    from nightly.learning.effects import explain
    from recovery.protocol.messages import RECOVERY

    model = version.models.get(RECOVERY) if version else None
    shared = []
    strategies = {}
    if model and (regressions := model.regressions):
        shared = explain(regressions, regressions.shared)
        for name, fit in regressions.by_name.items():
            terms = explain(regressions, fit.effects)
            strategies[name] = {"rows": fit.rows, "successes": fit.successes, "terms": terms}
    number = version and version.number
    return {"version": number, "shared": shared, "strategies": strategies, **asdict(listing)}


def _say_version(version: "Version", listing: "Listing") -> None:
    from recovery.protocol.messages import RECOVERY

    state = "held by a rollback" if listing.held else "serving"
    newest = listing.versions[0].number
    say(f"Version {version.number}, of {newest}. Version {listing.serving} is {state}.")
    for point, model in version.models.items():
        if model.regressions:
            _say_regressions(
                "" if point == RECOVERY else f"{point.capitalize()}, ", model.regressions
            )
        else:
            say(f"\n{point}: {model.describe()}. The dashboard shows it.")


def _say_regressions(prefix: str, model: "Regressions") -> None:
    if model.shared:
        _say_terms(f"{prefix}Shared by all", model, model.shared)
    for name, fit in model.by_name.items():
        evidence = f"{counted(fit.rows, 'label')}, {fit.successes / fit.rows:.1%} successes"
        _say_terms(f"{prefix}{name}: {evidence}", model, fit.effects)


def _say_terms(title: str, model: "Regressions", effects: "list[Effect]") -> None:
    from nightly.learning.effects import explain

    rows = [
        (t.words, f"{t.odds_ratio:.3g}", f"{t.lower:.3g} to {t.upper:.3g}")
        for t in explain(model, effects)
    ]
    say(f"\n{title}")
    table(["term", "odds ratio", "95% interval"], rows) if rows else say("  no term of its own")
