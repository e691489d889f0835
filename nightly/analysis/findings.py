"""What the log shows. It is stored, so that a page never has to read the log."""

from typing import Literal, TypeVar

import msgspec
from msgspec import Struct

from recovery.protocol.messages import RECOVERY
from recovery.store.base import DERIVED, Store

T = TypeVar("T")

_NAME = "findings"
_COUNTS = DERIVED + "counts"


class Interval(Struct):
    """With 95% limits."""

    estimate: float
    lower: float
    upper: float

    def times(self, factor: float) -> "Interval":
        """Gives the interval of a multiple."""
        lower, upper = sorted([factor * self.lower, factor * self.upper])
        return Interval(factor * self.estimate, lower, upper)


class Precision(Struct):
    """What a rate rests on: its rows' weight, their effective number, and its two errors."""

    weight: float
    size: float
    sampling_variance: float
    label_error: float


class Day(Struct):
    """One day's decisions, their rate of success, and how often each strategy was played."""

    date: str
    decisions: int
    rate: Interval | None
    mix: dict[str, int]
    precision: Precision | None = None
    curve: float | None = None


class Curve(Struct):
    """A + B·sigmoid(C·day + D), with days counted from the first."""

    a: float
    b: float
    c: float
    d: float


class Comparison(Struct):
    """One rate in two groups of calls."""

    first: Interval
    second: Interval
    difference: Interval
    """Its limits hold at all times together, and so may be looked at daily."""


class Holdout(Struct):
    """The calls on the baseline, and the steered ones."""

    measures: dict[str, Comparison]
    calls_saved: Interval | None


class Lift(Interval):
    """What the steered decisions gained over another policy, as a difference of rates."""

    decisions: int
    recoveries: Interval
    observed: int
    """In this many decisions of the log, a choice of the other policy was played."""
    randomised: int
    """In this many of those, that was by a draw."""


class Verdict(Struct):
    """Whether steering has helped, in words."""

    outcome: Literal["helped", "harmed", "no difference", "too early"]
    headline: str
    grounds: list[str] = []
    """They say what rests on the model, and what on randomisation."""
    days_needed: int | None = None


class Habit(Struct):
    """What the policy mostly says in one kind of situation."""

    conditions: list[str]
    strategy: str
    share: float
    """Of all situations, this share is of that kind."""
    purity: float
    """In this share of them, it says that."""


class Bin(Struct):
    """Decisions with like estimates, and how often they really succeeded."""

    estimate: float
    rate: Interval
    decisions: int


class StrategyFindings(Struct):
    """What the log shows of one strategy."""

    decisions: int
    rate: Interval | None
    call_success: Interval | None
    allowed: float
    blocked: dict[str, float]
    calibration: list[Bin]
    warning: str | None


class StrategyReviews(Struct):
    """What the sampled reviews show of one strategy's automatic labels."""

    sampled: int
    agreement: Interval | None
    """The share of all its automatic labels that a person would confirm."""
    worth_doing: int
    """How many more reviews would still tell something."""
    priorities: dict[str, float]
    """How much one more review would teach, by the automatic label."""


class JudgeReviews(Struct):
    """How many labels a judge gave, and how they compare with people's."""

    labels: int
    compared: int
    agreement: Interval | None


class ReviewFindings(Struct):
    """How far the automatic labels, and each judge's, can be trusted."""

    strategies: dict[str, StrategyReviews] = {}
    judges: dict[str, JudgeReviews] = {}
    is_calibrated: bool = False
    """There are enough sampled reviews for them to speak for the other decisions."""

    @property
    def worth_doing(self) -> int:
        """This many more reviews would still tell something."""
        return sum(found.worth_doing for found in self.strategies.values())


class QuestionFindings(Struct):
    """How the turns that answer one question fare."""

    state: str | None
    turns: int
    failures: int
    failure_rate: Interval | None
    recovery_rate: Interval | None
    calls_lost: int
    said: list[tuple[str, int]]
    """The commonest words of its failed turns, with their counts."""


class RunEnds(Struct):
    """What followed the failures at one place in their runs."""

    place: int
    failures: int
    recovered: int
    failed_again: int
    lost: int


class PromptFindings(Struct):
    """One thing that the bot says after a failure, and how often the next turn was understood."""

    name: str
    plays: int
    recovery_rate: Interval | None


class Survey(Struct):
    """Where callers are not understood. A call is lost if a failure was its last turn."""

    calls: int
    turns: int
    non_understandings: int
    failure_rate: Interval | None
    recovery_rate: Interval | None
    calls_lost: int
    questions: list[QuestionFindings]
    runs: list[RunEnds]
    prompts: list[PromptFindings]
    caveat: str | None = None
    """Why some rates are not given."""


class Counts(Struct, kw_only=True):
    """The whole log's decisions, counted. A server keeps these fresher than the findings."""

    time: float
    position: int
    labels: dict[str, int]
    unknown: dict[str, int]
    actions: dict[str, dict[str, int]]
    labelled_at: float | None
    """The time of the newest live recovery that has a label or, if none has, of the oldest."""
    unknown_share: float | None
    """Of the latest live recoveries, this share should have a label by now and has none."""


class Findings(Struct, kw_only=True):
    """All that the summary pages and the report show of the log."""

    time: float
    position: int
    version: int | None
    config: str = ""
    """The fingerprint of the config that they were found under."""
    survey: Survey | None = None
    decisions: int = 0
    analysed: int = 0
    is_windowed: bool = False
    """Only the counts and the days cover all `decisions`, and the rest the newest `analysed`."""
    labels: dict[str, int] = {}
    unknown: dict[str, int] = {}
    """By the reason."""
    recent: Interval | None = None
    """The rate over the seven days up to `time`."""
    days: list[Day] = []
    curve: Curve | None = None
    verdict: Verdict | None = None
    lifts: dict[str, Lift] = {}
    holdout: Holdout | None = None
    habits: list[Habit] = []
    shadowed: int = 0
    shadow_agreement: float | None = None
    strategies: dict[str, StrategyFindings] = {}
    reviews: ReviewFindings = msgspec.field(default_factory=ReviewFindings)
    health: list[str] = []
    actions: dict[str, dict[str, int]] = {}
    """How often each action was chosen at each point."""

    def take(self, counts: Counts) -> None:
        """Puts in the counts."""
        self.decisions = sum(counts.labels.values())
        self.labels = counts.labels
        self.unknown = counts.unknown
        self.actions = counts.actions
        for name, found in self.strategies.items():
            found.decisions = counts.actions[RECOVERY].get(name, 0)

    @property
    def explained(self) -> float:
        """The habits foretell this share of the policy's choices."""
        return sum(habit.share * habit.purity for habit in self.habits)


def stored_findings(store: Store) -> Findings | None:
    """Gives the findings, with the latest counts."""
    findings = _stored(store, _NAME, Findings)
    counts = stored_counts(store)
    if findings and findings.analysed and counts and counts.position > findings.position:
        findings.take(counts)
    return findings


def stored_counts(store: Store) -> Counts | None:
    """Gives the latest counts."""
    return _stored(store, _COUNTS, Counts)


def store_findings(store: Store, findings: Findings) -> None:
    """Replaces the stored findings."""
    store.put(_NAME, msgspec.json.encode(findings))


def store_counts(store: Store, counts: Counts) -> None:
    """Replaces the stored counts."""
    store.put(_COUNTS, msgspec.json.encode(counts))


def _stored(store: Store, name: str, kind: type[T]) -> T | None:
    """Both can always be derived again, so those of another release are simply not there."""
    try:
        return msgspec.json.decode(store.get(name) or b"", type=kind)
    except msgspec.DecodeError:
        return None
