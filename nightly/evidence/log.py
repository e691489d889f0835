"""The labelled log as evidence: calibrated by reviews, with its propensities checked, and free
of features from hindsight.

Training, the findings, evaluation and the export all read it here, so their numbers agree.
"""

from dataclasses import replace

from nightly.evidence import propensities, reviews, unsent
from nightly.partitions.log import Log
from recovery.config.compiled import Config
from recovery.protocol.messages import RECOVERY
from recovery.store.base import Store


def read_log(store: Store, config: Config, may_be_read_only: bool = False) -> Log:
    """Labels what is new in the log, and reads its newest decisions."""
    log = Log.read(store, config, may_be_read_only)
    tables = {
        point: replace(table, unsent=unsent.features(table)) for point, table in log.tables.items()
    }
    if RECOVERY in tables:
        calibrated = reviews.calibrated(tables[RECOVERY], log, config)
        tables[RECOVERY] = propensities.checked(reviews.without_older(calibrated))
    return replace(log, tables=tables)
