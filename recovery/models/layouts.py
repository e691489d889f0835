"""A model version as JSON: as a store keeps it, as format 1 kept it, and as it is exported."""

import msgspec
from msgspec import field
from msgspec.structs import asdict

from recovery.events import encode
from recovery.models.format import GroundingModel, Model, Plan, Regressions, Version, VersionSummary
from recovery.protocol.messages import GROUNDING, RECOVERY


class _Stored(Version, kw_only=True):
    """It reads both formats. The last three fields are those in which format 1 kept its models."""

    models: dict[str, msgspec.Raw] = field(default_factory=dict)  # type: ignore[assignment]
    recovery: Regressions | None = None
    grounding: GroundingModel | None = None
    plans: dict[str, Plan] = field(default_factory=dict)


class _Tagged(msgspec.Struct):
    type: str


def decode_version(document: bytes | msgspec.Raw) -> Version:
    """Reads a stored version of any format."""
    fields = asdict(msgspec.json.decode(document, type=_Stored))
    models = {point: fields.pop(point) for point in (RECOVERY, GROUNDING)} | fields.pop("plans")
    models |= {point: _decode_model(raw) for point, raw in fields.pop("models").items()}
    return Version(**fields, models={point: model for point, model in models.items() if model})


def exported(version: Version) -> bytes:
    """Writes the layout that docs/files.md describes: plans under `plans`, the rest by point."""
    plans = {point: model for point, model in version.models.items() if isinstance(model, Plan)}
    others = {point: model for point, model in version.models.items() if point not in plans}
    summary = {name: getattr(version, name) for name in VersionSummary.__struct_fields__}
    return encode(summary | dict.fromkeys([RECOVERY, GROUNDING]) | others | {"plans": plans})


def _decode_model(document: msgspec.Raw) -> Model:
    name = msgspec.json.decode(document, type=_Tagged).type
    for model_type in Model.__subclasses__():
        if model_type.__name__ == name:
            return msgspec.json.decode(document, type=model_type)
    raise msgspec.DecodeError(f"no model is called {name}")
