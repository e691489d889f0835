"""Heavy work for a running server: the scheduler starts this module as a process of its own."""

import logging
import logging.config
import sys
from pathlib import Path

from nightly.survey import survey
from nightly.upkeep import night
from recovery.engine import Engine
from recovery.errors import RecoveryError
from recovery.setup import Setup
from service import logs

_logger = logging.getLogger("service.chores")


def main(chore: str, config: str) -> int:
    """Takes the config's last good text on standard input."""
    logging.config.dictConfig(logs.CONFIG)
    try:
        with Engine(Setup.parse(sys.stdin.buffer.read().decode(), Path(config))) as engine:
            if chore == "survey":
                survey(engine)
            elif run := night(engine, if_due=True):
                for check in run.checks:
                    _logger.log(logging.INFO if check.passed else logging.ERROR, "%s: %s", check.point, check.finding)
                for warning in run.warnings:
                    _logger.warning("%s", warning)
                _logger.info(f"published version {run.version}" if run.published else "nothing was published")
    except RecoveryError as error:
        _logger.error("the %s failed: %s", chore, error)
        return 1
    except Exception:
        _logger.exception("the %s failed", chore)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
