"""Refuses a file that is past a limit before it is loaded.

A tiny file can unpack into any amount of memory.
"""

from pathlib import Path

from recovery import limits
from recovery.errors import InvalidInput

_SPLIT = "Split it, and import each part"


def check_bytes(path: Path, size: int) -> None:
    """Takes the size of the file, or of what it unpacks to."""
    if size > limits.FILE_BYTES:
        raise InvalidInput(
            f"{path} holds {size:,} bytes, and the limit is {limits.FILE_BYTES:,}. {_SPLIT}."
        )


def check_table(path: Path, rows: int, columns: int) -> None:
    """Counts empty rows and cells too, since they take memory like any other."""
    if columns > limits.FEATURES:
        raise InvalidInput(
            f"{path} has {columns:,} columns or more, and the limit is {limits.FEATURES:,}. "
            "Remove some."
        )
    if rows > limits.FILE_ROWS:
        raise InvalidInput(
            f"{path} has {rows:,} rows or more, and the limit is {limits.FILE_ROWS:,}. {_SPLIT}."
        )
    if rows * columns > limits.FILE_CELLS:
        raise InvalidInput(
            f"{path} has {rows:,} rows of {columns:,} columns, "
            f"and the limit is {limits.FILE_CELLS:,} cells. {_SPLIT}."
        )
