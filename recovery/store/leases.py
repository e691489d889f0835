"""Locks on a server: each is a lease that its holder renews, and that lapses if it falls silent."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from recovery.errors import StoreRefused, StoreUnavailable
from recovery.ids import new_id
from recovery.store import base

LEASE_SECONDS = 10  # after which a silent holder's lock is free


class _Held(threading.local):
    def __init__(self) -> None:
        self.tokens: dict[str, str] = {}


class Leases:
    """Both functions take a lock's name, the holder's token, and the seconds that it is to last.

    `take` says whether the lock was free. Given no seconds, `keep` frees it.
    """

    def __init__(
        self, take: Callable[[str, str, int], bool], keep: Callable[[str, str, int], None]
    ) -> None:
        self._take = take
        self._keep = keep
        self._held = _Held()

    @property
    def tokens(self) -> dict[str, str]:
        """This thread holds these, by the lock's name. Each of its writes must show them."""
        return self._held.tokens

    @contextmanager
    def hold(self, name: str) -> Iterator[None]:
        """Waits for a lock, and renews its lease in the background."""
        token = new_id()
        deadline = time.monotonic() + base.LOCK_PATIENCE
        while not self._take(name, token, LEASE_SECONDS):
            if time.monotonic() > deadline:
                raise base.lock_timeout(name)
            time.sleep(base.LOCK_POLL)
        done = threading.Event()

        def keep(seconds: int) -> None:
            with suppress(StoreUnavailable):
                self._keep(name, token, seconds)

        def renew() -> None:
            while not done.wait(LEASE_SECONDS / 5):
                keep(LEASE_SECONDS)

        threading.Thread(target=renew, name="lease", daemon=True).start()
        self.tokens[name] = token
        try:
            yield
        finally:
            del self.tokens[name]
            done.set()
            keep(0)


def lock_lost() -> StoreRefused:
    """Makes the error for a write whose lock has passed to another."""
    return StoreRefused(
        f"This process was silent for over {LEASE_SECONDS} s, and another took over its work. "
        "It has changed nothing since. Run it again if need be."
    )
