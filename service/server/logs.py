"""The server's own log: one JSON object a line, with no keys and no feature values."""

import json
import logging
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

Logger = logging.LoggerAdapter[logging.Logger]


def logger_of(bot: str = "") -> Logger:
    """Gives the server's logger, whose lines then name the bot if it is one of several."""
    return logging.LoggerAdapter(logging.getLogger("service"), {"bot": bot})


class Complaint:
    """Logs a fault that is met again and again, once each time that it sets in or changes."""

    def __init__(self, logger: Logger, subject: str) -> None:
        self._logger = logger
        self._subject = subject
        self._cause: str | None = None

    @contextmanager
    def about(self, kind: type[Exception]) -> Iterator[None]:
        """Swallows an error of that kind."""
        try:
            yield
        except kind as error:
            if str(error) != self._cause:
                self._logger.error("%s: %s", self._subject, error)
            self._cause = str(error)
        else:
            self._cause = None


class JsonFormatter(logging.Formatter):
    """Writes each record as one line of JSON."""

    def format(self, record: logging.LogRecord) -> str:
        """Gives the line."""
        line: dict[str, Any] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "process": record.process,
            "message": record.getMessage(),
        }
        if bot := getattr(record, "bot", ""):
            line["bot"] = bot
        if record.exc_info and (kind := record.exc_info[0]):
            # An exception's message may quote what a user sent, so only its type and place are
            # kept.
            frames = traceback.extract_tb(record.exc_info[2])
            line |= {
                "error": kind.__name__,
                "at": [f"{frame.filename}:{frame.lineno}" for frame in frames],
            }
        return json.dumps(line)


CONFIG: dict[str, Any] = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"json": {"()": JsonFormatter}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json"}},
    "loggers": {
        name: {"handlers": ["stderr"], "level": level, "propagate": False}
        for name, level in {
            "recovery": "INFO",
            "service": "INFO",
            "_granian": "ERROR",
            "apscheduler": "ERROR",
        }.items()
    },
}
