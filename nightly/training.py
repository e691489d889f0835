"""One supervised kind of decision, from its table to a checked model.

A stretch of labels that contradicts the serving model is first held. If the labels after it agree
with it, the world has changed and it is learned from. If they are normal again, it was a fault
and is set aside for good.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl

from nightly import checks
from nightly.log import Table
from nightly.tasks import Task
from recovery.model import Check, Regressions, Version

Stretch = tuple[int, int]
"""Log positions: after the first, up to and with the second."""

_IF_REAL = "If the change is real, it is learned once more labels confirm it, or with `nightly --force`."


class _Refusal(Exception):
    pass


@dataclass
class Training:
    """`run` leaves its results in the fields. `suspect` is the stretch that is being held, if one is."""

    task: Task
    suspect: Stretch | None
    set_aside: list[Stretch] = field(default_factory=list)
    model: Regressions | None = None
    learned_to: int = 0

    def run(self, table: Table, serving: Version | None, force: bool) -> Check:
        point = self.task.point
        self.set_aside = [*serving.set_aside.get(point, ())] if serving and not force else []
        labelled, finding = _without(self.task.labelled(table), self.set_aside), "forced" if force else "first model"
        try:
            if (objection := checks.one_sided(self.task, table, labelled)) and not (force and len(labelled)):
                raise _Refusal(objection)
            if serving and (model := self.task.model_in(serving)) and not force:
                settled = self._settle_suspicion(model, labelled, serving.learned_to[point])
                labelled = _without(labelled, self.set_aside)
                finding = settled + self._compare(model, labelled, serving.learned_to[point])
        except _Refusal as refusal:
            return Check(point, False, len(labelled), str(refusal))
        self.model, self.learned_to, self.suspect = self.task.fit(labelled), labelled.rows["position"][-1], None
        return Check(point, True, len(labelled), finding)

    def _settle_suspicion(self, model: Regressions, labelled: Table, seen_to: int) -> str:
        held = self.suspect
        fresh = labelled.filter((pl.col("position") > (held[1] if held else seen_to)) & _comparable(seen_to))
        if held and len(fresh) < checks.ENOUGH:
            raise _Refusal(f"The labels that were held still wait for more evidence. {_IF_REAL}")
        objection = checks.surprise(self.task, model, fresh)
        if objection and (not held or fresh.rows["y"].n_unique() == 1):
            self.suspect = (held[0] if held else seen_to, labelled.rows["position"][-1])
            raise _Refusal(f"Held, because {objection}. Check what the bot reports. {_IF_REAL}")
        if objection:
            return "new labels confirm the change that was held; "
        if held:
            self.set_aside.append(held)
            return f"{len(labelled) - len(_without(labelled, [held])):,} broken labels set aside; "
        return ""

    def _compare(self, model: Regressions, labelled: Table, seen_to: int) -> str:
        passed, comparison = checks.held_out(self.task, model, labelled, seen_to)
        if not passed:
            raise _Refusal(
                f"The candidate is worse: {comparison}. Look at the latest labels, or use `nightly --force`."
            )
        return comparison


def _comparable(seen_to: int) -> pl.Expr:
    """Labels that a model which learned to that position can judge: of a source that it knows, and not people's."""
    return (pl.col("position").min().over("source") <= seen_to) & (pl.col("source") != "reviewed")


def _without(table: Table, stretches: Sequence[Stretch]) -> Table:
    for after, last in stretches:
        table = table.filter(~(pl.col("position").is_between(after, last, "right") & _comparable(after)))
    return table
