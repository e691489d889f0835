"""Where a store keeps what is derived from its log. Anything on a shelf may vanish at any time."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from recovery import atomic
from recovery.errors import StoreUnavailable


class Shelf(ABC):
    """Named files that all hosts of a store see. Any method may raise StoreUnavailable."""

    @abstractmethod
    def names(self) -> set[str]:
        """Gives the names of all files, and of any that a writer has left unfinished."""

    @abstractmethod
    def get(self, name: str) -> bytes | None:
        """Gives a file's content, if it is there."""

    @abstractmethod
    def put(self, name: str, content: bytes) -> None:
        """Writes a file, whole or not at all."""

    @abstractmethod
    def remove(self, names: Collection[str]) -> None:
        """Removes those of the files that are there."""


class FolderShelf(Shelf):
    """A private folder. `confirm` is called before a file appears, and raises if it must not."""

    def __init__(self, folder: Path, owner: Path, confirm: Callable[[], None] | None = None):
        self._folder = folder
        self._owner = owner
        self._confirm = confirm

    def names(self) -> set[str]:
        with self._using(), suppress(FileNotFoundError):
            return {path.name for path in self._folder.iterdir()}
        return set()

    def get(self, name: str) -> bytes | None:
        with self._using(), suppress(FileNotFoundError):
            return (self._folder / name).read_bytes()
        return None

    def put(self, name: str, content: bytes) -> None:
        with self._using():
            atomic.make_folder(self._folder, self._owner)
            with atomic.replacing(self._folder / name, self._owner) as file:
                file.write(content)
                if self._confirm:
                    self._confirm()

    def remove(self, names: Collection[str]) -> None:
        with self._using():
            atomic.remove(self._folder, names)

    @contextmanager
    def _using(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StoreUnavailable(
                f"Cannot use the folder {self._folder}: {error.strerror}. "
                "Check its owner, and that its disk has room."
            ) from None
