"""The new rows of one import, as entries of the log.

They go in a page at a time, so that live calls are not held up.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from time import sleep
from typing import Any

import msgspec
import polars as pl

from nightly.files.built_ins import built_ins
from nightly.files.digests import Digests
from nightly.files.past_decisions import TEXT, PastDecisions
from nightly.files.reconciling import Reconciled
from recovery import events
from recovery.deployment import Deployment
from recovery.events import Decided, Moved
from recovery.log import records
from recovery.log.imports import row_id
from recovery.protocol.messages import RECOVERY
from recovery.store.base import WRITE_PAGE, Entry, Store

Progress = Callable[[int, int], None]


def entries(
    deployment: Deployment,
    point: str,
    past: PastDecisions,
    given: pl.Series,
    digests: Digests,
    plan: Reconciled,
    batch: str,
) -> Iterator[Entry]:
    """`given` holds each row's features, as the members of a JSON object."""
    config = deployment.config
    now = deployment.clock()
    is_new = plan.is_new.to_list()
    everything = tuple(config.modelled_strategies) if point == RECOVERY else ()
    texts = past.features[TEXT] if TEXT in past.words and config.privacy.keep_text else None
    columns = ("place", "strategy", "success", "call_id", "timestamp", "propensity", "allowed")
    rows = past.rows.select(*columns, text=texts).iter_rows()
    for at, (row, members, derived) in enumerate(
        zip(rows, given, built_ins(config, point, past), strict=True)
    ):
        if not is_new[at]:
            continue
        place, strategy, success, call_id, time, propensity, allowed, text = row
        parts = filter(None, [events.encode(derived)[1:-1], members.encode()])
        features: Any = msgspec.Raw(b"{%b}" % b",".join(parts))
        id_ = row_id(batch, place)
        earlier = plan.replaces.get(at)
        replaces = (earlier.id, *earlier.replaces) if earlier else ()
        call_id = call_id or (earlier.call_id if earlier else id_)
        if earlier and earlier.call_id != call_id:
            stamp: dict[str, Any] = {"time": earlier.time, "call_id": earlier.call_id}
            yield records.entry(Moved(id=f"from-{id_}", batch=batch, replaces=replaces, **stamp))
        yield records.entry(
            Decided(
                id=id_,
                time=time or now,
                call_id=call_id,
                digest=digests.own[at],
                text=text,
                point=point,
                action=strategy,
                allowed=allowed or everything,
                propensity=propensity,
                reason="imported",
                features=features,
                final=strategy is not None
                and config.strategies[config.renames.get(strategy, strategy)].ends_call,
                batch=batch,
                replaces=replaces,
                outcome=success,
            )
        )


def write(
    store: Store, entries: Iterator[Entry], total: int, progress: Progress | None
) -> tuple[int, int]:
    """Builds each page while the one before it is being written, and gives where they all lie."""
    with ThreadPoolExecutor(1) as writer:
        page = [*islice(entries, WRITE_PAGE)]
        first = page[0]
        done = 0
        while page:
            writing = writer.submit(store.append, page)
            done = done + len(page)
            sleep(0.001)  # Lets the writer through its Python, to where it needs no GIL.
            page = [*islice(entries, WRITE_PAGE)]
            writing.result()
            if progress:
                progress(min(done, total), total)
    # An earlier try that was cut short may have written the first rows long ago.
    start = next((entry.position for entry in store.call(first.call_id) if entry.id == first.id), 1)
    return start - 1, store.position()
