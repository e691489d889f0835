"""The shape of `recovery.toml`, with every default. docs/config.md says what each key does."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from constraints import Kind
from recovery.messages import Name, Points, Share
from recovery.prompts import Prompt

Method = Literal["shared", "published"]
Success = Literal["correct", "understood", "confidence", "call"]


class Table(Struct, kw_only=True, forbid_unknown_fields=True, frozen=True):
    pass


class Action(Table, kw_only=True, frozen=True):
    prompt: Prompt = ""
    instruction: bool = False
    when: str | None = None
    force: str | None = None
    ends_call: bool = False


class Strategy(Action, kw_only=True, frozen=True):
    was: list[Name] = []
    """Its earlier names, whose evidence it keeps."""


class GroundingAction(Action, kw_only=True, frozen=True):
    utility: dict[Name, Points] = {}
    reveals: bool = False
    """The user's next turn tells the true state, by denying it or not."""
    rejects: bool = False


class Policy(Table, frozen=True):
    method: Method = "shared"
    explore: Share = 0.05
    holdout: Share = 0.0
    success: Success = "correct"


class Nightly(Table, frozen=True):
    at: str = "03:00"
    timezone: str = "UTC"
    every_minutes: Annotated[float, Meta(gt=0, le=1440)] | None = None


class Privacy(Table, frozen=True):
    keep_text: bool = False
    retention_days: Annotated[int, Meta(ge=1, le=36500)] | None = None


class Redis(Table, frozen=True):
    archive: str = "recovery-archive"
    prefix: Name = "recovery"
    accept_data_loss: bool = False
    vouch_for: tuple[Literal["durability", "erasure"], ...] = ()


class Twilio(Table, frozen=True):
    app_url: str | None = None
    public_url: str | None = None
    min_confidence: Share = 0.4
    dial: dict[Name, str] = {}
    greeting: Prompt = "How can I help you?"
    gather: dict[str, str | int | bool] = {}
    say: dict[str, str | int] = {}


# Utilities are minus the cost in user turns: a confirmation takes one, a missed error about three.
_CONFIRMATIONS = {
    "accept": GroundingAction(utility={"correct": 0.0, "wrong": -3.0}),
    "implicit_confirm": GroundingAction(utility={"correct": -0.2, "wrong": -2.0}, reveals=True),
    "explicit_confirm": GroundingAction(utility={"correct": -0.7, "wrong": -1.2}, reveals=True),
    "reject": GroundingAction(utility={"correct": -1.5, "wrong": -0.8}, rejects=True),
}


class Grounding(Table, frozen=True):
    states: Annotated[list[Name], Meta(min_length=2)] = field(default_factory=lambda: ["correct", "wrong"])
    actions: Annotated[dict[Name, GroundingAction], Meta(min_length=1)] = field(default_factory=_CONFIRMATIONS.copy)
    learn_utilities: bool = False
    explore: Share | None = None


class Point(Table, frozen=True):
    actions: Annotated[list[Name], Meta(min_length=1)]
    state: list[Name] = []
    continuous: list[Name] = []
    """Of `state`. A number with many values is continuous anyway."""
    default: Name | None = None
    when: dict[Name, str] = {}
    explore: Share | None = None
    start: dict[Name, Annotated[float, Meta(gt=0, le=1e6)]] = {}
    """How often to draw each action while exploring, relative to 1."""


class Config(Table, kw_only=True, frozen=True):
    strategies: Annotated[dict[Name, Strategy], Meta(min_length=1)]
    store: str = "sqlite:///recovery.db"
    fallback_prompt: Prompt = "Sorry?"
    features: dict[Name, Kind] = {}
    baseline: dict[Name, str] = {}
    policy: Policy = Policy()
    nightly: Nightly = Nightly()
    privacy: Privacy = Privacy()
    redis: Redis = Redis()
    twilio: Twilio = field(default_factory=Twilio)
    grounding: Grounding | None = None
    points: dict[Name, Point] = {}


STARTER = Path(__file__).with_name("starter.toml")
