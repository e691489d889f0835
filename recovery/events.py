"""The records of the log.

They are stored as JSON, so a change here is a change of the store's format.
"""

from typing import Literal

import msgspec
from msgspec import Struct

from recovery.protocol.messages import RECOVERY, Reason, Verdict, Why

Value = bool | int | float | str
Features = dict[str, Value]


class Record(Struct, kw_only=True, omit_defaults=True, tag_field="kind", gc=False):
    """The fields that every event has."""

    id: str
    time: float
    call_id: str = ""
    digest: str = ""
    """Of the request that carried an `event_id`, or of the imported row."""
    received: float | None = None
    """The server's time, where `time` is the bot's."""

    @property
    def server_time(self) -> float:
        """It is when the event arrived, by the clock that outages go by."""
        return self.time if self.received is None else self.received


class Utterance(Record, kw_only=True):
    """An event that is about one user turn."""

    turn: int | None = None
    counted: bool = False
    """The bot sent no turn number, so the engine counted."""
    turn_key: str | None = None
    """A hash of the `turn_id`."""
    text: str | None = None
    why: Why | None = None
    """Where the service judged the turn, this is what it went by."""
    judged: bool = False
    """The bot gave no verdict on it, so it cannot be passing on only its failures."""
    denies_previous: bool = False
    repeats_previous: bool = False


class Decided(Utterance, kw_only=True, tag="decision"):
    """One choice, at any point: recovery, grounding or a planned one."""

    point: str = RECOVERY
    action: str | None
    allowed: tuple[str, ...]
    propensity: float | None = None
    reason: Reason
    features: Features
    model_version: int | None = None
    blocked: dict[str, str] = {}
    wording: str | None = None
    """The prompt with its slots still open."""
    prompt: str | None = None
    estimate: float | None = None
    """The model's chance of success at the time, before any label was known."""
    values: dict[str, float] | None = None
    """What each allowed action was worth, at a point that goes by values."""
    suggested: str | None = None
    holdout: bool = False
    final: bool = False
    """The action ends the call."""
    batch: str | None = None
    """The import that brought it, which counts only once its `Imported` record follows."""
    replaces: tuple[str, ...] = ()
    """The ids of the imported decisions of which this is a later statement."""
    outcome: bool | None = None
    """The label that it was imported with."""
    ignored: dict[str, str] = {}
    """The features that were sent but could not be used, and why."""


class Turn(Utterance, kw_only=True, tag="turn"):
    """The bot reported a user turn."""

    understood: bool
    confidence: float | None = None
    previous_state: str | None = None
    played_fallback: bool = False
    features: Features = {}


class Replied(Record, kw_only=True, tag="reply"):
    """The bot told what it said to a turn. One that asked again is logged as its decision."""

    turn: int
    understood: bool = True
    text: str | None = None


class RefusedRequest(Utterance, kw_only=True, tag="refusal"):
    """A request about a turn was refused, so what it had to say is not on record."""

    understood: bool = False
    """It plainly said that the turn was understood, and denied nothing."""


class Ended(Record, kw_only=True, tag="end"):
    """The bot reported the end of a call."""

    turns: int | None = None
    hung_up: bool = False
    success: bool | None = None
    reward: float | None = None


class Rewarded(Record, kw_only=True, tag="reward"):
    """The bot paid the call's latest planned decision."""

    reward: float
    ends_episode: bool = False
    played_fallback: bool = False


class Corrected(Record, kw_only=True, tag="correction"):
    """A person labelled a decision, or the judge that is named."""

    decision_id: str
    label: Verdict
    state: str | None = None
    sampled: bool = False
    judge: str | None = None
    batch: str | None = None


class Outage(Record, kw_only=True, tag="outage"):
    """From `since` until `time`, by the server's clock, a request of any call may have been lost.

    A restart is logged as a moment. That is enough, since any call that lost a request to it has
    one event before that moment and the next after it.
    """

    since: float
    cause: Literal["store", "restart", "unreadable"] = "store"


class Moved(Record, kw_only=True, tag="moved"):
    """An import has stated some of this call's decisions anew, under another `call_id`."""

    batch: str
    replaces: tuple[str, ...]


class Imported(Record, kw_only=True, tag="import"):
    """Every row of the batch is in the log."""

    batch: str
    rows: int | None = None
    file: str | None = None
    """A hash of the file's content."""
    updated: int = 0
    """This many of its rows replace earlier ones."""
    positions: tuple[int, int] | None = None
    """Its rows lie after the first, up to and with the second."""


class ImportUndone(Record, kw_only=True, tag="import_undone"):
    """The rows of the batch count no more."""

    batch: str


class Erased(Record, kw_only=True, tag="erasure"):
    """Calls were removed.

    It keeps only hashes, by which an import can tell that a row must stay out.
    """

    calls: int
    call_hashes: list[str] = []
    row_digests: list[str] = []
    row_ids: list[str] = []


class SetAside(Record, kw_only=True, tag="set_aside"):
    """The labels of a stretch of the log are not to be believed.

    A decision is in it if all limits hold.
    """

    number: int
    by: Literal["job", "person"]
    sources: list[str]
    """Of the labels. People's own are never among them."""
    point: str | None = None
    positions: tuple[int, int] | None = None
    """After the first, up to and with the second."""
    times: tuple[float, float] | None = None
    """From the first, up to but without the second."""


class TakenBack(Record, kw_only=True, tag="taken_back"):
    """The labels of a stretch that was set aside count again."""

    number: int


Notice = Outage | Imported | ImportUndone | SetAside | TakenBack
"""Events that bear on the labels of many calls. They are logged under the empty call id."""
Sequel = Replied | RefusedRequest | Ended | Rewarded | Corrected | Moved
"""Events of a call other than its decisions and turns."""
Event = Decided | Turn | Sequel | Erased | Notice

encode = msgspec.json.Encoder().encode
decoder: msgspec.json.Decoder[Event] = msgspec.json.Decoder(Event)
