"""One call or one decision with its labels, read straight from the store."""

from typing import NamedTuple

from nightly.labels import Call, Label, Labeller
from recovery import events, records
from recovery.config import Config
from recovery.events import Decided, Event, Outage
from recovery.store import Store


class Story(NamedTuple):
    events: list[Event]
    labels: dict[str, Label]
    """By decision id."""


class Lookup:
    def __init__(self, store: Store, config: Config) -> None:
        self._store = store
        self._labeller = Labeller(config, [event for event in self._events("") if isinstance(event, Outage)])

    def call(self, call_id: str) -> Story:
        found = self._events(call_id)
        return Story(found, {decided.id: label for decided, label in self._labeller.labels(Call(found))})

    def decision(self, decision_id: str) -> tuple[Decided, Story]:
        [decided] = records.decisions(self._store, [decision_id])
        return decided, self.call(decided.call_id)

    def _events(self, call_id: str) -> list[Event]:
        return [*map(events.decoder.decode, self._store.call(call_id))]
