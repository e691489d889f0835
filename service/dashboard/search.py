"""Finds decisions, newest first, for as long as a page may take.

Most come from the partitions' listings. What those do not hold yet is read from the log itself.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, fields
from datetime import date, datetime
from heapq import nlargest
from time import monotonic
from typing import Any, NamedTuple, Self

from nightly.labelling.lookup import Lookup
from nightly.partitions import listing
from nightly.partitions.cabinet import Cabinet, FileGone
from nightly.partitions.catalog import Partition, recipe
from nightly.partitions.listing import Facets, Listed, Particulars, Tests
from recovery.config.compiled import Config
from recovery.deployment import Deployment
from recovery.events import Decided
from recovery.features import level
from recovery.log import spans
from recovery.log.erasure import TOMBSTONES
from recovery.protocol.messages import RECOVERY, STATE
from recovery.store.base import END
from service.dashboard.pages import Query, date_in

LISTED = 50  # decisions on a page
STEP = 400  # positions that are read from the log at a time
SECONDS = 0.2  # after which a search stops, and offers to go on
UNLISTED_SECONDS = 2.0  # that it may take before it has reached any listing
SAMPLED = "sampled"  # In place of a label, it picks the decisions that were reviewed at random.


@dataclass(frozen=True)
class Criteria:
    """Each is empty if it does not matter."""

    point: str
    strategy: str
    reason: str
    state: str
    label: str
    why: str
    first: date | None
    last: date | None

    @classmethod
    def of(cls, query: Query) -> Self:
        """Reads them from a URL."""
        texts = {each.name: query.get(each.name, "") for each in fields(cls) if each.type is str}
        texts["point"] = texts["point"] or RECOVERY
        return cls(**texts, first=date_in(query, "from"), last=date_in(query, "to"))

    def tests(self, config: Config) -> Tests:
        """Gives a test for each facet that matters."""
        wanted = {"point": self.point, "reason": self.reason, "state": self.state, "why": self.why}
        exact: dict[str, object] = {name: value for name, value in wanted.items() if value}
        if self.label:
            exact |= {"sampled": True} if self.label == SAMPLED else {"label": self.label}
        tests = {name: _equals(value) for name, value in exact.items()}
        if self.strategy:
            tests["action"] = lambda name: self.strategy in (name, config.renames.get(name))
        first = str(self.first or date.min)
        last = str(self.last or date.max)
        return tests | {"date": lambda day: first <= day <= last}


class Matches(NamedTuple):
    """One page of decisions, and the position below which the search may go on."""

    decisions: list[Listed]
    rest: int | None


def find(deployment: Deployment, criteria: Criteria, below: int | None) -> Matches:
    """Searches back from a position, or else from the log's end."""
    start = monotonic()
    below = END if below is None else below
    search = _Search(deployment, criteria.tests(deployment.config), below)
    for frontier in search.steps():
        found = search.newest(LISTED + 1, above=frontier)
        if len(found) > LISTED:
            return Matches(found[:LISTED], found[LISTED][0].position + 1)
        patience = SECONDS if search.has_listings else UNLISTED_SECONDS
        if frontier and frontier + 1 < below and monotonic() > start + patience:
            return Matches(found, frontier + 1)
    return Matches(search.newest(LISTED, above=0), None)


class _Search:
    def __init__(self, deployment: Deployment, tests: Tests, below: int) -> None:
        self._store = deployment.store
        self._config = deployment.config
        self._tests = tests
        self._below = below
        self._lookup = Lookup(self._store, self._config)
        self._cabinet = Cabinet(self._store)
        self._catalog = self._cabinet.catalog(recipe(self._config, self._lookup.labeller))
        self._found: dict[int, Listed] = {}
        self._relabelled: set[str] = set()
        """These calls were read from the log, which is fresher than any listing."""

    @property
    def has_listings(self) -> bool:
        return bool(self._catalog.partitions)

    def newest(self, count: int, above: int) -> list[Listed]:
        positions = (position for position in self._found if above < position < self._below)
        return [self._found[position] for position in nlargest(count, positions)]

    def steps(self) -> Iterator[int]:
        """Gathers decisions, and gives now and then the position above which all are gathered."""
        listed_to = self._catalog.position
        end = self._store.position()
        self._relabel(max(listed_to, end - STEP), end)  # A review of a moment ago shows at once.
        yield from self._read_log(listed_to, end)
        partitions = sorted(self._catalog.partitions.values(), key=self._last_position)
        while partitions:
            partition = partitions.pop()
            after, _ = spans.bounds(partition.number)
            rest = self._last_position(partitions[-1]) if partitions else 0
            if after < self._below and not self._read_listing(partition):
                for frontier in self._read_log(after, self._last_position(partition)):
                    yield max(frontier, rest)
            yield rest

    def _last_position(self, partition: Partition) -> int:
        """One that no longer holds may now have decisions anywhere in its span."""
        _, through = spans.bounds(partition.number)
        return max(partition.reach.last_position, min(through, self._catalog.position))

    def _read_listing(self, partition: Partition) -> bool:
        """Says whether it could."""
        with suppress(FileGone):
            if partition.holds_under(self._lookup.labeller):
                for listed in listing.matching(self._cabinet, partition, self._tests):
                    if listed[0].call_id not in self._relabelled:
                        self._found[listed[0].position] = listed
                return True
        return False

    def _read_log(self, after: int, through: int) -> Iterator[int]:
        for top in range(min(through, self._below - 1), after, -STEP):
            bottom = max(after, top - STEP)
            self._relabel(bottom, top)
            yield bottom

    def _relabel(self, after: int, through: int) -> None:
        """Gathers from the calls that have an event between two positions."""
        entries = self._store.page(after, through - after) if after < through else []
        call_ids = {entry.call_id for entry in entries} - self._relabelled - {"", TOMBSTONES}
        self._lookup.fetch(call_ids)
        self._relabelled |= call_ids
        for call_id in call_ids:
            listed = (each for each in self._listed(call_id) if each[1].fit(self._tests))
            self._found |= {each[0].position: each for each in listed}

    def _listed(self, call_id: str) -> Iterator[Listed]:
        story = self._lookup.call(call_id)
        for d in (event for event in story.events if isinstance(event, Decided)):
            label = story.labels[d.id]
            state = level(d.features[STATE]) if STATE in d.features else None
            day = str(datetime.fromtimestamp(d.time, self._config.zone).date())
            about_call = (story.positions[d.id], d.id, call_id, d.time, d.turn)
            yield (
                Particulars(*about_call, d.estimate, label.judge, label.judged),
                Facets(
                    d.point, d.action, d.reason, state, label.label, label.why, label.sampled, day
                ),
            )


def _equals(wanted: object) -> Callable[[Any], bool]:
    return lambda value: bool(value == wanted)
