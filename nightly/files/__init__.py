"""Files as analysts have them, read as typed tables. Every error names its row and column."""

from nightly.files.sheet import Reading, Sheet, read_sheet

__all__ = ["Reading", "Sheet", "read_sheet"]
