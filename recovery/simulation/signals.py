"""What a simulated recogniser reports: correlated features, each in a unit of its own."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from math import exp

import numpy as np
from numpy.random import Generator

from recovery.config.compiled import Config
from recovery.events import Features, Value
from recovery.protocol.messages import RECOVERY

STATES = ("greeting", "ask_place", "ask_time", "ask_route", "confirm", "results")
NAMES = (  # A plain number, a skewed one and a flag, in turn.
    "acoustic_score",
    "duration",
    "barge_in",
    "language_score",
    "pause_before",
    "mobile",
    "signal_to_noise",
    "energy",
    "timed_out",
    "pitch_slope",
    "speech_rate",
    "has_fillers",
    "parse_score",
    "gaps",
    "repeated_self",
    "nbest_margin",
    "hypotheses",
    "long_prompt",
    "loudness",
    "fragments",
    "new_caller",
    "word_score",
    "pause_within",
    "cut_off",
)
CAUSES = 4  # hidden ones, such as noise on the line, which make features correlate


@dataclass(frozen=True)
class Signal:
    """`report` turns a normal draw into the value sent, and `strength` that into an effect."""

    report: Callable[[float], Value]
    strength: Callable[[Value], float]
    is_number: bool = True


def number(mean: float, deviation: float) -> Signal:
    """Makes a normally distributed signal."""
    return Signal(lambda z: round(mean + deviation * z, 5), lambda v: (float(v) - mean) / deviation)


def skewed(median: float, spread: float, whole: bool = False) -> Signal:
    """Makes a log-normally distributed signal."""
    mean = median * exp(spread**2 / 2)
    deviation = mean * (exp(spread**2) - 1) ** 0.5
    return Signal(
        lambda z: round(median * exp(spread * z), None if whole else 5),
        lambda v: (float(v) - mean) / deviation,
    )


def flag(above: float) -> Signal:
    """Makes a signal that is true for draws above a threshold."""
    return Signal(lambda z: z > above, lambda v: 2.0 * bool(v) - 0.6, is_number=False)


def category(levels: list[str]) -> Signal:
    """Makes a signal with those levels, of which the first has the effect."""
    return Signal(
        lambda z: levels[int(z * 1e6) % len(levels)], lambda v: 2.0 * (v == levels[0]) - 0.6, False
    )


class Recogniser:
    """Reports each declared feature, near the values that rules test, and `extra` more."""

    def __init__(self, config: Config, extra: int, rng: Generator) -> None:
        self.signals = {"words": skewed(1.8, 0.8, whole=True), "clipping": skewed(0.008, 1.0)}
        self.signals = _declared(config) | {
            name: signal
            for name, signal in self.signals.items()
            if config.feature_kinds.get(name, "number") == "number"
        }
        for at in range(extra):
            unit = 10.0 ** rng.integers(-1, 4)
            forms = [number(unit * rng.normal(), unit), skewed(unit, 0.4), flag(rng.uniform(0, 1))]
            self.signals[NAMES[at] if at < len(NAMES) else f"signal_{at}"] = forms[at % 3]
        mixing = rng.normal(size=(len(self.signals), CAUSES))
        self._mixing = 0.6 * mixing / np.linalg.norm(mixing, axis=1, keepdims=True)

    def hear(self, rng: Generator) -> Features:
        """Draws the features of one utterance."""
        draws = self._mixing @ rng.normal(size=CAUSES) + 0.8 * rng.normal(size=len(self.signals))
        return {
            name: s.report(z)
            for (name, s), z in zip(self.signals.items(), draws.tolist(), strict=True)
        }


def _declared(config: Config) -> dict[str, Signal]:
    tested = defaultdict(list)
    for rule in config.menus[RECOVERY].rules:
        for name, value in rule.comparisons():
            tested[name].append(value)
    signals = {}
    for name, kind in config.features.items():
        if kind == "number":
            centre = float(
                np.mean([value for value in tested[name] if isinstance(value, float)] or [0.0])
            )
            signals[name] = number(centre, abs(centre) / 2 or 1.0)
        elif kind == "flag":
            signals[name] = flag(0.5)
        else:
            signals[name] = category([*dict.fromkeys([*map(str, tested[name]), "other"])])
    return signals
