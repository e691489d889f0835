"""Runs the server's jobs, each in a process of its own and at the lowest priority."""

import os
import subprocess
import sys
import threading
from collections import defaultdict
from contextlib import suppress

from service.server.runtime import Runtime

AT_ONCE = 2  # jobs of each sort, so that twenty bots' nights do not take twenty times the memory

# Clearing a huge page holds a core that a request may want.
_GENTLE = {"NUMPY_MADVISE_HUGEPAGE": "0"}


class Launcher:
    """It is safe to share between threads."""

    def __init__(self) -> None:
        self._running: set[subprocess.Popen[bytes]] = set()
        self._places: defaultdict[str, threading.Semaphore] = defaultdict(
            lambda: threading.Semaphore(AT_ONCE)
        )
        self._guard = threading.Lock()
        self._is_stopped = False

    def run(self, job: str, runtime: Runtime) -> bool:
        """Waits for a place, runs one of `service.server.jobs`, and says whether it succeeded."""
        arguments = ["service.server.jobs", job, str(runtime.path), runtime.name]
        with self._guard:
            place = self._places[job]
        with place:
            with self._guard:
                if self._is_stopped:
                    return False
                process = subprocess.Popen(
                    [sys.executable, "-P", "-m", *arguments],
                    stdin=subprocess.PIPE,
                    env=os.environ | _GENTLE,
                )
                self._running.add(process)
            _lower_priority(process.pid)
            process.communicate(runtime.settings.config.encode())
            self._running.discard(process)
        return process.returncode == 0

    def stop(self) -> None:
        """Ends the jobs that are running, and starts no more."""
        with self._guard:
            self._is_stopped = True
            for process in [*self._running]:
                process.terminate()


def _lower_priority(process: int) -> None:
    with suppress(AttributeError, OSError):
        os.setpriority(os.PRIO_PROCESS, process, 19)
        os.sched_setscheduler(process, os.SCHED_IDLE, os.sched_param(0))  # Linux only.
