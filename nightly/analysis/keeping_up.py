"""What a server does twice a minute while its log grows. It seldom loads a learning library."""

from nightly.analysis.counts import update_counts
from nightly.analysis.findings import stored_findings
from nightly.partitions.cabinet import Cabinet
from nightly.partitions.updating import Updater
from recovery.deployment import Deployment

WORK_SECONDS = 15  # after which other bots' jobs get their turn
FINDINGS_SECONDS = 900  # of age, from which the findings are renewed though no page asks


def keep_up(deployment: Deployment) -> None:
    """Renews the counts, and the findings if they are old.

    If labelling has far to go, it only does some of that, and makes way.
    """
    store = deployment.store
    if not Updater(store, deployment.config, Cabinet(store)).try_update(WORK_SECONDS):
        return
    counts = update_counts(deployment)
    findings = stored_findings(store)
    is_recent = findings and 0 <= counts.time - findings.time < FINDINGS_SECONDS
    are_first_decisions = counts.labels and not (findings and findings.analysed)
    if are_first_decisions or not is_recent:
        from nightly.analysis.overview import update_findings

        update_findings(deployment)
