"""The one way in which files are written: whole or not at all, on disk, and private.

Where a function takes `owner`, a new file that root writes belongs to the owner of that path.
One `sudo recovery ...` then leaves nothing behind that the service cannot open.
"""

import os
import stat
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

PRIVATE = 0o600
_DRAFT = ".draft"


@contextmanager
def replacing(path: Path, owner: Path | None = None) -> Iterator[BinaryIO]:
    """Gives a file to write, which takes the place of `path` only if the block succeeds.

    A file that is replaced passes on its permissions and its owner.
    """
    path = path.resolve()
    mode = PRIVATE
    if path.exists():
        mode = stat.S_IMODE(path.stat().st_mode)
        owner = path
    with _draft_of(path, mode, owner) as draft:
        with _synced(draft) as file:
            yield file
        draft.replace(path)


def write(path: Path, content: bytes, owner: Path | None = None) -> None:
    """Writes the file, in place of any that is there."""
    with replacing(path, owner) as file:
        file.write(content)


def touch(path: Path, owner: Path) -> None:
    """Creates an empty file unless there is one."""
    with suppress(FileExistsError):
        path.touch(PRIVATE, exist_ok=False)
        _hand_over(path, owner)


def create(path: Path, content: bytes, owner: Path | None = None, mode: int = PRIVATE) -> None:
    """Writes the file unless it exists. Of many processes that try at once, one succeeds."""
    if path.exists():
        return
    with _draft_of(path, mode, owner) as draft, suppress(FileExistsError):
        with _synced(draft) as file:
            file.write(content)
        os.link(draft, path)


def make_folder(path: Path, owner: Path | None = None) -> None:
    """Creates a private folder and its parents. By default, each has the owner of the one above."""
    if not path.exists():
        make_folder(path.parent)
        path.mkdir(0o700, exist_ok=True)
        _hand_over(path, owner or path.parent)
        _sync_folder(path.parent)


def remove(folder: Path, names: Collection[str]) -> None:
    """Removes those of the files that are there, so that no power cut brings them back."""
    for name in names:
        (folder / name).unlink(missing_ok=True)
    if names:
        with suppress(FileNotFoundError):
            _sync_folder(folder)


def remove_drafts(folder: Path) -> None:
    """Removes unfinished files. A writer that is still at work on one of them will fail."""
    for draft in folder.glob(f".*{_DRAFT}"):
        draft.unlink(missing_ok=True)


@contextmanager
def _draft_of(path: Path, mode: int, owner: Path | None) -> Iterator[Path]:
    try:
        descriptor, name = tempfile.mkstemp(_DRAFT, ".", path.parent)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    os.close(descriptor)
    draft = Path(name)
    try:
        if mode != PRIVATE:
            draft.chmod(mode | stat.S_IWUSR)
        if owner:
            _hand_over(draft, owner)
        yield draft
    finally:
        draft.unlink(missing_ok=True)
    _sync_folder(path.parent)


@contextmanager
def _synced(path: Path) -> Iterator[BinaryIO]:
    with path.open("r+b") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


def _hand_over(path: Path, owner: Path) -> None:
    if os.geteuid() == 0:
        status = owner.stat()
        with suppress(PermissionError):  # A network drive may not let even root give files away.
            os.chown(path, status.st_uid, status.st_gid, follow_symlinks=False)


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
