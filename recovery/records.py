"""Reports and corrections as records of the log."""

from collections.abc import Sequence
from typing import Any

from constraints import suggestion
from recovery import events
from recovery.errors import InvalidInput, NotFound
from recovery.events import Corrected, Decided, Ended, Event, Rewarded, Turn
from recovery.history import History
from recovery.messages import Correction, EndReport, Report, RewardReport
from recovery.setup import Setup
from recovery.store import Entry, Store
from recovery.store.contract import WRITE_PAGE


def entry(event: Event) -> Entry:
    """For an event that does not touch its call's history."""
    return Entry(event.id, event.call_id, events.encode(event))


def of_report(report: Report, stamp: dict[str, Any], history: History, keep_text: bool) -> Event:
    if isinstance(report, RewardReport):
        return Rewarded(
            reward=report.reward, ends_episode=report.ends_episode, played_fallback=report.played_fallback, **stamp
        )
    if isinstance(report, EndReport):
        return Ended(turns=report.turns, hung_up=report.hung_up, success=report.success, reward=report.reward, **stamp)
    return Turn(
        turn=history.report(report.turn, report.understood),
        counted=report.turn is None,
        understood=report.understood,
        confidence=report.confidence,
        denies_previous=report.denies_previous,
        previous_state=report.previous_state,
        played_fallback=report.played_fallback,
        text=report.text if keep_text else None,
        **stamp,
    )


def find(store: Store, ids: Sequence[str]) -> dict[str, bytes]:
    """Of any number of ids, a page at a time."""
    pages = (store.find(ids[start : start + WRITE_PAGE]) for start in range(0, len(ids), WRITE_PAGE))
    return {id_: body for page in pages for id_, body in page.items()}


def decisions(store: Store, ids: Sequence[str]) -> list[Decided]:
    bodies, found = find(store, ids), []
    for id_ in ids:
        if id_ not in bodies or not isinstance(event := events.decoder.decode(bodies[id_]), Decided):
            raise NotFound(f"There is no decision with the `decision_id` `{id_[:200]}`. Check the id.")
        found.append(event)
    return found


def correct(store: Store, setup: Setup, corrections: Sequence[Correction], now: float) -> None:
    """Checks every correction before it logs any."""
    for correction in corrections:
        if correction.state:
            require_state(setup, "state", correction.state)
    entries = [
        entry(
            Corrected(id=events.new_id(), time=now, call_id=d.call_id, decision_id=d.id, label=c.label, state=c.state)
        )
        for c, d in zip(corrections, decisions(store, [c.decision_id for c in corrections]), strict=True)
    ]
    for start in range(0, len(entries), WRITE_PAGE):
        store.append(entries[start : start + WRITE_PAGE])


def require_state(setup: Setup, field: str, state: str) -> None:
    states = setup.config.grounding.states if setup.config.grounding else []
    if state not in states:
        remedy = suggestion(state, states) or " List it in `states` under [grounding]."
        raise InvalidInput(f"`{field}` names `{state}`, which is not a grounding state.{remedy}")
