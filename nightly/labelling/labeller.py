"""Labels the decisions of a call. Every reader of labels goes through this, so they all agree."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from msgspec.structs import replace

from nightly.labelling import stretches
from nightly.labelling.call import Call
from nightly.labelling.labels import Label
from nightly.labelling.outages import Outages
from nightly.labelling.rules import Labelled, Rules
from recovery.config.compiled import Config
from recovery.events import Corrected, Decided, Event, Moved, Outage
from recovery.log.imports import FinishedImports
from recovery.log.splitting import split
from recovery.points.kinds import every_kind, module_of

PositionOf = Callable[[Decided], int]


class Labeller:
    """It is made from the log's notices: the outages, finished imports and stretches set aside."""

    def __init__(self, config: Config, notices: Sequence[Event]) -> None:
        self.outages = [event for event in notices if isinstance(event, Outage)]
        outages = Outages(self.outages)
        self.stretches = stretches.in_force(notices)
        self.imports = FinishedImports(notices)
        self._rules: dict[str, Rules] = {
            kind.kind: module_of(kind, __package__).RULES(config, outages) for kind in every_kind()
        }

    def settings(self) -> object:
        """Gives the parts of the config that bear on the labels."""
        return {kind: rules.settings() for kind, rules in self._rules.items()}

    def current(self, of_one_id: list[Event]) -> list[Event]:
        """Leaves out what an unfinished or undone import brought, and what was stated anew."""
        if not batches(of_one_id):
            return of_one_id
        counted = [e for e in of_one_id if self.imports.include(getattr(e, "batch", None))]
        replaced = {id_ for event in counted for id_ in getattr(event, "replaces", ())}
        return [e for e in counted if e.id not in replaced and not isinstance(e, Moved)]

    def calls(self, of_one_id: list[Event]) -> list[list[Event]]:
        """Sorts the events that count into calls."""
        return split(self.current(of_one_id))

    def labels(self, call: Call, position_of: PositionOf) -> Labelled:
        """Gives each of the call's decisions with its label."""
        for kind, decisions in call.decisions.items():
            rules = self._rules[kind]
            labelled = rules.labels(decisions, call)
            if self.stretches:
                labelled = self._setting_aside([*labelled], position_of, rules.stand_together)
            if call.corrections or call.judgements:
                labelled = _reviewing(labelled, rules, call)
            yield from labelled

    def _setting_aside(
        self, labelled: list[tuple[Decided, Label]], position_of: PositionOf, as_one: bool
    ) -> Labelled:
        numbers = [self._stretch_of(decided, label, position_of) for decided, label in labelled]
        if as_one:
            numbers = [next(filter(None, numbers), None)] * len(numbers)
        for (decided, label), number in zip(labelled, numbers, strict=True):
            if number and label.y is not None:
                why = f"set aside with stretch {number}"
                label = Label("set_aside", why, source=label.source, stretch=number)
            yield decided, label

    def _stretch_of(self, decided: Decided, label: Label, position_of: PositionOf) -> int | None:
        for stretch in self.stretches:
            if stretches.covers(stretch, decided, position_of(decided), label.source):
                return stretch.number
        return None


def batches(events: Iterable[Event]) -> set[str]:
    """Names the imports that brought any of those events."""
    return {batch for event in events if (batch := getattr(event, "batch", None))}


def _reviewing(labelled: Labelled, rules: Rules, call: Call) -> Labelled:
    """A person's label replaces the automatic one, and a judge's stands beside it."""
    for decided, label in labelled:
        correction = _latest_on(decided, call.corrections)
        if correction and (reviewed := rules.reviewed(decided, correction)):
            label = replace(reviewed, automatic=label.y, sampled=correction.sampled)
        if judgement := _latest_on(decided, call.judgements):
            label = replace(label, judge=judgement.judge, judged=judgement.label)
        yield decided, label


def _latest_on(decided: Decided, by_id: Mapping[str, Corrected]) -> Corrected | None:
    """A row that was stated anew keeps the labels that were given to its earlier forms."""
    found = (by_id[id_] for id_ in (decided.id, *decided.replaces) if id_ in by_id)
    return max(found, key=lambda correction: correction.time, default=None)
