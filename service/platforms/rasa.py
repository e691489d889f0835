"""Actions for a Rasa action server. Importing this module in an actions package registers them.

They keep nothing in slots, which a rewind would undo: everything is counted from the tracker's raw
events.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any

from rasa_sdk import Action, Tracker
from rasa_sdk.events import SlotSet, UserUtteranceReverted
from rasa_sdk.executor import CollectingDispatcher

from recovery.client import AsyncClient
from recovery.protocol.turns import Heard, short_id

RECOVER = "action_recover"
END = "action_recovery_end"
FALLBACK_INTENT = "nlu_fallback"
STRATEGY_SLOT = "recovery_strategy"

Event = dict[str, Any]


@cache
def client() -> AsyncClient:
    """Gives the one client, from RECOVERY_URL and RECOVERY_BOT_KEY."""
    return AsyncClient()


@dataclass
class _Session:
    call_id: str
    turns: list[Event]
    missed: set[int]
    """The numbers of the turns that this action has answered."""
    question: str | None

    @classmethod
    def of(cls, tracker: Tracker) -> "_Session":
        starts = [
            at
            for at, event in enumerate(tracker.events)
            if event.get("event") in ("session_started", "restart")
        ]
        events = tracker.events[max(starts, default=0) :]
        session = cls(
            short_id(f"{tracker.sender_id}@{events[0].get('timestamp') if events else ''}"),
            [],
            set(),
            None,
        )
        for event in events:
            if event.get("event") == "user":
                session.turns.append(event)
            elif event.get("event") == "action" and event.get("name") == RECOVER:
                session.missed.add(len(session.turns))
            elif event.get("event") == "bot" and len(session.turns) not in session.missed:
                session.question = event.get("text") or session.question
        return session


class ActionRecover(Action):  # type: ignore[misc]
    """Answers a turn that was not understood."""

    def name(self) -> str:
        """Gives the name that the domain lists."""
        return RECOVER

    async def run(
        self, dispatcher: CollectingDispatcher, tracker: Tracker, domain: dict[str, Any]
    ) -> list[Event]:
        """Asks for a decision, and utters its prompt."""
        session = _Session.of(tracker)
        message = tracker.latest_message
        flows = [
            frame.get("flow_id")
            for frame in tracker.stack or ()
            if not frame.get("flow_id", "pattern_").startswith("pattern_")
        ]
        state = (
            tracker.slots.get("requested_slot")
            or tracker.active_loop_name
            or (flows[-1] if flows else None)
        )
        heard = Heard(
            text=message.get("text") or "",
            confidence=_confidence(message),
            context={"state": state},
            slots={"question": session.question, **tracker.slots},
            language=tracker.slots.get("language"),
        )
        decision = await client().decide(
            session.call_id, turn=len(session.turns), spoken_only=True, **heard.as_decision()
        )
        dispatcher.utter_message(text=decision.prompt)
        rewind = (
            [UserUtteranceReverted()]
            if (message.get("intent") or {}).get("name") == FALLBACK_INTENT
            else []
        )
        # After the rewind, or the slot would be undone with the turn.
        return rewind + (
            [SlotSet(STRATEGY_SLOT, decision.strategy)] if STRATEGY_SLOT in tracker.slots else []
        )


class ActionRecoveryEnd(Action):  # type: ignore[misc]
    """Closes the session's call, which is when its last recovery gets a label."""

    def name(self) -> str:
        """Gives the name that the domain lists."""
        return END

    async def run(
        self, dispatcher: CollectingDispatcher, tracker: Tracker, domain: dict[str, Any]
    ) -> list[Event]:
        """Reports the turns that followed recoveries, and the end."""
        session = _Session.of(tracker)
        # A command such as /session_start or /restart is no answer to a prompt.
        while session.turns and (session.turns[-1].get("text") or "").startswith(
            ("/session_start", "/restart")
        ):
            session.turns.pop()
        for number, turn in enumerate(session.turns, 1):
            if number - 1 in session.missed and number not in session.missed:
                heard = Heard(turn.get("text") or "", _confidence(turn.get("parse_data") or {}))
                client().observe(session.call_id, True, turn=number, **heard.as_turn())
        if session.missed:
            client().end(
                session.call_id,
                turns=len(session.turns),
                hung_up=len(session.turns) in session.missed,
            )
        return []


def _confidence(message: Event) -> float | None:
    """The fallback intent's confidence is only the threshold. The real one is next in rank."""
    ranking = [message.get("intent") or {}, *(message.get("intent_ranking") or ())]
    return next(
        (
            intent.get("confidence")
            for intent in ranking
            if intent.get("name") not in (FALLBACK_INTENT, None)
        ),
        None,
    )
