"""Prometheus metrics.

Under `recovery serve`, workers count in shared files, so any of them gives the totals.
"""

import os
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest, values
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector

from nightly import schedule
from nightly.training.runs import last_run
from recovery.engine import Engine
from recovery.errors import StoreUnavailable
from recovery.ids import new_id
from recovery.protocol.messages import Answer

SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.2, 0.5, 1.0)


class SharedFiles:
    """The files in which this worker counts. Make it before any metric."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._name = new_id()
        values.ValueClass = values.MultiProcessValue(lambda: self._name)  # type: ignore[no-untyped-call]

    def renew_if_gone(self, metrics: "Metrics") -> None:
        """Counts afresh in new files, which Prometheus takes as it takes a restart."""
        if not all(
            (self._folder / f"{kind}_{self._name}.db").exists() for kind in ("counter", "histogram")
        ):
            self._name = new_id()
            metrics.touch()


class Metrics:
    """`rejected` names the files whose latest change could not be loaded."""

    def __init__(self, engine: Engine, rejected: Callable[[], Collection[str]]) -> None:
        self._rejected = rejected
        self._engine = engine
        self._registry = CollectorRegistry()
        own = None if SHARED_FOLDER in os.environ else self._registry
        if own is None:
            MultiProcessCollector(self._registry)  # type: ignore[no-untyped-call]
        decisions = Counter(
            "recovery_decisions",
            "Decisions answered.",
            ["point", "strategy", "reason"],
            registry=own,
        )
        seconds = Histogram(
            "recovery_request_seconds", "Time to answer.", ["route"], buckets=SECONDS, registry=own
        )
        self._degraded = Counter(
            "recovery_degraded", "Decisions answered without the store.", registry=own
        )
        self.errors = Counter(
            "recovery_errors", "Requests refused or failed.", ["status"], registry=own
        )
        self._decisions = cache(decisions.labels)
        self.seconds = cache(seconds.labels)
        self._registry.register(self)

    def answered(self, point: str, action: str | None, answer: Answer) -> None:
        """Counts one decision."""
        self._decisions(point, action or "", answer.reason).inc()
        if answer.degraded:
            self._degraded.inc()

    def touch(self) -> None:
        """Has the shared files opened now, and not by a request."""
        self._degraded.inc(0)

    def text(self) -> bytes:
        """Writes all metrics as Prometheus reads them."""
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        """Gives what the store knows, which is the same for every worker."""
        engine = self._engine
        up = 0
        with suppress(StoreUnavailable):
            engine.ping()
            run = last_run(engine.store)
            up = 1
            overdue = schedule.is_overdue(engine.config, engine.store, engine.clock())
            yield GaugeMetricFamily(
                "recovery_nightly_overdue", "Whether training is over an hour late.", overdue
            )
            if run:
                yield GaugeMetricFamily(
                    "recovery_nightly_age_seconds", "Since the last run.", engine.clock() - run.time
                )
                yield GaugeMetricFamily(
                    "recovery_nightly_refused",
                    "Checks that failed in it.",
                    sum(not c.passed for c in run.checks),
                )
            unknown = run.labels.get("unknown", 0) if run else 0
            yield GaugeMetricFamily(
                "recovery_unknown_labels", "Decisions with no label, at the last run.", unknown
            )
        rejected = GaugeMetricFamily(
            "recovery_reload_rejected", "Whether a change was not loaded.", labels=["file"]
        )
        for file in ("config", "keys"):
            rejected.add_metric([file], file in self._rejected())
        yield rejected
        yield GaugeMetricFamily("recovery_store_up", "Whether the store answers.", up)
        yield GaugeMetricFamily(
            "recovery_model_version", "The serving version, or 0.", engine.policies.number or 0
        )
        if version := engine.policies.version:
            yield GaugeMetricFamily(
                "recovery_model_age_seconds",
                "Since it was trained.",
                engine.clock() - version.created,
            )
