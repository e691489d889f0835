"""One call or one decision with its labels, read straight from the store."""

from typing import NamedTuple

from nightly.labelling.call import Call
from nightly.labelling.labeller import Labeller
from nightly.labelling.labels import Label
from recovery import events
from recovery.config.compiled import Config
from recovery.events import Decided, Event
from recovery.log import records
from recovery.store.base import Store


class Story(NamedTuple):
    """One call's events, and the labels of its decisions."""

    events: list[Event]
    labels: dict[str, Label]
    """By decision id."""


class Lookup:
    """Reads single calls, without the libraries that reading the whole log needs."""

    def __init__(self, store: Store, config: Config) -> None:
        self._store = store
        self._labeller = Labeller(config, records.notices(store))

    def call(self, call_id: str) -> Story:
        """Gives a call's story, which is empty if there is no such call."""
        entries = self._store.call(call_id)
        decoded = [(events.decoder.decode(entry.body), entry.position) for entry in entries]
        positions = {event.id: position for event, position in decoded}
        found = [event for event, _ in decoded if self._labeller.counts(event)]
        labelled = self._labeller.labels(Call(found), lambda decided: positions[decided.id])
        return Story(found, {decided.id: label for decided, label in labelled})

    def newest(self, count: int) -> list[Event]:
        """Gives the events among the log's last positions, oldest first."""
        pages = self._store.scan(max(0, self._store.position() - count))
        found = (events.decoder.decode(body) for _, bodies in pages for body in bodies)
        return [*filter(self._labeller.counts, found)]

    def decision(self, decision_id: str) -> tuple[Decided, Story]:
        """Gives a decision with its call's story, or raises NotFound."""
        [decided] = records.decisions(self._store, [decision_id])
        return decided, self.call(decided.call_id)
