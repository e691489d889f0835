import asyncio
from collections.abc import Mapping
from concurrent.futures import Future, wait
from typing import Any, Self

from recovery.client.connection import A, Connection, Question
from recovery.messages import Choice, Decision, EndReport, Grounding, RewardReport, TurnReport

Given = Mapping[str, object] | None


class _Reporter(Connection):
    """Reports return at once, in both clients. The options are those of `Engine`."""

    def observe(self, call_id: str, understood: bool, **options: Any) -> None:
        self._report(TurnReport, call_id, {"understood": understood, **options})

    def reward(self, call_id: str, reward: float = 0.0, **options: Any) -> None:
        self._report(RewardReport, call_id, {"reward": reward, **options})

    def end(self, call_id: str, **options: Any) -> None:
        self._report(EndReport, call_id, options)


class Client(_Reporter):
    def decide(self, call_id: str, features: Given = None, **options: Any) -> Decision:
        return self._await(self._ask(Decision, None, call_id, features, options))

    def ground(self, call_id: str, features: Given = None, **options: Any) -> Grounding:
        return self._await(self._ask(Grounding, None, call_id, features, options))

    def choose(self, point: str, call_id: str, features: Given = None, **options: Any) -> Choice:
        return self._await(self._ask(Choice, point, call_id, features, options))

    def flush(self, timeout: float = 10.0) -> bool:
        """True once every report so far is acknowledged or dropped."""
        return self._outbox.flush(timeout)

    def close(self, timeout: float = 10.0) -> None:
        self._close(timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _await(self, question: Question[A]) -> A:
        wait([question.reply], self._deadline)
        return self._conclude(question)


class AsyncClient(_Reporter):
    async def decide(self, call_id: str, features: Given = None, **options: Any) -> Decision:
        return await self._await(self._ask(Decision, None, call_id, features, options))

    async def ground(self, call_id: str, features: Given = None, **options: Any) -> Grounding:
        return await self._await(self._ask(Grounding, None, call_id, features, options))

    async def choose(self, point: str, call_id: str, features: Given = None, **options: Any) -> Choice:
        return await self._await(self._ask(Choice, point, call_id, features, options))

    async def flush(self, timeout: float = 10.0) -> bool:
        return await asyncio.to_thread(self._outbox.flush, timeout)

    async def close(self, timeout: float = 10.0) -> None:
        await asyncio.to_thread(self._close, timeout)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _await(self, question: Question[A]) -> A:
        try:
            async with asyncio.timeout(self._deadline):
                await asyncio.wrap_future(question.reply)
        except asyncio.CancelledError:  # The user barged in: whatever was decided will not be played.
            self._conclude(Question(question.kind, question.understood, question.body, Future()))
            raise
        except Exception:
            pass  # `_conclude` finds the failure in the reply.
        return self._conclude(question)
