from abc import ABC, abstractmethod
from random import Random
from typing import Any, Generic, TypeVar

from recovery.events import Decided, Features
from recovery.history import History
from recovery.menu import Menu
from recovery.messages import Answer
from recovery.prompts import Prompt, wordings
from recovery.selector import Pick

View = TypeVar("View")
A = TypeVar("A", bound=Answer)


class Point(ABC, Generic[View, A]):
    """A place where the bot asks what to do. A `View` is what the model makes of a situation."""

    menu: Menu
    fallback: Prompt | None = None

    @abstractmethod
    def enter(self, history: History, turn: int | None) -> int:
        """Tells the history that this decision is being asked for, and gives the number of its turn."""

    @abstractmethod
    def assess(self, features: Features) -> View: ...

    @abstractmethod
    def pick(self, decided: Decided, view: View, rng: Random) -> Pick:
        """Chooses among `decided.allowed`, of which there is at least one."""

    def settle(self, decided: Decided, view: View, history: History) -> None:
        """Notes what was chosen, in the record and in the history."""

    @abstractmethod
    def answer(self, decided: Decided, view: View, common: dict[str, Any]) -> A: ...

    def wording(self, action: str | None, language: str | None, rng: Random) -> str | None:
        prompt = self.menu.actions[action].prompt if action else self.fallback
        if prompt is None:
            return None
        options = wordings(prompt, language)
        return self.choose_wording(action, options, rng) if len(options) > 1 else options[0]

    def choose_wording(self, action: str | None, options: list[str], rng: Random) -> str | None:
        return rng.choice(options)
