"""Features as bots send them, made into the values that rules and models trust."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from constraints import Kind
from recovery import limits
from recovery.errors import InvalidInput
from recovery.events import Features, Value

_WANTED = {
    "number": "a number",
    "flag": "true, false, 0 or 1",
    "category": "text",
    None: "a number, true, false, text or null",
}


def level(value: Value) -> str:
    """A value as a category's level. 7, 7.0 and "7" are one level."""
    if isinstance(value, str):
        return value
    return str(value).lower().removesuffix(".0")


def resolve(sent: Mapping[str, Any], kinds: Mapping[str, Kind], what: str = "feature") -> Features:
    """Checks each value against its declared kind. Nulls are dropped: they are missing."""
    features = dict(sent)
    for name, value in sent.items():
        form = type(value)  # The usual cases first, and inline: this loop is on every request's path.
        if form is float or form is int:
            if -9e15 < value < 9e15 and (name not in kinds or kinds[name] == "number"):
                continue
        elif form is bool:
            if name not in kinds or kinds[name] == "flag":
                continue
        elif form is str and len(value) <= limits.TEXT_LENGTH and kinds.get(name, "category") == "category":
            continue
        if value is None:
            del features[name]
        else:
            features[name] = _coerced(f"The {what} `{name[:80]}`", value, kinds.get(name))
    return features


def _coerced(subject: str, value: Any, kind: Kind | None) -> Value:
    if getattr(value, "shape", None) == ():  # A numpy scalar.
        value = value.item()
    if isinstance(value, str):
        if len(value) > limits.TEXT_LENGTH:
            raise InvalidInput(f"{subject} is longer than {limits.TEXT_LENGTH} characters. Shorten it.")
        if kind in ("category", None):
            return str(value)
    elif isinstance(value, int | float):
        if not abs(value) < limits.MAGNITUDE:
            raise InvalidInput(f"{subject} is NaN, infinite or past {limits.MAGNITUDE:g}. Send null if unknown.")
        if kind == "category":
            return level(value)
        if kind == "flag" and value in (0, 1):
            return bool(value)
        if isinstance(value, bool):
            if kind is None:
                return value
        elif kind != "flag":
            return value if abs(value) < 2**53 else float(value)
    raise InvalidInput(f"{subject} has a wrong value of type {type(value).__name__}. Send {_WANTED[kind]}.")


class Vocabulary:
    """The feature names and declared categories seen so far, so that neither can grow without end."""

    def __init__(self) -> None:
        self._names: set[str] = set()
        self._levels: defaultdict[str, set[Value]] = defaultdict(set)

    def admit(self, features: Features, categories: list[str]) -> None:
        levels = [(n, features[n]) for n in categories if n in features and features[n] not in self._levels[n]]
        for name, _ in levels:
            if len(self._levels[name]) >= limits.CATEGORIES:
                raise InvalidInput(
                    f"The category `{name}` already has {limits.CATEGORIES} distinct values. "
                    "If it is an id or free text, remove it from [features]."
                )
        if not self._names.issuperset(features):
            self._admit_names(features.keys() - self._names)
        for name, value in levels:
            self._levels[name].add(value)

    def _admit_names(self, new: set[str]) -> None:
        for name in new:
            check_name(name)
        if len(self._names) + len(new) > limits.FEATURE_NAMES:
            raise InvalidInput(
                f"The feature `{min(new)}` would pass the limit of {limits.FEATURE_NAMES} distinct names. "
                "Put what varies in a feature's value, not in its name."
            )
        self._names |= new


def check_name(name: str) -> None:
    """Tables would take a name between ^ and $ for a pattern."""
    if not (0 < len(name) <= limits.NAME_LENGTH and name.isprintable()) or name[0] + name[-1] == "^$":
        raise InvalidInput(
            f"The feature name {name[:40]!r} cannot be used. Give it 1 to {limits.NAME_LENGTH} plain characters."
        )
