"""The token limits of each model at an endpoint."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from pillion.agent.model.failures import Failure
from pillion.tasks import Tasks

_MAX_REPLY_TOKENS = 64_000  # Asking for more only leaves less of the window for the conversation.
_LOOKUP_WAIT = 0.25
_RETRY_DELAY = 60.0


@dataclass(frozen=True, slots=True)
class Capacity:
    """A model's limits in tokens: `max_tokens` for one reply, and the context `window`, if that is known."""

    max_tokens: int
    window: int | None


class Capacities:
    """A cache of the limits of one endpoint's models, which is filled in the background.

    Not every gateway can describe its models, so there is always a guess to fall back on.
    """

    def __init__(self, describe: Callable[[str], Awaitable[object]]) -> None:
        self._describe = describe
        self._known: dict[str, Capacity] = {}
        self._asked: set[str] = set()
        self._pending: dict[str, asyncio.Task[None]] = {}
        self._tasks = Tasks()

    def of(self, model: str) -> Capacity:
        """The limits that the endpoint reported for a model, or else a cautious guess."""
        if known := self._known.get(model):
            return known
        is_recent_claude = "claude-" in model and "claude-3" not in model
        return Capacity(32_000, 200_000) if is_recent_claude else Capacity(8192, None)

    def ask(self, model: str) -> None:
        """Start looking up a model's limits, unless that has been done already."""
        if model not in self._asked:
            self._asked.add(model)
            self._pending[model] = self._tasks.start(self._look_up(model))

    async def settled(self, model: str) -> Capacity:
        """A model's limits, after a short wait for the lookup. Only the first caller after `ask` waits."""
        if lookup := self._pending.pop(model, None):
            await asyncio.wait([lookup], timeout=_LOOKUP_WAIT)
        return self.of(model)

    def close(self) -> None:
        self._tasks.cancel()

    async def _look_up(self, model: str) -> None:
        try:
            description = await self._describe(model)
        except Failure as failure:
            if failure.may_pass:
                self._tasks.later(_RETRY_DELAY, lambda: self._asked.discard(model))
            return
        if isinstance(description, dict):
            guess = self.of(model)
            max_tokens = _positive(description.get("max_tokens")) or guess.max_tokens
            window = _positive(description.get("max_input_tokens")) or guess.window
            self._known[model] = Capacity(min(max_tokens, _MAX_REPLY_TOKENS), window)


def _positive(value: object) -> int | None:
    return value if isinstance(value, int) and value > 0 else None
