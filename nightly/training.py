"""One supervised kind of decision, from its table to a checked model.

A stretch of labels that contradicts the serving model is first held. If the labels after it agree
with it, the world has changed and it is learned from. If they are normal again, it was a fault
and is set aside for good.
"""

from dataclasses import dataclass

import polars as pl

from nightly import checks
from nightly.log import Table
from nightly.tasks import Task
from recovery.model import Check, Regressions, Version

Stretch = tuple[int, int]
"""Log positions: after the first, up to and with the second."""


@dataclass
class Trained:
    check: Check
    model: Regressions | None = None
    learned_to: int = 0
    set_aside: tuple[Stretch, ...] = ()
    suspect: Stretch | None = None


def train(task: Task, table: Table, serving: Version | None, suspect: Stretch | None, force: bool) -> Trained:
    aside = tuple(serving.set_aside.get(task.point, ())) if serving and not force else ()
    labelled = _without(task.labelled(table), aside)

    def refusal(finding: str, suspect: Stretch | None = None) -> Trained:
        return Trained(Check(task.point, False, len(labelled), finding), suspect=suspect)

    if (objection := checks.one_sided(task, table, labelled)) and not (force and len(labelled)):
        return refusal(objection, suspect)
    last, findings = int(labelled.rows["position"][-1]), ["forced" if force else "first model"]
    if serving and (model := task.model_in(serving)) and not force:
        seen_to, findings = serving.learned_to[task.point], []
        fresh = labelled.filter((pl.col("position") > (suspect[1] if suspect else seen_to)) & ~_REVIEWED)
        remedy = "If the change is real, it is learned once more labels confirm it, or with `nightly --force`."
        if suspect and len(fresh) < checks.ENOUGH:
            return refusal(f"The labels that were held still wait for more evidence. {remedy}", suspect)
        if objection := checks.surprise(task, model, fresh):
            if not suspect or fresh.rows["y"].n_unique() == 1:
                finding = f"Held, because {objection}. Check what the bot reports. {remedy}"
                return refusal(finding, (suspect[0] if suspect else seen_to, last))
            findings.append("new labels confirm the change that was held")
        elif suspect:
            aside = (*aside, suspect)
            before, labelled = len(labelled), _without(labelled, aside)
            findings.append(f"{before - len(labelled):,} broken labels set aside")
        passed, comparison = checks.held_out(task, model, labelled, seen_to)
        if not passed:
            return refusal(
                f"The candidate is worse: {comparison}. Look at the latest labels, or use `nightly --force`.", suspect
            )
        findings.append(comparison)
    return Trained(Check(task.point, True, len(labelled), "; ".join(findings)), task.fit(labelled), last, aside)


_REVIEWED = pl.col("source") == "reviewed"


def _without(table: Table, stretches: tuple[Stretch, ...]) -> Table:
    for after, last in stretches:
        table = table.filter(~pl.col("position").is_between(after, last, "right") | _REVIEWED)
    return table
