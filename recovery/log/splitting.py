"""Sorts the logged events of one `call_id` into calls, as the engine did when they arrived."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import attrgetter, sub

from recovery.calls import PAUSE, SILENCE, Arrival, Histories
from recovery.events import Corrected, Decided, Ended, Event, RefusedRequest, Turn, Utterance
from recovery.history import History
from recovery.protocol.messages import GROUNDING, RECOVERY

_UNDERSTOOD_AT = {RECOVERY: False, GROUNDING: True}
_TIME = attrgetter("time")


def split(events: list[Event]) -> list[list[Event]]:
    """Keeps the events in the order of the log. A correction goes with its decision."""
    if _is_plainly_one_call(events):
        return [events]
    calls = Histories()
    found: dict[int, tuple[History, list[Event]]] = {}
    call_of: dict[int, list[Event]] = {}
    of_decision: dict[str, list[Event]] = {}
    for event in _in_true_order(e for e in events if not isinstance(e, Corrected)):
        history = calls.admit(_arrival(event))
        _replay(event, history)
        _, call = found.setdefault(id(history), (history, []))
        call_of[id(event)] = call
        if isinstance(event, Decided):
            of_decision |= dict.fromkeys([event.id, *event.replaces], call)
    for event in events:
        if not isinstance(event, Corrected):
            call_of[id(event)].append(event)
        elif event.decision_id in of_decision:
            of_decision[event.decision_id].append(event)
    return [call for _, call in found.values()]


def stand_alone(events: list[Event]) -> bool:
    """Says whether events that follow a silence need nothing from before it to be split.

    Only a correction or a call's outcome can reach across a silence.
    """
    decisions = {event.id for event in events}
    if any(isinstance(e, Corrected) and e.decision_id not in decisions for e in events):
        return False
    openers = (min(call, key=_TIME) for call in split(events))
    return all(_arrival(opener).purpose not in ("end", "sequel") for opener in openers)


def differences(
    before: list[list[Event]], after: list[list[Event]]
) -> tuple[list[list[Event]], list[list[Event]]]:
    """Takes two splittings of the same objects, and gives the calls that only each one has."""
    earlier = {(*map(id, call),): call for call in before}
    later = {(*map(id, call),): call for call in after}
    return (
        [call for key, call in earlier.items() if key not in later],
        [call for key, call in later.items() if key not in earlier],
    )


def _in_true_order(requests: Iterable[Event]) -> Iterator[Event]:
    """Where the bot dates its requests, its own clock tells their order."""
    for are_dated, run in groupby(requests, lambda event: event.received is not None):
        arrived = [*run]
        yield from sorted(arrived, key=_TIME) if are_dated else arrived


def _is_plainly_one_call(events: list[Event]) -> bool:
    times = [*map(_TIME, events)]
    if not times or max(times) - min(times) > SILENCE or Ended in map(type, events[:-1]):
        return False
    if max(map(sub, times[1:], times), default=0) > PAUSE:
        return False
    return times[-1] == max(times) or not isinstance(events[-1], Ended)


def _arrival(event: Event) -> Arrival:
    if isinstance(event, Ended):
        return Arrival("end", event.time, event.turns)
    if not isinstance(event, Utterance) or event.why == "asked_again":
        return Arrival("sequel", event.time)
    turn = None if event.counted else event.turn
    if isinstance(event, Turn | RefusedRequest):
        is_dated = event.received is not None
        return Arrival("report", event.time, turn, event.turn_key, event.understood, is_dated)
    if event.point in _UNDERSTOOD_AT:
        return Arrival("decision", event.time, turn, event.turn_key)
    return Arrival("step", event.time)


def _replay(event: Event, history: History) -> None:
    if isinstance(event, Turn):
        history.report(event.turn, event.understood, event.turn_key)
    elif isinstance(event, Decided) and event.turn is not None and event.point in _UNDERSTOOD_AT:
        turn = history.decide(event.turn, _UNDERSTOOD_AT[event.point], event.turn_key)
        if event.point == RECOVERY:
            history.play(turn, event.action)
