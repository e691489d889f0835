"""The kinds of decision that learn from a label on each decision: recovery and grounding."""

from abc import abstractmethod
from collections.abc import Mapping

import polars as pl

from nightly import checks, utilities
from nightly.log import Log, Table
from nightly.screening import Screen, Screening, Stretch, within
from nightly.tasks import GroundingTask, RecoveryTask, Task
from nightly.trainer import Judge, Refusal, Trained, Trainer
from recovery import config
from recovery.model import GroundingModel, Model, Regressions
from recovery.setup import Setup


class SupervisedTrainer(Trainer):
    """Screens the labels of one point, fits regressions to them, and compares those with the serving ones."""

    def __init__(self, task: Task) -> None:
        self.name = task.point
        self.points = [task.point]
        self._task = task
        self._config = task.setup.config

    @abstractmethod
    def _regressions(self, model: Model | None) -> Regressions | None:
        """Gives the regressions in this point's model."""

    @abstractmethod
    def _model(self, regressions: Regressions, decisions: Table) -> Model:
        """Gives this point's model, of which the regressions are a part."""

    def _knows_action(self, regressions: Regressions) -> pl.Expr:
        return pl.lit(True)

    def has_decisions(self, log: Log) -> bool:
        return bool(len(self._decisions(log)))

    def labelled(self, log: Log) -> dict[str, Table]:
        return {self.name: self._task.labelled(log[self.name])}

    def screen(self, log: Log, judge: Judge, held: Stretch | None) -> Screening:
        if not (serving := self._regressions(judge.models.get(self.name))):
            return Screening()
        of_known_source = pl.col("source").is_in(judge.sources)
        if held and not len(log[self.name].rows.filter(within(held), of_known_source, pl.col("y").is_not_null())):
            held = None  # Its labels have expired, or a person has dealt with them.
        is_judged = of_known_source & self._knows_action(serving)
        screen = Screen(self._task, serving, judge.learned_to, is_judged, self._task.setup.zone)
        return screen.run(self.labelled(log)[self.name], held)

    def train(self, log: Log, labelled: Mapping[str, Table], judge: Judge | None, force: bool) -> Trained:
        decisions = self._decisions(log)
        table = labelled[self.name]
        objection = checks.one_sided(self._task, decisions, table)
        if objection and not (force and len(table)):
            raise Refusal(objection)
        finding = "forced" if force else "no earlier model to compare with"
        if judge and (serving := self._regressions(judge.models.get(self.name))):
            passed, finding = checks.held_out(self._task, serving, table, judge.learned_to)
            if not passed:
                raise Refusal(
                    f"The candidate is worse: {finding}. Look at the latest labels, or use `recovery nightly --force`."
                )
        return Trained({self.name: self._model(self._task.fit(table), decisions)}, finding)

    def _decisions(self, log: Log) -> Table:
        return log[self.name].filter(~pl.col("label").is_in(["none", "set_aside"]))


class RecoveryTrainer(SupervisedTrainer):
    """Learns each strategy's chance of success."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(RecoveryTask(setup))

    def settings(self) -> object:
        strategies = self._config.strategies
        wordings = {name: (strategies[name].prompt, strategies[name].was) for name in self._task.setup.strategies}
        return self._config.policy.method, self._config.features, wordings

    def _regressions(self, model: Model | None) -> Regressions | None:
        return model if isinstance(model, Regressions) else None

    def _model(self, regressions: Regressions, decisions: Table) -> Model:
        return regressions

    def _knows_action(self, regressions: Regressions) -> pl.Expr:
        return pl.col("action").is_in([*regressions.by_name])


class GroundingTrainer(SupervisedTrainer):
    """Learns the chance of each grounding state and, if asked to, the utilities."""

    def __init__(self, setup: Setup, grounding: config.Grounding) -> None:
        super().__init__(GroundingTask(setup))
        self._grounding = grounding

    def settings(self) -> object:
        declared = {name: action.utility for name, action in self._grounding.actions.items()}
        learned_from = declared if self._grounding.learn_utilities else None
        return self._config.policy.method, self._config.features, self._grounding.states, learned_from

    def basis(self, log: Log, labelled: Mapping[str, Table]) -> list[pl.DataFrame]:
        outcomes = self._decisions(log).rows.select("position", "call_success", "call_reward")
        return [*super().basis(log, labelled), *([outcomes] if self._grounding.learn_utilities else [])]

    def _regressions(self, model: Model | None) -> Regressions | None:
        return model.states if isinstance(model, GroundingModel) else None

    def _model(self, regressions: Regressions, decisions: Table) -> Model:
        if not self._grounding.learn_utilities:
            return GroundingModel(regressions, None)
        return GroundingModel(regressions, utilities.learn(self._grounding, decisions, regressions))
