"""What labelling asks of each kind of decision."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

from nightly.labelling.call import Call
from nightly.labelling.labels import Label
from nightly.labelling.outages import Outages
from recovery.config.compiled import Config
from recovery.events import Corrected, Decided

Labelled = Iterator[tuple[Decided, Label]]


class Rules(ABC):
    """Labels the decisions of one kind. Its module offers it under the name `RULES`."""

    stand_together = False
    """A call's labels are worth something only all together, so they are set aside as one."""

    def __init__(self, config: Config, outages: Outages) -> None:
        self._config = config
        self._outages = outages

    def settings(self) -> object:
        """Gives the parts of the config that bear on the labels. A change remakes them all."""
        return self._config.policy.success

    @abstractmethod
    def labels(self, decisions: Sequence[Decided], call: Call) -> Labelled:
        """Gives each of the call's decisions of this kind with its automatic label."""

    def reviewed(self, decided: Decided, correction: Corrected) -> Label | None:
        """Gives the label that a person's word makes, or None if the automatic one stands."""
        return None
