"""Hangs up on clients that would starve the others: stalled ones, and idle ones in a crowd.

Granian has no limit on the time that a body takes, nor on the number of connections. A stalled body
holds a thread, and every connection holds an open file.
"""

import logging
import os
import resource
import socket
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from recovery.words import counted

THREADS = 4096  # of one worker, started as needed; there is one for each connection that it keeps
OPEN_FILES = 2 * THREADS  # to which a lower limit is raised, if the system allows
BODY_SECONDS = 10.0  # that a body may take to arrive
SLOW_SECONDS = 0.5  # of waiting for a body, after which connections are watched
CROWDED = 0.8  # share of what a worker can hold, from which idle connections are closed
ROOMY = 0.6  # share down to which they are

# The socket option that reports on a TCP connection, and where in its answer the bytes sent are
# counted.
if sys.platform == "darwin":
    _REPORT = socket.TCP_CONNECTION_INFO
    _BYTES_SENT = slice(64, 72)
else:
    _REPORT = socket.TCP_INFO
    _BYTES_SENT = slice(120, 128)

_logger = logging.getLogger(__name__)


class _State(NamedTuple):
    """A connection, and how much it has been sent.

    That stays the same for as long as it gets no answer.
    """

    peer: object
    bytes_sent: bytes


def raise_open_file_limit() -> None:
    """Raises this process's limit, and so that of its workers."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    allowed = OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, OPEN_FILES)
    if 0 <= soft < allowed:
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))


class _TimedBody:
    """A request's body, which is in `waiting` while a thread waits for it."""

    __slots__ = ("_body", "_waiting", "since")

    def __init__(self, body: Any, waiting: set["_TimedBody"]) -> None:
        self.since = time.monotonic()
        self._body = body
        self._waiting = waiting

    def read(self, *size: int) -> Any:
        self._waiting.add(self)
        try:
            return self._body.read(*size)
        finally:
            self._waiting.discard(self)


class Watchdog:
    """WSGI middleware that times each body. `patrol` must be called a few times a second.

    WSGI does not say which connection a request came on, so it picks by how long each has gone
    unanswered.
    """

    def __init__(self, app: WSGIApplication, port: int) -> None:
        self._app = app
        self._port = port
        self._waiting: set[_TimedBody] = set()
        self._unanswered_since: dict[_State, float] = {}

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        environ["wsgi.input"] = _TimedBody(environ["wsgi.input"], self._waiting)
        return self._app(environ, start_response)

    def patrol(self) -> None:
        """Hangs up where need be, and logs it."""
        now = time.monotonic()
        longest_wait = max((now - body.since for body in self._waiting.copy()), default=0.0)
        in_use = len(_descriptors())
        capacity = _capacity()
        if longest_wait < SLOW_SECONDS and in_use < ROOMY * capacity:
            self._unanswered_since = {}
            return
        since = {state: self._unanswered_since.get(state, now) for state, _ in self._clients()}
        self._unanswered_since = since
        if longest_wait > BODY_SECONDS:
            stalled = [state for state in since if now - since[state] > BODY_SECONDS]
            self._hang_up(
                stalled,
                f"unanswered for {BODY_SECONDS:g} s, as a client has stalled in mid-request",
            )
        if in_use > CROWDED * capacity:
            idle = sorted((state for state in since if since[state] < now), key=since.__getitem__)
            surplus = in_use - int(ROOMY * capacity)
            self._hang_up(
                idle[:surplus],
                f"idle the longest, as this worker can hold only {capacity:,} open files",
            )

    def _hang_up(self, states: list[_State], why: str) -> None:
        unwanted = {*states}
        closed = 0
        for state, connection in self._clients() if unwanted else ():
            if state in unwanted:
                with suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)
                    closed += 1
        if closed:
            _logger.warning("closed %s that had been %s", counted(closed, "connection"), why)

    def _clients(self) -> Iterator[tuple[_State, socket.socket]]:
        """Finds the server's connections among the process's open files.

        They stay granian's to close.
        """
        for descriptor in _descriptors():
            with suppress(OSError):
                connection = socket.socket(fileno=descriptor)
                try:
                    is_internet = connection.family in (socket.AF_INET, socket.AF_INET6)
                    if is_internet and connection.getsockname()[1] == self._port:
                        report = connection.getsockopt(
                            socket.IPPROTO_TCP, _REPORT, _BYTES_SENT.stop
                        )
                        yield _State(connection.getpeername(), report[_BYTES_SENT]), connection
                finally:
                    connection.detach()


def _capacity() -> int:
    limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return THREADS if limit == resource.RLIM_INFINITY else min(limit, THREADS)


def _descriptors() -> list[int]:
    """Listing them takes one more, so a failure means that all are in use."""
    try:
        return sorted(map(int, os.listdir("/dev/fd")))  # noqa: PTH208
    except OSError:
        return [*range(_capacity())]
