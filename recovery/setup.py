"""Reads a config file, checks all that can be checked, and compiles its rules."""

import re
import tomllib
from collections.abc import Collection, Iterable
from datetime import time
from pathlib import Path
from typing import Any, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import msgspec
from msgspec import inspect

from constraints import Rule, RuleError, suggestion
from recovery.config import Action, Config, Grounding, Point
from recovery.errors import ConfigError, NotFound
from recovery.events import GROUNDING, RECOVERY
from recovery.history import NO_STRATEGY, built_in_kinds
from recovery.menu import Baseline, Menu


class Setup:
    """A config that is known to work, with a menu for each decision point."""

    def __init__(self, config: Config, path: Path) -> None:
        self.config, self.path = config, path.absolute()
        self.strategies = [name for name, action in config.strategies.items() if not action.ends_call]
        self.kinds = built_in_kinds(self.strategies) | config.features
        self.renames = _renames(config)
        self.zone, self.nightly_at = _zone(config.nightly.timezone), _time_of_day(config.nightly.at)
        _require("baseline", config.baseline, config.strategies)
        _require("twilio.dial", config.twilio.dial, config.strategies)
        self.baseline = Baseline(config.baseline, config.strategies, self._rule)
        self.menus = {RECOVERY: Menu("strategies", config.strategies, self._rule)}
        if config.grounding:
            _check_grounding(config.grounding)
            self.menus[GROUNDING] = Menu("grounding.actions", config.grounding.actions, self._rule)
        for name, point in config.points.items():
            _check_point(name, point)
            actions = {action: Action(when=point.when.get(action)) for action in point.actions}
            self.menus[name] = Menu(f"points.{name}", actions, self._rule)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        return cls.parse(read(Path(path)), Path(path))

    @classmethod
    def parse(cls, text: str, path: Path) -> Self:
        """Relative paths in the text are relative to the folder of `path`."""
        try:
            tables = tomllib.loads(text)
            if not tables.get("strategies"):
                raise ConfigError("there are no strategies. Add a table such as [strategies.REPEAT].")
            return cls(_convert(tables, inspect.type_info(Config), Config, []), path)
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise ConfigError(f"{path} is not valid TOML: {error}. Correct that place.") from None
        except ConfigError as error:
            raise ConfigError(f"{path}: {error}") from None

    def menu(self, point: str) -> Menu:
        if point not in self.menus:
            table = "[grounding]" if point == GROUNDING else f"[points.{point[:200]}]"
            raise NotFound(f"The config has no {table}.{suggestion(point[:200], self.menus) or ' Add it.'}")
        return self.menus[point]

    def _rule(self, place: str, text: str) -> Rule:
        declared = "last_strategy" in self.config.features
        levels = {} if declared else {"last_strategy": [NO_STRATEGY, *self.config.strategies]}
        try:
            return Rule(text, self.kinds, levels)
        except RuleError as error:
            raise ConfigError(f"{place}: {error}") from None


def read(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except FileNotFoundError:
        raise ConfigError(f"There is no {path}. Write one with `recovery init`, or pass --config.") from None
    except (OSError, UnicodeDecodeError) as error:
        raise ConfigError(f"Cannot read {path}: {error}. It must be a readable UTF-8 file.") from None


def _convert(value: Any, shape: inspect.Type, kind: Any, place: list[str]) -> Any:
    """Converts the innermost tables first, so that an error can name its table, which msgspec does not."""
    if isinstance(shape, inspect.UnionType):
        shape = shape.types[0]
    if isinstance(value, dict) and isinstance(shape, inspect.StructType):
        fields = {field.name: field.type for field in shape.fields}
        _require(".".join(place) or "the top level", value, fields)
        for name, field in ((f.name, f.type) for f in msgspec.structs.fields(shape.cls) if f.name in value):
            _convert(value[name], fields[name], field, [*place, name])
    elif isinstance(value, dict) and isinstance(shape, inspect.DictType):
        member = shape.value_type
        for name, item in value.items():
            if isinstance(member, inspect.LiteralType):
                _require(".".join([*place, name]), [str(item)], [*map(str, member.values)])
            _convert(item, member, getattr(member, "cls", Any), [*place, name])
    elif isinstance(shape, inspect.LiteralType):
        _require(".".join(place), [str(value)], [*map(str, shape.values)])
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        raise ConfigError(f"{'.'.join(place)}: {error}. Correct that value; see docs/config.md.") from None


def _require(place: str, names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            remedy = suggestion(name, known) or f" Use one of: {', '.join(known)}."
            raise ConfigError(f"{place}: `{name}` is not known.{remedy}")


def _zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ConfigError(f'nightly.timezone: {name!r} is unknown. Use a name like "Europe/Paris".') from None


def _time_of_day(text: str) -> time:
    if not (parts := re.fullmatch(r"([01]?\d|2[0-3]):([0-5]\d)", text)):
        raise ConfigError(f'nightly.at: {text!r} is not a time of day. Write it like "03:00".')
    return time(int(parts[1]), int(parts[2]))


def _renames(config: Config) -> dict[str, str]:
    renames: dict[str, str] = {}
    for present, strategy in config.strategies.items():
        for earlier in strategy.was:
            if earlier in config.strategies:
                raise ConfigError(f"strategies.{present}.was: `{earlier}` is still a strategy. Remove one of the two.")
            if renames.setdefault(earlier, present) != present:
                raise ConfigError(f"strategies.{present}.was: `{renames[earlier]}` was `{earlier}` too. Keep one.")
    return renames


def _check_grounding(grounding: Grounding) -> None:
    for name, action in grounding.actions.items():
        place = f"grounding.actions.{name}.utility"
        _require(place, action.utility, grounding.states)
        if missing := [state for state in grounding.states if state not in action.utility]:
            raise ConfigError(f"{place} has no value for `{missing[0]}`. Give one for every state.")


def _check_point(name: str, point: Point) -> None:
    if name in (RECOVERY, GROUNDING) or not re.fullmatch(r"[\w-]+", name):
        raise ConfigError(f"points.{name}: use letters, digits, - and _, and not `{RECOVERY}` or `{GROUNDING}`.")
    named = [*point.when, *point.start, *([point.default] if point.default else [])]
    _require(f"points.{name}", named, point.actions)
    _require(f"points.{name}.continuous", point.continuous, point.state)
