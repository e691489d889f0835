"""What labelling asks of each kind of decision."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

from nightly.labelling.call import Call
from nightly.labelling.labels import Label
from recovery.config.compiled import Config
from recovery.events import Decided, Outage

Labelled = Iterator[tuple[Decided, Label]]


class Rules(ABC):
    """Labels the decisions of one kind. Its module offers it under the name `RULES`."""

    stand_together = False
    """A call's labels are worth something only all together, so they are set aside as one."""

    def __init__(self, config: Config, outages: Sequence[Outage]) -> None:
        self._config = config
        self._outages = outages

    @abstractmethod
    def labels(self, decisions: Sequence[Decided], call: Call) -> Labelled:
        """Gives each of the call's decisions of this kind with its label."""
