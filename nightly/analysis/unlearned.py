"""Names the features that are not learned from, each with the cause and the remedy."""

from collections import Counter
from collections.abc import Collection, Iterator
from difflib import get_close_matches

import msgspec
import numpy as np
import polars as pl

from nightly.columns import numbers
from nightly.labelling.decision_table import Decisions
from nightly.learning import candidates
from nightly.learning.candidates import Omission
from nightly.learning.examples import Examples
from nightly.partitions.log import Log
from recovery.config.compiled import Config
from recovery.models.terms import Array
from recovery.points.kinds import kind_of
from recovery.words import counted

SURVEYED = 20_000  # newest decisions, on which the learner's choice of features is repeated
LATELY = 3000  # newest decisions, in which ignored and rare features are looked for
NOW = 100  # newest decisions, which show what the bot sends now
ENOUGH = 30  # decisions, from which a feature is judged by its values
NAMED = 5  # features that are named for one cause
NEAR = 0.7  # difflib's ratio, from which two names may be meant as one
WITH_UNIT = 0.05  # share of a feature's newest values that are a number with a unit, to be named

_NUMBER_AND_UNIT = r"^[-+−]?\d[\d.,]*\s?[^\d\s.,][^\d\s]{0,6}$"
_DECLARE = "If it is a real feature, declare it under [features]."
_CAUSES = {
    "id name": f"its name is that of an id. {_DECLARE}",
    "id values": f"its values look like ids: long whole numbers, or ones that count up. {_DECLARE}",
    "words": "its name is that of free text. Send a caller's words as the request's `text`.",
    "open-ended": f"it looks like ids or free text: new values keep coming. {_DECLARE}",
}


def warnings(config: Config, log: Log) -> list[str]:
    """Looks at every point. A planned one learns only from its `state`, and so is not surveyed."""
    tables = {point: log[point] for point in config.menus if len(log[point])}
    arriving = {name for table in tables.values() for name in _arriving(table.features.tail(NOW))}
    found = [*_misspelt(config, arriving)]
    for point, table in tables.items():
        found += _ignored(table.rows.tail(LATELY))
        if kind_of(point).understood is not None:
            recent = table.tail(SURVEYED)
            found += _unsent(table)
            found += _omitted(config, recent.features, recent.rows["call"].to_numpy())
    return [*dict.fromkeys(found)]


def of_file(config: Config, features: pl.DataFrame, calls: pl.Series) -> list[str]:
    """Looks at the rows of an import. Where `calls` has no ids, each row is a call."""
    recent = calls.tail(SURVEYED)
    numbered = np.arange(len(recent)) if calls.null_count() else recent.rank("dense").to_numpy()
    omitted = _omitted(config, features.tail(SURVEYED), numbered)
    return [*_misspelt(config, _arriving(features)), *omitted]


def _arriving(features: pl.DataFrame) -> set[str]:
    return {column.name for column in features if column.count()}


def _misspelt(config: Config, arriving: Collection[str]) -> Iterator[str]:
    undeclared = {name.lower(): name for name in arriving if name not in config.feature_kinds}
    for name in (name for name in config.features if name not in arriving):
        for near in get_close_matches(name.lower(), undeclared, n=1, cutoff=NEAR):
            yield (
                f"`{name}` is declared but does not arrive, while `{undeclared[near]}` does. "
                "If they are one feature, spell it alike in both places."
            )


def _ignored(latest: pl.DataFrame) -> Iterator[str]:
    reasons: dict[str, str] = {}
    counts: Counter[str] = Counter()
    for ignored in map(msgspec.json.decode, latest["ignored"].drop_nulls()):
        reasons |= ignored
        counts.update(ignored.keys())
    for name, count in counts.most_common(NAMED):
        yield f"`{name}` was ignored in {counted(count, 'recent decision')}. {reasons[name]}"
    rare = set().union(*map(msgspec.json.decode, latest["rare_features"].drop_nulls()))
    if rare:
        yield (
            f"{counted(len(rare), 'feature name')}, such as `{min(rare)}`, "
            "came too seldom to be learned from. "
            "Put what varies in a feature's value, not in its name."
        )


def _unsent(table: Decisions) -> Iterator[str]:
    names = sorted(table.unsent)
    if names:
        more = f" and {len(names) - NAMED:,} more" if len(names) > NAMED else ""
        yield (
            "Not learned from, as only imported rows have them and no live request does: "
            f"{', '.join(f'`{name}`' for name in names[:NAMED])}{more}. "
            "Have the bot send those that it knows when it asks."
        )


def _omitted(config: Config, features: pl.DataFrame, calls: Array) -> Iterator[str]:
    examples = Examples.unlabelled(features, calls, config.features)
    own = config.feature_kinds.keys() - config.features.keys()
    omissions = {found.feature: found for found in candidates.omissions(examples)}
    named: Counter[str] = Counter()
    for column in (column for column in features if column.name not in own):
        omission = omissions.get(column.name)
        if column.name not in config.features and (example := _with_unit(column, omission)):
            yield (
                f"`{column.name}` is not learned from as a number: it comes as text, such as "
                f'"{example}". Send the number alone.'
            )
        elif omission and (len(calls) >= ENOUGH or omission.cause in ("id name", "words")):
            named[omission.cause] += 1
            if named[omission.cause] <= NAMED:
                yield _explained(omission)


def _with_unit(column: pl.Series, omission: Omission | None) -> str | None:
    """Gives an example, if a number now comes with its unit. A category such as "4G" is none."""
    if column.dtype != pl.String:
        return None
    newest = column.drop_nulls().tail(NOW)
    with_unit = newest.filter(newest.str.contains(_NUMBER_AND_UNIT))
    is_number = omission is not None or np.isfinite(numbers(column)).sum() >= ENOUGH
    return with_unit[-1] if is_number and len(with_unit) > WITH_UNIT * len(newest) else None


def _explained(omission: Omission) -> str:
    name, cause, (kept, levels) = omission
    if cause == "levels cut":
        return (
            f"`{name}` has {levels:,} levels, and only its {kept} commonest are learned from. "
            "If the others matter, send a coarser category too."
        )
    return f"`{name}` is not learned from, as {_CAUSES[cause]}"
