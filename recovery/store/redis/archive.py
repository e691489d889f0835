"""The folder that holds a Redis log's older entries, as Parquet, and its model versions.

Each log has a folder of its own in the archive, named PREFIX.ID. The names of its files say what
it holds, so it is still of use when Redis has lost its data.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO
from urllib.parse import quote

import msgspec

from recovery import atomic
from recovery.errors import StoreRefused
from recovery.ids import new_id
from recovery.store.base import VERSION, Entry
from recovery.store.redis import index
from recovery.store.redis.index import Notices
from recovery.store.shelf import FolderShelf, Shelf

if TYPE_CHECKING:
    import polars as pl

_ADDRESS = "address"  # The file that names the Redis whose archive this is.
_BOOKMARK = "bookmark.json"
_NOTICES = "notices.index"
_ROW_GROUP = 2000  # entries that are unpacked together
_PARTS = "log-*.parquet"


class Manifest(msgspec.Struct):
    """What Redis knows of its archive."""

    parts: list[int] = []
    """The last position in each Parquet file, in order."""
    documents: list[str] = []
    marks: list[tuple[float, int]] = []
    """The log's position at the time of each recent tidying."""
    loose: bool = True
    """The files lie in the archive itself, where format 1 put them."""
    recovered: tuple[float, int] | None = None
    """When Redis last lost data, and the position up to which the archive held it."""

    @classmethod
    def decoded(cls, stored: bytes | None) -> "Manifest":
        """Reads what Redis holds, which is nothing until there is an archive."""
        return msgspec.json.decode(stored or b"{}", type=cls)

    def parts_between(self, after: int, through: int) -> list[int]:
        """Gives the files that may hold entries between two positions."""
        return self.parts[bisect_right(self.parts, after) : bisect_left(self.parts, through) + 1]

    @property
    def last(self) -> int:
        """It is the last position that has been archived."""
        return self.parts[-1] if self.parts else 0


class Bookmark(msgspec.Struct):
    """Where Redis stood when it was last tidied or rolled back, in case it loses its data."""

    position: int = 0
    hold: int = 0


class Archive:
    """The folder of the log at `address`.

    `confirm` is called just before a file changes, and raises if it must not.
    """

    def __init__(self, folder: Path, address: str, confirm: Callable[[], None]) -> None:
        self._address = address
        self.folder = folder
        self._confirm = confirm

    def take_stock(self, manifest: Manifest) -> None:
        """Adds to the manifest the files that it does not list."""
        parts = [int(path.stem.removeprefix("log-")) for path in self.folder.glob(_PARTS)]
        versions = [
            VERSION + path.stem.removeprefix("version-")
            for path in self.folder.glob("version-*.json")
        ]
        manifest.parts = sorted({*manifest.parts, *parts})
        manifest.documents = sorted({*manifest.documents, *versions})

    def require(self, manifest: Manifest) -> None:
        """Refuses a folder that lacks the files, so that no new ones are added to it."""
        with self._reading():
            for path in (
                *map(self._part, manifest.parts),
                *map(self._document, manifest.documents),
            ):
                path.stat()

    def gather_loose_files(self, manifest: Manifest) -> None:
        """Brings in the files of format 1.

        Versions are copied, since another prefix may list the same file.
        """
        for path in map(self._part, manifest.parts):
            if not path.exists():
                with self._reading():
                    loose = (self.folder.parent / path.name).resolve(strict=True)
                self._make_folder()
                loose.replace(path)
        for name in manifest.documents:
            with self._reading():
                document = (self.folder.parent / self._document(name).name).read_bytes()
            self.put(name, document)
        manifest.loose = False

    def page(self, parts: Sequence[int], after: int, size: int) -> list[Entry]:
        """Gives the next entries past a position, from the first file that has any."""
        import polars as pl

        for last in parts:
            if last > after and (found := self._select([last], pl.col("position") > after, size)):
                return found
        return []

    def having(self, parts: Sequence[int], column: str, values: Collection[str]) -> list[Entry]:
        """Gives the entries that have one of the values in that column."""
        known: list[Entry] = []
        if column == "call_id" and [*values] == [""]:
            with self._reading():
                notices = Notices.read(self.folder / _NOTICES)
            known = notices.entries
            parts = [last for last in parts if last > notices.through]
        wanted = index.hashes(values)
        with self._reading():
            likely = [last for last in parts if index.may_hold(self._keys(last), wanted)]
        if not likely:
            return known
        import polars as pl

        return known + self._select(likely, pl.col(column).is_in([*values]))

    def add(self, entries: list[Entry]) -> int:
        """Writes one more file, checks that it reads back, and gives its last position."""
        import polars as pl

        types = [pl.String, pl.String, pl.Binary, pl.Int64, pl.Binary, pl.Int64]
        last = entries[-1].position
        atomic.remove(self.folder, [self._keys(last).name])
        with self._writing(self._part(last)) as file:
            pl.DataFrame(
                entries, [*zip(Entry._fields, types, strict=True)], orient="row"
            ).write_parquet(file, row_group_size=_ROW_GROUP)
        if self._select([last], pl.lit(True)) != entries:
            self._part(last).unlink()
            raise StoreRefused(f"{self._part(last)} did not read back as written. Check that disk.")
        return last

    def remove(self, parts: Sequence[int], positions: Collection[int]) -> None:
        """Rewrites the files that hold any of those entries, newest first."""
        if not positions:
            return
        import polars as pl

        for last in sorted(
            {parts[bisect_left(parts, position)] for position in positions}, reverse=True
        ):
            with self._reading(pl.exceptions.PolarsError):
                rows = pl.read_parquet(self._part(last), glob=False)
            kept = rows.filter(~pl.col("position").is_in([*positions]))
            atomic.remove(self.folder, [self._keys(last).name])
            with self._writing(self._part(last)) as file:
                kept.write_parquet(file, row_group_size=_ROW_GROUP)
            self._write_keys(last)

    def complete_index(self, parts: Sequence[int]) -> None:
        """Writes whatever the index lacks."""
        for last in parts:
            if not self._keys(last).exists():
                self._write_keys(last)
        if parts and Notices.read(self.folder / _NOTICES).through != parts[-1]:
            notices = Notices(parts[-1], self.having(parts, "call_id", [""]))
            with self._writing(self.folder / _NOTICES) as file:
                file.write(msgspec.msgpack.encode(notices))

    def examine(self, parts: Sequence[int]) -> None:
        """Raises StoreRefused unless every file can be read."""
        import polars as pl

        if parts:
            self._select(parts, pl.col("id") == "")

    def shelf(self) -> Shelf:
        """Gives the shelf, which lies in this folder so that it shares the archive's fate."""

        def confirm() -> None:
            self.sign()
            self._confirm()

        return FolderShelf(self.folder / "partitions", self.folder, confirm)

    def get(self, name: str) -> bytes:
        """Reads a document."""
        with self._reading():
            return self._document(name).read_bytes()

    def put(self, name: str, document: bytes) -> None:
        """Writes a document."""
        with self._writing(self._document(name)) as file:
            file.write(document)

    def bookmark(self) -> Bookmark:
        """Reads the bookmark, or gives a blank one."""
        file = self.folder / _BOOKMARK
        return (
            msgspec.json.decode(file.read_bytes(), type=Bookmark) if file.exists() else Bookmark()
        )

    def put_bookmark(self, bookmark: Bookmark) -> None:
        """Does nothing until the folder holds something else."""
        if self.folder.exists():
            with self._writing(self.folder / _BOOKMARK) as file:
                file.write(msgspec.json.encode(bookmark))

    def sign(self) -> None:
        """Notes whose folder this is, so that no other Redis takes it for its own."""
        if _address_in(self.folder) != self._address:
            atomic.write(self.folder / _ADDRESS, self._address.encode(), owner=self.folder)

    def _make_folder(self) -> None:
        atomic.make_folder(self.folder)
        self.sign()

    def _part(self, last: int) -> Path:
        return self.folder / f"log-{last:012}.parquet"

    def _keys(self, last: int) -> Path:
        return self._part(last).with_suffix(".index")

    def _write_keys(self, last: int) -> None:
        import polars as pl

        with self._reading(pl.exceptions.PolarsError):
            keys = pl.read_parquet(self._part(last), columns=["id", "call_id"], glob=False)
        with self._writing(self._keys(last)) as file:
            file.write(index.hashes({*keys["id"], *keys["call_id"]}).tobytes())

    def _document(self, name: str) -> Path:
        return self.folder / f"{name.replace('/', '-')}.json"

    def _select(
        self, parts: Sequence[int], wanted: "pl.Expr", size: int | None = None
    ) -> list[Entry]:
        import polars as pl

        with self._reading(pl.exceptions.PolarsError):
            rows = (
                pl.scan_parquet([*map(self._part, parts)], glob=False)
                .filter(wanted)
                .slice(0, size)
                .collect()
            )
        return [*map(Entry._make, rows.iter_rows())]

    @contextmanager
    def _reading(self, failure: type[Exception] = OSError) -> Iterator[None]:
        try:
            yield
        except (OSError, failure) as error:
            raise StoreRefused(
                f"Older entries are in the archive {self.folder}, which cannot be read: {error}. "
                "Mount it on this host, or set `archive` under [redis]."
            ) from None

    @contextmanager
    def _writing(self, path: Path) -> Iterator[BinaryIO]:
        """The lock's next holder removes all drafts, so a writer that stalls changes nothing."""
        self._make_folder()
        with atomic.replacing(path, owner=self.folder) as file:
            yield file
            self._confirm()


def new_folder(prefix: str) -> str:
    """Names the folder of a log that has none yet."""
    return f"{_stem(prefix)}.{new_id()}"


def own_folder(archive: Path, prefix: str, address: str) -> str | None:
    """Finds the folder that an empty Redis once had, or that was left for it to take."""
    own = [
        folder.name
        for folder in _folders(archive, prefix)
        if _address_in(folder) in (address, None)
    ]
    return max(own, default=None)


def refuse_doubtful_files(archive: Path, prefix: str, address: str) -> None:
    """Refuses to begin an empty log beside files that may be its own, and may be another's."""
    if folders := _folders(archive, prefix):
        raise StoreRefused(
            f"{address} is empty, but {folders[-1]} is the archive of {_address_in(folders[-1])}. "
            "If this Redis takes "
            f"that one's place, delete the file `{_ADDRESS}` there. "
            "If not, set another `prefix` under [redis]."
        )
    if any(archive.glob(_PARTS)):
        raise StoreRefused(
            f"{address} is empty, but {archive} holds an archive of format 1. "
            "If it is this log's, move its files "
            f"into {archive / _stem(prefix)}.0. "
            "If it is another's, first run `recovery check` with that log's config."
        )


def _stem(prefix: str) -> str:
    return quote(prefix, safe="")


def _folders(archive: Path, prefix: str) -> list[Path]:
    return sorted(
        path for path in archive.glob("*.*") if path.is_dir() and path.stem == _stem(prefix)
    )


def _address_in(folder: Path) -> str | None:
    file = folder / _ADDRESS
    return file.read_text() if file.exists() else None
