"""Reads a config file, and names the place of whatever is wrong in it."""

import os
import tomllib
from pathlib import Path
from typing import Any

import msgspec
from msgspec import inspect

from recovery.config.compiled import Config
from recovery.config.schema import Schema, require_known
from recovery.errors import ConfigError

STORE_VARIABLE = "RECOVERY_STORE"
_BOT = "{bot}"  # In the store's URL, this stands for the bot's name.


def load_config(path: str | Path) -> Config:
    """Reads and checks the config in that file."""
    return parse_config(read_config(Path(path)), Path(path))


def read_config(path: Path) -> str:
    """Gives the file's text."""
    try:
        return path.read_text("utf-8-sig")
    except FileNotFoundError:
        remedy = "Write one with `recovery init`, or pass --config."
        raise ConfigError(f"There is no {path}. {remedy}") from None
    except (OSError, UnicodeDecodeError) as error:
        remedy = "It must be a readable UTF-8 file."
        raise ConfigError(f"Cannot read {path}: {error}. {remedy}") from None


def parse_config(text: str, path: Path) -> Config:
    """Checks the text of a config, as if it stood in that file."""
    try:
        tables = tomllib.loads(text)
        if not tables.get("strategies"):
            raise ConfigError("there are no strategies. Add a table such as [strategies.REPEAT].")
        schema = _convert(tables, inspect.type_info(Schema), Schema, [])
        store = os.environ.get(STORE_VARIABLE, "").strip() or schema.store
        schema = msgspec.structs.replace(schema, store=store_of(store, path))
        config = Config(**msgspec.structs.asdict(schema), path=path.absolute())
        config.check()
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ConfigError(f"{path} is not valid TOML: {error}. Correct that place.") from None
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None
    return config


def store_of(url: str, config: Path) -> str:
    """Gives a store's URL as it is meant for the bot with that config."""
    return url.replace(_BOT, config.stem)


def _convert(value: Any, shape: inspect.Type, kind: Any, place: list[str]) -> Any:
    """Converts the innermost tables first, so that an error can name its table."""
    if isinstance(shape, inspect.UnionType):
        shape = shape.types[0]
    if isinstance(value, dict) and isinstance(shape, inspect.StructType):
        _check_fields(value, shape, place)
    elif isinstance(value, dict) and isinstance(shape, inspect.DictType):
        for name, item in value.items():
            _convert(item, shape.value_type, getattr(shape.value_type, "cls", Any), [*place, name])
    elif isinstance(shape, inspect.LiteralType):
        require_known(".".join(place), [str(value)], [*map(str, shape.values)])
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        remedy = "Correct that value; see docs/config.md."
        raise ConfigError(f"{'.'.join(place)}: {error}. {remedy}") from None


def _check_fields(table: dict[str, Any], shape: inspect.StructType, place: list[str]) -> None:
    shapes = {field.name: field.type for field in shape.fields}
    require_known(".".join(place) or "the top level", table, shapes)
    for field in msgspec.structs.fields(shape.cls):
        if field.name in table:
            _convert(table[field.name], shapes[field.name], field.type, [*place, field.name])
