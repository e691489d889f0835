"""What the nightly job asks of each kind of decision."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from importlib.metadata import version as release
from math import inf
from typing import NamedTuple

import msgspec
import polars as pl

from nightly.labelling.decision_table import Decisions
from nightly.partitions.log import Log
from nightly.training.screening import Screening, Stretch
from recovery.config.compiled import Config
from recovery.ids import fingerprint
from recovery.models.format import Model
from recovery.points.kinds import every_kind, kind_of, module_of


class Refusal(Exception):
    """No model may be published. The message says why, and what to do."""


class Judge(NamedTuple):
    """The serving models of one kind, against which new labels and models are checked."""

    models: Mapping[str, Model]
    learned_to: int
    sources: list[str]
    """Of the labels that they learned from, but for people's."""
    is_refitted: bool = False
    """These stand in for serving models that rest on labels which no longer count."""


class Trained(NamedTuple):
    """New models by point, and what their check found."""

    models: dict[str, Model]
    finding: str


class Trainer(ABC):
    """Trains the models of one kind of decision, which passes or fails its check as a whole.

    Its module offers it under the name `TRAINER`.
    """

    name: str

    def __init__(self, config: Config, points: list[str]) -> None:
        self.config = config
        self.points = points

    @abstractmethod
    def settings(self) -> object:
        """Gives the parts of the config that bear on the models."""

    @abstractmethod
    def train(
        self, log: Log, labelled: Mapping[str, Decisions], judge: Judge | None, force: bool
    ) -> Trained:
        """Fits and checks the models, or raises a Refusal."""

    def has_decisions(self, log: Log) -> bool:
        """Says whether there is anything to report on."""
        return any(len(log[point]) for point in self.points)

    def labelled(self, log: Log) -> dict[str, Decisions]:
        """Gives, by point, the decisions to learn from."""
        return {point: log[point].filter(pl.col("y").is_not_null()) for point in self.points}

    def screen(self, log: Log, judge: Judge, held: Stretch | None) -> Screening:
        """Says which of the new labels to believe. By default, all."""
        return Screening()

    def basis(self, log: Log, labelled: Mapping[str, Decisions]) -> list[pl.DataFrame]:
        """Gives, as numbers, the decisions to learn from and all about them that can change."""
        reviewed = pl.col("source") == "reviewed"
        return [
            table.rows.select("position", "y", "weight", "ends_episode", reviewed, "sampled")
            for table in labelled.values()
        ]

    def fingerprint(self, log: Log, labelled: Mapping[str, Decisions]) -> str:
        """Sums up all that training depends on."""
        unsent = [sorted(table.unsent) for table in labelled.values()]
        setting = [release("recovery-bandit"), self.settings(), unsent]
        parts = [msgspec.json.encode(setting, order="sorted")]
        for frame in self.basis(log, labelled):
            parts += [
                column.cast(pl.Float64).fill_null(inf).to_numpy().tobytes() for column in frame
            ]
        return fingerprint(b"".join(parts))


def trainers(config: Config) -> list[Trainer]:
    """Gives a trainer for each kind of decision that the config has."""
    found = []
    for kind in every_kind():
        if points := [point for point in config.menus if kind_of(point) is kind]:
            found.append(module_of(kind, __package__).TRAINER(config, points))
    return found
