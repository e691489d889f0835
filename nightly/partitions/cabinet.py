"""Where the catalog and the partitions' files are kept. Workers import this."""

from collections.abc import Collection
from contextlib import AbstractContextManager, nullcontext, suppress

import msgspec

from nightly.partitions.catalog import Catalog, Partition
from recovery.log import spans
from recovery.store.base import DERIVED, Store
from recovery.store.shelf import Shelf

_CATALOG = DERIVED + "catalog"


class FileGone(Exception):
    """A partition's file was replaced, erased, deleted or damaged since the catalog was read."""


class Cabinet:
    """It keeps them in the store, so that all hosts share them and erasure reaches them."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.shelf = store.shelf

    def locked(self) -> AbstractContextManager[None]:
        """Excludes erasure and other writers. Every change needs this."""
        return self._store.lock(spans.LOCK)

    def catalog(self, recipe: str) -> Catalog:
        """Gives the catalog, or an empty one if it is of another recipe or cannot be read."""
        with suppress(msgspec.DecodeError, UnicodeDecodeError):
            catalog = msgspec.json.decode(self._stored() or b"", type=Catalog)
            if catalog.recipe == recipe:
                return catalog
        return Catalog(recipe)

    def commit(self, catalog: Catalog) -> None:
        """Stores the catalog, and then removes the files that it does not name."""
        self._keep(msgspec.json.encode(catalog))
        named = {name for each in catalog.partitions.values() for name in each.files.values()}
        self.shelf.remove(self.shelf.names() - named)

    def get(self, partition: Partition, subject: str) -> bytes:
        """Gives one of a partition's files, or raises FileGone."""
        name = partition.files[subject]
        content = self.shelf.get(name)
        if content is None:
            raise FileGone
        if spans.file_name(partition.number, content) != name:
            self.shelf.remove([name])
            raise FileGone
        return content

    def put(self, partition: Partition, files: dict[str, bytes]) -> None:
        """Writes all of a partition's files, and names them in its entry."""
        partition.files = {}
        for subject, content in files.items():
            partition.files[subject] = spans.file_name(partition.number, content)
            self.shelf.put(partition.files[subject], content)

    def _stored(self) -> bytes | None:
        return self._store.get(_CATALOG)

    def _keep(self, catalog: bytes) -> None:
        self._store.put(_CATALOG, catalog)


class Scratch(Cabinet):
    """It keeps them in memory, for a store that can only be read."""

    def __init__(self) -> None:
        self.shelf = _Memory()
        self._catalog: bytes | None = None

    def locked(self) -> AbstractContextManager[None]:
        return nullcontext()

    def _stored(self) -> bytes | None:
        return self._catalog

    def _keep(self, catalog: bytes) -> None:
        self._catalog = catalog


class _Memory(Shelf):
    def __init__(self) -> None:
        self._files: dict[str, bytes] = {}

    def names(self) -> set[str]:
        return {*self._files}

    def get(self, name: str) -> bytes | None:
        return self._files.get(name)

    def put(self, name: str, content: bytes) -> None:
        self._files[name] = content

    def remove(self, names: Collection[str]) -> None:
        for name in names:
            del self._files[name]
