"""Heavy work for a running server: the scheduler starts this module as a process of its own."""

import logging
import logging.config
import sys
from pathlib import Path

from recovery.config.loading import parse_config
from recovery.deployment import Deployment
from recovery.errors import RecoveryError
from service.process import tune_for_large_logs
from service.server import logs


def main(job: str, path: str, bot: str) -> int:
    """Runs one job. It takes the config's last good text on standard input."""
    logging.config.dictConfig(logs.CONFIG)
    logger = logs.logger_of(bot)
    tune_for_large_logs()
    try:
        with Deployment(parse_config(sys.stdin.buffer.read().decode(), Path(path))) as deployment:
            {"night": _night, "findings": _findings, "counts": _counts}[job](deployment, logger)
    except RecoveryError as error:
        logger.error("the job `%s` failed: %s", job, error)
        return 1
    except Exception:
        logger.exception("the job `%s` failed", job)
        return 1
    return 0


def _night(deployment: Deployment, logger: logs.Logger) -> None:
    from nightly.job import night

    run = night(deployment, if_due=True)
    if run is None:
        return
    for check in run.checks:
        logger.log(
            logging.INFO if check.passed else logging.ERROR, "%s: %s", check.point, check.finding
        )
    for warning in run.warnings:
        logger.warning("%s", warning)
    logger.info(f"published version {run.version}" if run.published else "nothing was published")


def _findings(deployment: Deployment, _: logs.Logger) -> None:
    from nightly.analysis.overview import update_findings

    update_findings(deployment)


def _counts(deployment: Deployment, _: logs.Logger) -> None:
    from nightly.analysis.keeping_up import keep_up

    keep_up(deployment)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
