"""Files that are written for people. Each replaces only an earlier file of its own kind."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

from recovery import atomic
from recovery.errors import InvalidInput

GLANCE = 4096  # bytes at the start of a text file, by which its kind is told


class Output(NamedTuple):
    """One kind of file."""

    name: str
    suffixes: tuple[str, ...]
    recognises: Callable[[Path], bool]

    def check(self, path: Path) -> None:
        """Refuses a path that holds any other file, which may be someone's only copy."""
        if not path.exists():
            return
        is_blank = (
            path.is_file() and not path.stat().st_size and path.suffix.lower() in self.suffixes
        )
        if not (is_blank or (path.is_file() and self.recognises(path))):
            raise InvalidInput(
                f"{path} exists, and is no earlier {self.name}. Choose another name, or delete it."
            )

    @contextmanager
    def writing(self, path: Path) -> Iterator[BinaryIO]:
        """Gives a file to write. Whatever goes wrong, the earlier one stays as it was."""
        self.check(path)
        with atomic.replacing(path) as file:
            yield file


def start_of(path: Path) -> bytes:
    """Reads the first bytes of a file."""
    with path.open("rb") as file:
        return file.read(GLANCE)
