"""Training: label the log, screen the new labels, fit, check, and publish one immutable version."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

import polars as pl

from nightly.evidence.log import read_log
from nightly.labelling import stretches
from nightly.labelling.decision_table import Decisions
from nightly.partitions import totals
from nightly.training import changes
from nightly.training.remains import Remains
from nightly.training.runs import Run, last_run, record
from nightly.training.screening import Screening, within
from nightly.training.trainer import Judge, Refusal, Trainer, trainers
from recovery.deployment import Deployment
from recovery.events import SetAside
from recovery.log import records
from recovery.models.format import Check, Model, Provenance, Version
from recovery.models.renames import renamed
from recovery.protocol.messages import RECOVERY


@dataclass
class _Draft:
    """The next version, as far as it has got. It starts from what the serving one holds."""

    models: dict[str, Model] = field(default_factory=dict)
    learned_to: dict[str, int] = field(default_factory=dict)
    provenance: dict[str, Provenance] = field(default_factory=dict)
    is_new: bool = False

    def replace(
        self, trainer: Trainer, models: Mapping[str, Model], learned_to: int, provenance: Provenance
    ) -> None:
        """Puts in new models for all of a trainer's points."""
        self.models = {
            point: model for point, model in self.models.items() if point not in trainer.points
        }
        self.models.update(models)
        self.learned_to[trainer.name] = learned_to
        self.provenance[trainer.name] = provenance


class Training:
    """One run. Make it, and call `run`, with the nightly lock held."""

    def __init__(self, deployment: Deployment, force: bool) -> None:
        self._versions = deployment.versions
        self._store = deployment.store
        self._config = deployment.config
        self._force = force
        self._now = deployment.clock()
        self._last_run = last_run(self._store)
        self._serving = self._under_present_names(deployment.versions.serving())
        self._latest = self._under_present_names(deployment.versions.latest())
        self.log = read_log(self._store, self._config)
        """The labelled log, which stays up to date as stretches are set aside."""
        self._remains = Remains(lambda point: self.log[point])

    def run(self) -> Run:
        """Trains each kind of decision, and publishes a version if any has a new model."""
        self._log_stretches_of_format_1()
        warnings = self._overrule_last_run() if self._force else []
        self._follow_stretches()
        every = trainers(self._config)
        judges = {trainer.name: self._judge(trainer) for trainer in every}
        active = [trainer for trainer in every if trainer.has_decisions(self.log)]
        screenings = self._screen(active, judges)
        draft = self._first_draft()
        for trainer in every:
            self._unlearn(trainer, judges[trainer.name], draft)
        run = Run(
            time=self._now,
            labels=dict(
                sorted(totals.counts(self.log.totals.filter(point=RECOVERY), "label").items())
            ),
            checks=[
                self._train(trainer, judges[trainer.name], screenings[trainer.name], draft)
                for trainer in active
            ],
            suspects={
                name: screening.held for name, screening in screenings.items() if screening.held
            },
            warnings=warnings,
        )
        if draft.is_new or self._names_erased_levels(self._latest):
            self._publish(draft, run)
        record(self._store, run)
        return run

    def _under_present_names(self, version: Version | None) -> Version | None:
        return version and renamed(version, self._config.renames)

    def _log_stretches_of_format_1(self) -> None:
        if not (latest := self._latest):
            return
        logged = [
            (e.point, e.positions) for e in records.notices(self._store) if isinstance(e, SetAside)
        ]
        for point, found in latest.set_aside.items():
            for positions in (positions for positions in found if (point, positions) not in logged):
                sources = _sources_up_to(positions[0], [self.log[point]])
                stretches.set_aside(
                    self._store,
                    latest.created,
                    by="job",
                    sources=sources,
                    point=point,
                    positions=positions,
                )

    def _overrule_last_run(self) -> list[str]:
        """Takes back what the last run set aside.

        Older stretches have nothing to do with why one forces now.
        """
        warnings = []
        for stretch in stretches.in_force(records.notices(self._store)):
            if self._last_run and (stretch.by, stretch.time) == ("job", self._last_run.time):
                stretches.take_back(self._store, self._now, stretch.number)
                warnings.append(
                    f"Stretch {stretch.number}, which the last run set aside, counts again."
                )
        return warnings

    def _follow_stretches(self) -> None:
        if stretches.in_force(records.notices(self._store)) != self.log.stretches:
            del self.log  # So that the log is not in memory twice.
            self.log = read_log(self._store, self._config)

    def _judge(self, trainer: Trainer) -> Judge | None:
        """The serving models are fitted anew if a person has changed which labels count."""
        serving = self._serving
        if self._force or not serving or trainer.name not in serving.learned_to:
            return None
        learned_to = serving.learned_to[trainer.name]
        tables = [self.log[point] for point in trainer.points]
        provenance = serving.provenance.get(trainer.name) or Provenance(
            "", _sources_up_to(learned_to, tables), []
        )
        in_force = {stretch.number: stretch for stretch in self.log.stretches}
        added = [
            n
            for n, stretch in in_force.items()
            if stretch.by == "person" and n not in provenance.stretches
        ]
        disowned = self.log.totals.filter(
            pl.col("first_position") <= learned_to,
            pl.col("stretch").is_in(added),
            pl.col("point").is_in(trainer.points),
        )
        if (
            len(disowned)
            or {*provenance.stretches} - in_force.keys()
            or provenance.undone != self.log.undone
        ):
            learned = {
                point: table.filter(pl.col("position") <= learned_to)
                for point, table in trainer.labelled(self.log).items()
            }
            models: Mapping[str, Model] = {}
            with suppress(Refusal):
                models = trainer.train(self.log, learned, None, force=True).models
            return Judge(models, learned_to, provenance.sources, is_refitted=True)
        return Judge(serving.models, learned_to, provenance.sources)

    def _screen(
        self, active: list[Trainer], judges: Mapping[str, Judge | None]
    ) -> dict[str, Screening]:
        held = self._last_run.suspects if self._last_run else {}
        screenings = {trainer.name: Screening() for trainer in active}
        for trainer in active:
            if judge := judges[trainer.name]:
                screenings[trainer.name] = trainer.screen(self.log, judge, held.get(trainer.name))
                for positions in screenings[trainer.name].broken:
                    stretches.set_aside(
                        self._store,
                        self._now,
                        by="job",
                        sources=judge.sources,
                        point=trainer.name,
                        positions=positions,
                    )
        self._follow_stretches()
        return screenings

    def _first_draft(self) -> _Draft:
        if not (serving := self._serving):
            return _Draft()
        return _Draft(self._forgetting(serving), dict(serving.learned_to), dict(serving.provenance))

    def _unlearn(self, trainer: Trainer, judge: Judge | None, draft: _Draft) -> None:
        """Models that rest on labels now set aside must go, even if no new ones pass."""
        if judge and judge.is_refitted:
            provenance = self._provenance("", judge.sources)
            draft.replace(trainer, judge.models, judge.learned_to, provenance)
            published = self._latest and self._latest.provenance.get(trainer.name)
            basis = published and (published.stretches, published.undone)
            draft.is_new |= basis != (provenance.stretches, provenance.undone)

    def _provenance(self, fingerprint: str, sources: list[str]) -> Provenance:
        in_force = [stretch.number for stretch in self.log.stretches]
        return Provenance(fingerprint, sources, in_force, self.log.undone)

    def _train(
        self, trainer: Trainer, judge: Judge | None, screening: Screening, draft: _Draft
    ) -> Check:
        """Puts the trainer's models into the draft, if they pass."""
        labelled = trainer.labelled(self.log)
        if first := screening.doubtful_from:
            labelled = {
                point: table.filter(pl.col("position") < first) for point, table in labelled.items()
            }
        rows = sum(map(len, labelled.values()))
        if screening.objection:
            return Check(trainer.name, False, rows, screening.objection)
        fingerprint = trainer.fingerprint(self.log, labelled)
        if latest := self._already_trained(trainer, fingerprint):
            models = {
                point: model
                for point, model in self._forgetting(latest).items()
                if point in trainer.points
            }
            finding = f"nothing new since version {latest.number}"
        else:
            try:
                models, finding = trainer.train(self.log, labelled, judge, self._force)
            except Refusal as refusal:
                return Check(trainer.name, False, rows, str(refusal))
            draft.is_new = True
        learned_to = max(table.rows["position"][-1] for table in labelled.values() if len(table))
        sources = _sources_up_to(learned_to, [*labelled.values()])
        draft.replace(trainer, models, learned_to, self._provenance(fingerprint, sources))
        return Check(
            trainer.name, True, rows, "; ".join([*self._remarks(trainer, screening), finding])
        )

    def _already_trained(self, trainer: Trainer, fingerprint: str) -> Version | None:
        """Gives the newest version, if it is intact and was trained on just the same."""
        latest = self._latest
        if (
            latest
            and latest.number == self._versions.numbers()[-1]
            and trainer.name in latest.provenance
        ):
            return latest if latest.provenance[trainer.name].fingerprint == fingerprint else None
        return None

    def _remarks(self, trainer: Trainer, screening: Screening) -> list[str]:
        remarks = ["new labels confirm the change that was held"] if screening.confirmed else []
        for stretch in screening.broken:
            broken = self.log[trainer.name].rows.filter(within(stretch), label="set_aside")
            remarks.append(f"{len(broken):,} broken labels set aside")
        if screening.doubtful_from:
            remarks.append("the newest labels look inverted, and wait for the next run")
        return remarks

    def _forgetting(self, version: Version) -> dict[str, Model]:
        """Gives a version's models without the category levels and the phrases that were erased."""
        return {
            point: model.forgetting(partial(self._remains.lacks, point))
            for point, model in version.models.items()
        }

    def _names_erased_levels(self, version: Version | None) -> bool:
        return version is not None and self._forgetting(version) != version.models

    def _publish(self, draft: _Draft, run: Run) -> None:
        version = Version(
            number=max(self._versions.numbers(), default=0) + 1,
            created=run.time,
            checks=run.checks,
            changes=[],
            learned_to=draft.learned_to,
            provenance=draft.provenance,
        ).with_models(draft.models)
        before = self._serving and self._serving.with_models(self._forgetting(self._serving))
        version.changes = changes.between(before, version)
        self._versions.publish(version)
        run.published = True
        run.version = version.number
        run.changes = version.changes
        run.held_at = self._versions.held()


def _sources_up_to(position: int, tables: list[Decisions]) -> list[str]:
    """Gives the sources of labels up to there, but for people's.

    Where all have expired, it assumes the usual.
    """
    learned = (pl.col("position") <= position) & pl.col("y").is_not_null()
    found = {source for table in tables for source in table.rows.filter(learned)["source"].unique()}
    return sorted(found - {"reviewed"}) if found else ["automatic"]
