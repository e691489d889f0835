"""Prometheus metrics.

Under `recovery serve`, workers count in shared files, so any of them gives the totals.
"""

import os
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from flask import Response
from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    Histogram,
    generate_latest,
    values,
)
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector

from recovery.engine import Engine
from recovery.ids import new_id
from recovery.protocol.messages import Answer
from service.http import gauges

SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
BOT = "bot"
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
    """`rejected` names the files whose latest change could not be loaded.

    Given a `bot`, every sample has that as a label.
    """

    def __init__(
        self, engine: Engine, rejected: Callable[[], Collection[str]], bot: str = ""
    ) -> None:
        self._rejected = rejected
        self._engine = engine
        self._own_labels = {BOT: bot} if bot else {}
        self._registry = CollectorRegistry()
        is_shared = SHARED_FOLDER in os.environ
        if is_shared:
            MultiProcessCollector(self._registry)  # type: ignore[no-untyped-call]

        def declared(kind: Any, name: str, meaning: str, *labels: str, **more: object) -> Any:
            """Gives a function from the values of the labels to their series."""
            registry = None if is_shared else self._registry
            names = [*self._own_labels, *labels]
            metric = kind(f"recovery_{name}", meaning, names, registry=registry, **more)
            return (
                cache(partial(metric.labels, *self._own_labels.values()))
                if names
                else lambda: metric
            )

        self._decisions = declared(
            Counter, "decisions", "Decisions answered.", "point", "strategy", "reason"
        )
        self.seconds = declared(
            Histogram, "request_seconds", "Time to answer.", "route", buckets=SECONDS
        )
        self.errors = declared(Counter, "errors", "Requests refused or failed.", "status")
        self._degraded = declared(Counter, "degraded", "Decisions answered without the store.")()

    def answered(self, point: str, action: str | None, answer: Answer) -> None:
        """Counts one decision."""
        self._decisions(point, action or "", answer.reason).inc()
        if answer.degraded:
            self._degraded.inc()

    def touch(self) -> None:
        """Has the shared files opened now, and not by a request."""
        self._degraded.inc(0)

    def collect(self) -> Iterator[Metric]:
        """Gives this bot's metrics. The shared files hold the other bots' too."""
        for family in self._registry.collect():
            family.samples = [
                s for s in family.samples if self._own_labels.items() <= s.labels.items()
            ]
            yield family
        for name, meaning, value in gauges.of(self._engine):
            yield gauge(name, meaning, self._own_labels, value)
        for file in ("config", "keys"):
            labels = self._own_labels | {"file": file}
            is_rejected = file in self._rejected()
            yield gauge("reload_rejected", "Whether a change was not loaded.", labels, is_rejected)


def gauge(name: str, meaning: str, labels: dict[str, str], value: float) -> Metric:
    """Makes a gauge with one sample."""
    family = GaugeMetricFamily(f"recovery_{name}", meaning, labels=[*labels])
    family.add_metric([*labels.values()], value)
    return family


def exposition(families: Iterable[Metric]) -> Response:
    """Answers Prometheus, which wants all samples of one name together."""
    by_name: dict[str, Metric] = {}
    for family in families:
        if by_name.setdefault(family.name, family) is not family:
            by_name[family.name].samples += family.samples
    collector: Any = SimpleNamespace(collect=by_name.values)
    return Response(generate_latest(collector), content_type=CONTENT_TYPE_LATEST)
