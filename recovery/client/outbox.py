"""Reports on their way to the service: sent in order, in the background, until each is acknowledged."""

import logging
import threading
from collections import deque
from collections.abc import Callable

from recovery.messages import Report

FIRST_PAUSE, LONGEST_PAUSE = 0.05, 2.0  # seconds between tries

_logger = logging.getLogger("recovery.client")


class Refused(Exception):
    """The service will never take this request, so there is no use in sending it again."""


class Outbox:
    def __init__(self, send: Callable[[Report], object], size: int, on_drop: Callable[[object], object] | None) -> None:
        self._send, self._size, self._on_drop = send, size, on_drop
        self._reports: deque[Report] = deque()
        self._changed = threading.Condition()
        self._closed = threading.Event()
        self.dropped = 0
        threading.Thread(target=self._work, name="recovery-outbox", daemon=True).start()

    def put(self, report: Report) -> None:
        with self._changed:
            if not self._closed.is_set() and len(self._reports) < self._size:
                self._reports.append(report)
                self._changed.notify_all()
                return
        self.drop(report, "the client is closed" if self._closed.is_set() else "the queue is full")

    def drop(self, report: object, why: str) -> None:
        with self._changed:
            self.dropped += 1
        _logger.error("A report was dropped, so a label may be lost: %s", why)
        try:
            if self._on_drop:
                self._on_drop(report)
        except Exception:
            _logger.exception("on_drop failed")

    def flush(self, timeout: float) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: not self._reports, timeout)

    def close(self, timeout: float) -> None:
        self.flush(timeout)
        with self._changed:
            self._closed.set()
            unsent = [*self._reports]
            self._reports.clear()
            self._changed.notify_all()
        for report in unsent:
            self.drop(report, "the service could not be reached before the client closed")

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._reports or self._closed.is_set())
                if self._closed.is_set():
                    return
                report = self._reports[0]
            self._deliver(report)
            with self._changed:
                if self._reports:
                    self._reports.popleft()
                self._changed.notify_all()

    def _deliver(self, report: Report) -> None:
        pause = 0.0
        while not self._closed.wait(pause):
            try:
                self._send(report)
                return None
            except Refused as error:
                return self.drop(report, str(error))
            except Exception:
                pause = min(LONGEST_PAUSE, 2 * pause or FIRST_PAUSE)
