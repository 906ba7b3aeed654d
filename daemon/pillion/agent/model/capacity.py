"""How much each model at an endpoint can read and write."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from pillion.agent.model.failures import Failure
from pillion.tasks import Tasks

_MAX_REPLY_TOKENS = 64_000  # Asking for more only leaves less of the window for the conversation.
_GRACE = 0.25
_BEFORE_ASKING_AGAIN = 60.0


@dataclass(frozen=True, slots=True)
class Capacity:
    max_tokens: int
    window: int | None


class Capacities:
    def __init__(self, describe: Callable[[str], Awaitable[object]]) -> None:
        self._describe = describe
        self._known: dict[str, Capacity] = {}
        self._asked: set[str] = set()
        self._pending: dict[str, asyncio.Task[None]] = {}
        self._tasks = Tasks()

    def of(self, model: str) -> Capacity:
        """What the endpoint said, or else a cautious guess."""
        if known := self._known.get(model):
            return known
        is_recent_claude = "claude-" in model and "claude-3" not in model
        return Capacity(32_000, 200_000) if is_recent_claude else Capacity(8192, None)

    def ask(self, model: str) -> None:
        if model not in self._asked:
            self._asked.add(model)
            self._pending[model] = self._tasks.start(self._learn(model))

    async def settled(self, model: str) -> Capacity:
        """Gives the question a moment to be answered, once."""
        if question := self._pending.pop(model, None):
            await asyncio.wait([question], timeout=_GRACE)
        return self.of(model)

    def close(self) -> None:
        self._tasks.cancel()

    async def _learn(self, model: str) -> None:
        try:
            description = await self._describe(model)
        except Failure as failure:
            if failure.may_pass:
                self._tasks.later(_BEFORE_ASKING_AGAIN, lambda: self._asked.discard(model))
            return
        if isinstance(description, dict):
            guess = self.of(model)
            max_tokens = _positive(description.get("max_tokens")) or guess.max_tokens
            window = _positive(description.get("max_input_tokens")) or guess.window
            self._known[model] = Capacity(min(max_tokens, _MAX_REPLY_TOKENS), window)


def _positive(value: object) -> int | None:
    return value if isinstance(value, int) and value > 0 else None
