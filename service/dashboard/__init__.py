"""The analyst's workbench. Pages read stored findings and single calls, never the whole log."""

from service.dashboard.routes import blueprint

__all__ = ["blueprint"]
