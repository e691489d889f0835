"""One call or one decision with its labels, read straight from the store."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from nightly.labelling.call import Call
from nightly.labelling.labeller import Labeller
from nightly.labelling.labels import Label
from recovery import events
from recovery.config.compiled import Config
from recovery.errors import NotFound
from recovery.events import Corrected, Decided, Event
from recovery.log import records
from recovery.log.splitting import split
from recovery.store.base import Store


class Story(NamedTuple):
    """One call's events, and the labels of its decisions."""

    events: list[Event]
    labels: dict[str, Label]
    """By decision id."""
    positions: Mapping[str, int]
    """By event id."""


class Lookup:
    """Reads single calls, without polars. It reads each once, so make one for each request."""

    def __init__(self, store: Store, config: Config) -> None:
        self._store = store
        self.labeller = Labeller(config, records.notices(store))
        self._bodies: dict[str, dict[int, bytes]] = {}

    def fetch(self, call_ids: Iterable[str]) -> None:
        """Reads many calls at once, which is far quicker than asking for one after another."""
        wanted: dict[str, dict[int, bytes]] = {id_: {} for id_ in {*call_ids} - self._bodies.keys()}
        for entry in self._store.calls(wanted) if wanted else ():
            wanted[entry.call_id][entry.position] = entry.body
        self._bodies |= wanted

    def call(self, call_id: str) -> Story:
        """Gives the story of all calls with that id, which is empty if there is none."""
        found, positions = self._of_id(call_id)
        return Story(found, self._labels(found, positions), positions)

    def newest_labelled(self, count: int) -> Story:
        """Gives the log's last events, with labels that go by those events alone."""
        found, positions = self._decoded(self._last(count))
        by_id: defaultdict[str, list[Event]] = defaultdict(list)
        for event in found:
            by_id[event.call_id].append(event)
        labels: dict[str, Label] = {}
        for own in by_id.values():
            if any(isinstance(event, Decided) for event in own):
                labels |= self._labels(own, positions)
        return Story(found, labels, positions)

    def newest(self, count: int) -> list[Event]:
        """Gives the events among the log's last positions, oldest first."""
        found, _ = self._decoded(self._last(count))
        return found

    def decision(self, decision_id: str) -> tuple[Decided, Story]:
        """Gives a decision with its call's story, or raises NotFound."""
        [decided] = records.decisions(self._store, [decision_id])
        return decided, self.around(decided)

    def around(self, decided: Decided, with_reviews: bool = True) -> Story:
        """Gives the story of a decision's call, or that as it would be had nobody reviewed it."""
        found, positions = self._of_id(decided.call_id)
        for call in split([e for e in found if with_reviews or not isinstance(e, Corrected)]):
            if any(event.id == decided.id for event in call):
                return Story(call, self._labels(call, positions), positions)
        raise NotFound("That decision has just been erased, or was stated anew. Ask again.")

    def _of_id(self, call_id: str) -> tuple[list[Event], dict[str, int]]:
        self.fetch([call_id])
        return self._decoded(self._bodies[call_id].items())

    def _last(self, count: int) -> Iterator[tuple[int, bytes]]:
        return self._store.scan(max(0, self._store.position() - count))

    def _decoded(self, bodies: Iterable[tuple[int, bytes]]) -> tuple[list[Event], dict[str, int]]:
        """Gives the events that count, and their positions by id."""
        decoded = {position: events.decoder.decode(body) for position, body in bodies}
        positions = {event.id: position for position, event in decoded.items()}
        return self.labeller.current([*decoded.values()]), positions

    def _labels(self, of_one_id: list[Event], positions: Mapping[str, int]) -> dict[str, Label]:
        return {
            decided.id: label
            for call in map(Call, split(of_one_id))
            for decided, label in self.labeller.labels(call, lambda d: positions[d.id])
        }
