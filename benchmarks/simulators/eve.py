"""A partner who describes one of eight images to Eve (Manuvinakurike, DeVault and Georgila).

The actions and the ±100 are the talk's. The recogniser is invented: evidence for the right image
builds up at a speed that differs between images, and early partial results are unstable, as the
talk reports.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator

from recovery.events import Features
from recovery.models.terms import Array

IMAGES = 8
STEP, STEPS = 0.5, 24  # seconds between partial results, and how many there are before Eve must act
HOPELESS = 0.25  # share of images whose description never helps
REWARDS = {"right": 100.0, "wrong": -100.0, "skip": 0.0, "wait": -1.0}
CHANGEOVER = 1.0  # seconds to the next image


class Result(NamedTuple):
    reward: float
    points: int
    seconds: float


@dataclass(frozen=True)
class Description:
    confidence: Array
    """In the leading image, at each partial result."""
    right: Array

    @classmethod
    def draw(cls, rng: Generator) -> Self:
        speed = 0.0 if rng.random() < HOPELESS else rng.gamma(3, 0.14)
        evidence = rng.normal(0, 0.35, (STEPS, IMAGES)).cumsum(0)
        evidence[:, 0] += speed * np.arange(1, STEPS + 1)
        evidence += rng.normal(0, 1.8, (STEPS, IMAGES)) * np.exp(-np.arange(STEPS) / 4)[:, None]
        belief = np.exp(evidence - evidence.max(1, keepdims=True))
        return cls(1 / belief.sum(1), evidence.argmax(1) == 0)

    def play(
        self,
        policy: Callable[[Features], str | None],
        reward: Callable[[float, bool], object] | None = None,
    ) -> Result:
        """`reward` hears each step's reward, and whether it ends the episode."""
        total = 0.0
        for step in range(STEPS):
            action = policy(
                {"confidence": round(float(self.confidence[step]), 4), "seconds": STEP * (step + 1)}
            )
            outcome = (
                ("right" if self.right[step] else "wrong") if action == "commit" else str(action)
            )
            total += REWARDS[outcome]
            if reward:
                reward(REWARDS[outcome], outcome != "wait")
            if outcome != "wait":
                break
        return Result(total, int(outcome == "right"), STEP * (step + 1) + CHANGEOVER)


def two_thresholds(identify: float, give_up: float) -> Callable[[Features], str]:
    """Eve's hand-built policy: commit above one confidence, and skip after one time."""
    return lambda state: (
        "commit"
        if float(state["confidence"]) >= identify
        else "skip"
        if float(state["seconds"]) >= give_up
        else "wait"
    )
