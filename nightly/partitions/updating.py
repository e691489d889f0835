"""Brings the partitions up to date, in steps of one span.

Each step holds the lock and ends in a commit. So memory does not grow with the log, an erasure
waits for one step at most, and work that is cut short is not lost.
"""

import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from nightly.labelling.labeller import Labeller
from nightly.partitions import changes
from nightly.partitions.cabinet import Cabinet, FileGone
from nightly.partitions.catalog import Catalog, Partition, recipe
from nightly.partitions.changes import Change
from nightly.partitions.contents import Contents
from recovery import events
from recovery.config.compiled import Config
from recovery.errors import StoreRefused
from recovery.log import spans
from recovery.store.base import LOCK_POLL, Store

# Remaking a partition reads its ids' whole histories. Past both limits, starting over is quicker.
FEW = 4  # stale partitions
SOME = 0.25  # share of all partitions
IN_USE = 300  # seconds after its last change, for which a catalog counts as being kept up


class Standing(NamedTuple):
    """The catalog, and how far it is from the log."""

    catalog: Catalog
    labeller: Labeller
    stale: list[int]
    """These partitions lack a file, or a notice has changed their labels."""
    end: int

    @property
    def is_current(self) -> bool:
        """It is true if nothing is left to do."""
        return not self.stale and self.catalog.position >= self.end


class Updater:
    """Any number may run at once, on any hosts. They share the work."""

    def __init__(self, store: Store, config: Config, cabinet: Cabinet) -> None:
        self._store = store
        self._config = config
        self.cabinet = cabinet
        self._has_committed = False

    def update(self) -> Standing:
        """Returns once the partitions hold all that the log held when it was called."""
        return deque(self._steps(), maxlen=1).pop()

    def try_update(self, seconds: float) -> bool:
        """Works for about that long at most, and says whether that was enough.

        It leaves alone the partitions that another config or release is keeping up.
        """
        deadline = time.monotonic() + seconds
        for standing in self._steps():
            stored = self.cabinet.stored()
            is_anothers = stored and stored.recipe != standing.catalog.recipe
            if stored and is_anothers and 0 <= time.time() - stored.time < IN_USE:
                return False
            if time.monotonic() > deadline:
                return standing.is_current
        return True

    def _steps(self) -> Iterator[Standing]:
        """Gives the standing before each step, and after the last."""
        end = self._store.position()
        yield (standing := self._standing(end))
        while not standing.is_current:
            with self.cabinet.locked():
                self._step(self._standing(end))
            yield (standing := self._standing(end))
            if not standing.is_current:
                time.sleep(1.5 * LOCK_POLL)  # Lets whoever waits for the lock have it.

    def _standing(self, end: int) -> Standing:
        notices = self._store.call("")
        labeller = Labeller(self._config, [events.decoder.decode(e.body) for e in notices])
        catalog = self.cabinet.catalog(recipe(self._config, labeller))
        present = self.cabinet.shelf.names()
        stale = [
            each.number
            for each in catalog.newest_first()
            if not (present.issuperset(each.files.values()) and each.holds_under(labeller))
        ]
        if len(stale) > max(FEW, SOME * len(catalog.partitions)):
            catalog = Catalog(catalog.recipe)
            stale = []
        # An import that has just finished must count whole.
        end = max([end, *(notice.position for notice in notices)])
        return Standing(catalog, labeller, stale, end)

    def _step(self, standing: Standing) -> None:
        stored = self.cabinet.stored()
        if self._has_committed and stored and stored.recipe != standing.catalog.recipe:
            raise StoreRefused(
                "Another process is labelling this log with another config or release. "
                "Give all hosts the same, and run this again."
            )
        with suppress(FileGone):  # The next step makes that partition again.
            if standing.stale:
                self._remake(standing.stale[0], standing)
            elif not standing.is_current:
                self._advance(standing)
            self.cabinet.commit(standing.catalog)
            self._has_committed = True

    def _remake(self, number: int, standing: Standing) -> None:
        catalog = standing.catalog
        del catalog.partitions[number]
        change = changes.whole(self._store, standing.labeller, number, catalog.position)
        if change.fresh or change.batches:
            self._apply(number, change, standing)

    def _advance(self, standing: Standing) -> None:
        catalog = standing.catalog
        following = next(iter(self._store.page(catalog.position, 1)), None)
        _, last = spans.bounds(spans.number_of(following.position if following else standing.end))
        through = min(last, standing.end)
        found = changes.since(self._store, standing.labeller, catalog, through)
        for number, change in found.items():
            self._apply(number, change, standing)
        catalog.position = through

    def _apply(self, number: int, change: Change, standing: Standing) -> None:
        partition = standing.catalog.partitions.setdefault(number, Partition(number))
        if change.gone or change.fresh:
            contents = Contents.labelled(change.fresh, standing.labeller)
            if partition.files:
                contents = Contents.read(self.cabinet, partition).replacing(change.gone, contents)
            contents.write(self.cabinet, partition, self._config.zone)
        partition.reach.batches = sorted(change.batches.union(partition.reach.batches))
        partition.reach.include_times(change.times())
        partition.basis = partition.basis_under(standing.labeller)
