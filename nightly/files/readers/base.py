"""What the readers share."""

from collections.abc import Callable, Iterable
from pathlib import Path

import charset_normalizer
import polars as pl

from recovery.errors import InvalidInput

HEADER_ROWS = 30  # within which the header must stand
# The first that fits counts: valid UTF-8 is never a coincidence.
ENCODINGS = [
    "utf_8",
    "utf_16",
    "cp1252",
]

HeaderScore = Callable[[Iterable[str]], int]
"""How many of the required columns a row of cells names."""
RawTable = tuple[list[str], pl.DataFrame, int]
"""The column names, the records, and the row of the first record."""


def text_of(path: Path) -> str:
    """Decodes a file, and ends its lines alike."""
    matches = charset_normalizer.from_path(path, cp_isolation=ENCODINGS, threshold=1)
    decoded = min(matches, key=lambda match: ENCODINGS.index(match.encoding), default=None)
    if decoded is None or not (text := str(decoded)).strip():
        raise InvalidInput(f"{path} is empty, or is not text. Save it as CSV in UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")
