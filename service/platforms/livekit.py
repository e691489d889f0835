"""Recovery for a LiveKit agent, from its `on_user_turn_completed` hook."""

import logging
from collections.abc import Mapping

from livekit.agents import (
    AgentSession,
    ChatContext,
    ChatMessage,
    CloseEvent,
    CloseReason,
    StopResponse,
)

from recovery.client import AsyncClient
from recovery.protocol.messages import Decision
from recovery.protocol.turns import Heard

_logger = logging.getLogger("recovery.client")


class Recovery:
    """One for each session. It reports the call's end when the session closes."""

    def __init__(
        self, session: AgentSession, client: AsyncClient, call_id: str, min_confidence: float = 0.4
    ) -> None:
        self._session = session
        self._client = client
        self._call_id = call_id
        self._min_confidence = min_confidence
        self.last: Decision | None = None
        """The decision about the latest turn, if it was not understood.

        Its `ends_call` is the agent's to act on.
        """
        session.on("close", self._closed)

    async def on_turn(
        self,
        turn_ctx: ChatContext,
        message: ChatMessage,
        *,
        understood: bool | None = None,
        features: Mapping[str, object] | None = None,
        slots: Mapping[str, object] | None = None,
        language: str | None = None,
    ) -> None:
        """Raises only StopResponse, once it has spoken. Any other error would drop the turn."""
        try:
            # One that was not reported arrives as 0.0.
            confidence = message.transcript_confidence or None
            heard = Heard(
                message.text_content or "",
                confidence,
                understood,
                features or {},
                slots or {},
                language,
            )
            spoke = await self._answer(turn_ctx, heard)
        except Exception:
            _logger.exception("Recovery failed, so the agent answers this turn as usual")
            return
        if spoke:
            raise StopResponse

    async def _answer(self, turn_ctx: ChatContext, heard: Heard) -> bool:
        self.last = None
        if heard.is_understood(self._min_confidence):
            self._client.observe(self._call_id, True, **heard.as_turn())
            return False
        self.last = decision = await self._client.decide(self._call_id, **heard.as_decision())
        if not decision.prompt:
            return False
        if decision.instruction:
            turn_ctx.add_message(role="system", content=decision.prompt)
            return False
        self._session.say(decision.prompt)
        return True

    def _closed(self, event: CloseEvent) -> None:
        self._client.end(
            self._call_id, hung_up=event.reason == CloseReason.PARTICIPANT_DISCONNECTED
        )
