"""What lets a lookup pass over most files of an archive, and over polars with them.

Beside each Parquet file lie the sorted hashes of its ids and call ids. One more file repeats the
entries that belong to no call, which every lookup needs.
"""

from collections.abc import Iterable
from hashlib import blake2b
from mmap import ACCESS_READ, mmap
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray

from recovery.store.base import Entry

Hashes = NDArray[np.uint64]


class Notices(msgspec.Struct):
    """The entries of no call, in the files up to a position."""

    through: int = 0
    entries: list[Entry] = []

    @classmethod
    def read(cls, file: Path) -> "Notices":
        """Gives none if the file is gone or damaged, since the Parquet files hold them too."""
        try:
            return msgspec.msgpack.decode(file.read_bytes(), type=cls)
        except (FileNotFoundError, msgspec.DecodeError):
            return cls()


def hashes(keys: Iterable[str]) -> Hashes:
    """Gives the keys' hashes, sorted."""
    digests = b"".join(blake2b(key.encode(), digest_size=8).digest() for key in keys)
    return np.sort(np.frombuffer(digests, "<u8"))


def may_hold(file: Path, wanted: Hashes) -> bool:
    """Says whether the file has any of the hashes. Without a sound file, any may be there."""
    try:
        with file.open("rb") as opened:
            held = np.frombuffer(mmap(opened.fileno(), 0, access=ACCESS_READ), "<u8")
    except (FileNotFoundError, ValueError):
        return True
    return bool((held.take(held.searchsorted(wanted), mode="clip") == wanted).any())
