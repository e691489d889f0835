"""A caller of NJFun (Litman and others, 2000), who wants an activity, a place and a time.

The dialogue's structure and its seven state variables are the paper's. The paper gives no error
rates, so those below are invented, and set so that random choice completes about its 52%.
"""

from collections.abc import Callable
from dataclasses import dataclass

from numpy.random import Generator

from recovery.events import Features

Policy = Callable[[str, Features], str | None]
"""From a point's name and the state to an action."""

# Chance that an answer gives a value, by the prompt's initiative.
HEARD = {
    "system": 0.92,
    "open": 0.86,
}
RIGHT = {"system": 0.85, "open": 0.78}  # chance that the value is right
VOLUNTEERED = 0.6  # chance that an answer to an open prompt also gives each later attribute
POOR_LINES, POOR_PENALTY = 0.3, 0.15  # share of callers who are recognised worse, and by how much
# Low, medium, high; by whether right.
CONFIDENCE = {
    True: (0.08, 0.22, 0.70),
    False: (0.55, 0.30, 0.15),
}
MISHEARD = 0.05  # chance that a yes is taken for a no, or a no for a yes
IMPATIENCE = 0.007  # chance of hanging up at a prompt, times the number of prompts so far
DENIED = 4  # the value of `conf` after a no


def fixed(initiative: str, confirm: str) -> Policy:
    return lambda point, _: initiative if point == "initiative" else confirm


def mixed(point: str, state: Features) -> str:
    """Opens, asks again with system initiative, and confirms unless confidence is high."""
    if point == "initiative":
        return "system" if state["times"] else "open"
    return "NoConf" if state["conf"] == 2 else "ExpConf"


USUAL = {
    "system, no confirmation": fixed("system", "NoConf"),
    "system, confirmation": fixed("system", "ExpConf"),
    "user, no confirmation": fixed("open", "NoConf"),
    "user, confirmation": fixed("open", "ExpConf"),
    "mixed": mixed,
}


@dataclass
class _Attribute:
    right: bool | None = None
    conf: int = 0
    times: int = 0
    gram: int = 0


class _HungUp(Exception):
    pass


class Dialogue:
    def __init__(self, policy: Policy, rng: Generator) -> None:
        self._policy, self._rng = policy, rng
        self._penalty = POOR_PENALTY * (rng.random() < POOR_LINES)
        self._attributes = [_Attribute() for _ in range(3)]
        self._prompts, self._history = 0, 0

    def completes(self) -> bool:
        """Plays it. The task is completed if the database is asked with all three values right."""
        try:
            for at, attribute in enumerate(self._attributes):
                self._obtain(at)
                smooth = attribute.right is not None and attribute.conf > 0 and attribute.times < 2
                self._history = int(smooth and (at == 0 or self._history == 1))
        except _HungUp:
            return False
        return all(attribute.right for attribute in self._attributes)

    def _obtain(self, at: int) -> None:
        attribute = self._attributes[at]
        while attribute.right is not None or attribute.times < 2:
            if attribute.right is None:
                self._ask(
                    at, "system" if at == 2 else str(self._policy("initiative", self._state(at)))
                )
            elif self._policy("confirm", self._state(at)) != "ExpConf" or self._confirmed(
                attribute
            ):
                return

    def _ask(self, at: int, initiative: str) -> None:
        self._prompt()
        self._attributes[at].times += 1
        for later, attribute in enumerate(self._attributes[at:]):
            said = not later or (
                initiative == "open"
                and attribute.right is None
                and self._rng.random() < VOLUNTEERED
            )
            if said and self._rng.random() < HEARD[initiative] - self._penalty:
                attribute.right = right = bool(
                    self._rng.random() < RIGHT[initiative] - self._penalty
                )
                low, medium, _ = CONFIDENCE[right]
                draw = self._rng.random()
                attribute.conf, attribute.gram = (
                    (draw > low) + (draw > low + medium),
                    int(initiative == "system"),
                )

    def _confirmed(self, attribute: _Attribute) -> bool:
        self._prompt()
        if attribute.right != (self._rng.random() < MISHEARD):
            attribute.conf = 3
            return True
        attribute.right, attribute.conf = None, DENIED
        return False

    def _prompt(self) -> None:
        if self._rng.random() < IMPATIENCE * self._prompts:
            raise _HungUp
        self._prompts += 1

    def _state(self, at: int) -> Features:
        attribute = self._attributes[at]
        return {
            "greet": int(self._prompts > 0),
            "attr": at + 1,
            "conf": attribute.conf,
            "val": int(attribute.right is not None),
            "times": 0 if attribute.right is not None else attribute.times,
            "gram": attribute.gram,
            "history": self._history,
        }
