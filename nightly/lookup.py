"""One call or one decision with its labels, read straight from the store."""

from typing import NamedTuple

from nightly import stretches
from nightly.labels import Call, Label, Labeller
from recovery import events, records
from recovery.config import Config
from recovery.events import Decided, Event
from recovery.store import Store


class Story(NamedTuple):
    events: list[Event]
    labels: dict[str, Label]
    """By decision id."""


class Lookup:
    def __init__(self, store: Store, config: Config) -> None:
        self._store = store
        self._labeller = Labeller(config, stretches.notices(store))

    def call(self, call_id: str) -> Story:
        entries = self._store.call(call_id)
        found = [events.decoder.decode(entry.body) for entry in entries]
        positions = {event.id: entry.position for event, entry in zip(found, entries, strict=True)}
        labelled = self._labeller.labels(Call(found), lambda decided: positions[decided.id])
        return Story(found, {decided.id: label for decided, label in labelled})

    def decision(self, decision_id: str) -> tuple[Decided, Story]:
        [decided] = records.decisions(self._store, [decision_id])
        return decided, self.call(decided.call_id)
