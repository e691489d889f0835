"""Where the catalog and the partitions' files are kept. Workers import this."""

import time
from collections.abc import Collection
from contextlib import AbstractContextManager, nullcontext, suppress

import msgspec

from nightly.partitions.catalog import Catalog, Partition
from recovery.errors import StoreUnavailable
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

    def stored(self) -> Catalog | None:
        """Gives the catalog, of whichever recipe, if there is one that can be read."""
        with suppress(msgspec.DecodeError, UnicodeDecodeError):
            return msgspec.json.decode(self._document() or b"", type=Catalog)
        return None

    def catalog(self, recipe: str) -> Catalog:
        """Gives the catalog of that recipe, which may be an empty one."""
        stored = self.stored()
        return stored if stored and stored.recipe == recipe else Catalog(recipe)

    def commit(self, catalog: Catalog) -> None:
        """Stores the catalog, and then removes the files that it does not name."""
        catalog.time = time.time()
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
            self.shelf.remove([name])  # Otherwise it would pass for sound.
            raise FileGone
        return content

    def put(self, partition: Partition, files: dict[str, bytes]) -> None:
        """Writes all of a partition's files, and names them in its entry."""
        partition.files = {}
        for subject, content in files.items():
            partition.files[subject] = spans.file_name(partition.number, content)
            self.shelf.put(partition.files[subject], content)

    def _document(self) -> bytes | None:
        return self._store.get(_CATALOG)

    def _keep(self, catalog: bytes) -> None:
        self._store.put(_CATALOG, catalog)


class Scratch(Cabinet):
    """For a store that can only be read. It starts from what is there, and changes it in memory."""

    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self.shelf = _Overlay(self.shelf)
        self._catalog = super()._document()

    def locked(self) -> AbstractContextManager[None]:
        return nullcontext()

    def _document(self) -> bytes | None:
        return self._catalog

    def _keep(self, catalog: bytes) -> None:
        self._catalog = catalog


class _Overlay(Shelf):
    def __init__(self, below: Shelf) -> None:
        self._below = below
        self._own: dict[str, bytes] = {}
        self._names: set[str] = set()
        with suppress(StoreUnavailable):
            self._names = below.names()

    def names(self) -> set[str]:
        return {*self._names}

    def get(self, name: str) -> bytes | None:
        content = self._own[name] if name in self._own else self._below.get(name)
        if content is None:
            self._names.discard(name)
        return content

    def put(self, name: str, content: bytes) -> None:
        self._own[name] = content
        self._names.add(name)

    def remove(self, names: Collection[str]) -> None:
        self._names.difference_update(names)
        self._own = {name: self._own[name] for name in self._own.keys() & self._names}
