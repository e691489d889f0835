"""A strategy that lists its earlier names in `was` keeps what was learned of it."""

from collections.abc import Mapping

from msgspec.structs import replace

from recovery.history import TRIED
from recovery.models.format import Regressions, Version
from recovery.models.terms import Input
from recovery.protocol.messages import RECOVERY

Renames = Mapping[str, str]
"""From each earlier name to the present one."""


def renamed(version: Version, renames: Renames) -> Version:
    """Gives the version as it would be had the strategies always had their present names."""
    if not renames:
        return version
    models = {
        point: model.with_inputs(lambda source: _renamed_input(source, renames))
        for point, model in version.models.items()
    }
    if isinstance(recovery := models.get(RECOVERY), Regressions):
        # Of strategies that were merged into one, the best known stands in until the next training.
        by_evidence = sorted(recovery.by_name.items(), key=lambda item: item[1].rows)
        fits = {renames.get(name, name): fit for name, fit in by_evidence}
        in_order = [renames.get(name, name) for name in recovery.by_name]
        models[RECOVERY] = replace(recovery, by_name={name: fits[name] for name in in_order})
    return version.with_models(models)


def renamed_features(renames: Renames) -> dict[str, str]:
    """Gives the built-in features whose names change with those of the strategies."""
    return {TRIED + earlier: TRIED + present for earlier, present in renames.items()}


def _renamed_input(source: Input, renames: Renames) -> Input:
    if source.feature == "last_strategy" and source.level:
        return replace(source, level=renames.get(source.level, source.level))
    return replace(source, feature=renamed_features(renames).get(source.feature, source.feature))
