"""Training for the kinds of decision that learn from a label on each decision."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from nightly.labelling.decision_table import Decisions
from nightly.learning import methods
from nightly.learning.profiles import profile
from nightly.partitions.log import Log
from nightly.training import checks
from nightly.training.screening import Screen, Screening, Stretch, within
from nightly.training.tasks import Task
from nightly.training.trainer import Judge, Refusal, Trained, Trainer
from recovery.config.compiled import Config
from recovery.models.format import Model, Regressions


class SupervisedTrainer(Trainer, Task):
    """Screens one point's labels, fits regressions, and compares them with the serving ones."""

    def __init__(self, config: Config, points: list[str]) -> None:
        super().__init__(config, points)
        [self.name] = points

    @abstractmethod
    def _model(self, regressions: Regressions, labelled: Decisions, every: Decisions) -> Model:
        """Completes this point's model, given its labelled decisions and all of them."""

    def _knows_action(self, regressions: Regressions) -> pl.Expr:
        return pl.lit(True)

    def has_decisions(self, log: Log) -> bool:
        return bool(len(self._decisions(log)))

    def labelled(self, log: Log) -> dict[str, Decisions]:
        return {self.name: self.usable(log[self.name])}

    def screen(self, log: Log, judge: Judge, held: Stretch | None) -> Screening:
        serving = self._regressions_of(judge)
        if not serving:
            return Screening()
        of_known_source = pl.col("source").is_in(judge.sources)
        still_labelled = of_known_source & pl.col("y").is_not_null()
        if held and log[self.name].rows.filter(within(held), still_labelled).is_empty():
            held = None  # Its labels have expired, or a person has dealt with them.
        is_judged = of_known_source & self._knows_action(serving)
        # It is the bot's reports that are screened, so reviews play no part on either side.
        usable = self.usable(log[self.name])
        reported = replace(usable, rows=usable.rows.with_columns(y=pl.coalesce("automatic", "y")))
        model = serving.at_automatic_level()
        return Screen(self, model, judge.learned_to, is_judged, self.config.zone).run(
            reported, held
        )

    def train(
        self, log: Log, labelled: Mapping[str, Decisions], judge: Judge | None, force: bool
    ) -> Trained:
        every = self._decisions(log)
        usable = labelled[self.name]
        objection = checks.one_sided(self, every, usable)
        if objection and not (force and len(usable)):
            raise Refusal(objection)
        finding = "forced" if force else self._compare(usable, judge)
        regressions = methods.fit(self.examples(usable), self.config.policy.method)
        regressions.profile = profile(regressions, usable.features)
        return Trained({self.name: self._model(regressions, usable, every)}, finding)

    def _compare(self, usable: Decisions, judge: Judge | None) -> str:
        serving = judge and self._regressions_of(judge)
        if not (judge and serving):
            return "no earlier model to compare with"
        passed, finding = checks.held_out(self, serving, usable, judge.learned_to)
        if not passed:
            remedy = "Look at the latest labels, or use `recovery nightly --force`."
            raise Refusal(f"The candidate is worse: {finding}. {remedy}")
        return finding

    def _regressions_of(self, judge: Judge) -> Regressions | None:
        model = judge.models.get(self.name)
        return model.regressions if model else None

    def _decisions(self, log: Log) -> Decisions:
        return log[self.name].filter(~pl.col("label").is_in(["none", "set_aside"]))
