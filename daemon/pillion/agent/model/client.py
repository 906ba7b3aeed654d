"""The model client: one reply for one request, however many attempts that takes."""

import asyncio
import itertools
from collections.abc import Callable, Mapping
from typing import Any

from pillion.agent.model.assembly import Assembly
from pillion.agent.model.body import encode, media_to_blame, thinking_in
from pillion.agent.model.capacity import Capacities
from pillion.agent.model.endpoint import Endpoint, find_endpoint, has_credential
from pillion.agent.model.failures import Failure, allowed_retries
from pillion.agent.model.prices import estimate_cost
from pillion.agent.model.reply import Progress, Reply, Request, Retrying
from pillion.store.secrets import StoredKey

_ALIASES = {"opus": "claude-opus-5-6", "sonnet": "claude-sonnet-5-6", "haiku": "claude-haiku-5-5"}
DEFAULT_MODEL = _ALIASES["sonnet"]
_OVERLOADS_BEFORE_FALLBACK = 3
_IDLE_LINES = 8


def resolve_model(name: str) -> str:
    return _ALIASES.get(name.strip().lower(), name.strip())


class _Line:
    """What the sessions that use one endpoint share. Making one blocks."""

    def __init__(self, endpoint: Endpoint) -> None:
        from pillion.agent.model.connection import Connection

        self.endpoint = endpoint
        self.connection = Connection(endpoint)
        self.capacities = Capacities(self.connection.describe)
        self.users = 0

    async def close(self) -> None:
        self.capacities.close()
        await self.connection.close()


class ModelClient:
    def __init__(self) -> None:
        self._lines: dict[Endpoint, _Line] = {}  # The one used last comes last.
        self._opening = asyncio.Lock()
        self._stored_key = StoredKey()
        self._refused: set[int] = set()

    async def reply(
        self, request: Request, environment: Mapping[str, str], on_progress: Callable[[Progress], None]
    ) -> Reply:
        line = await self._line(find_endpoint(environment, await self._login_key(environment)))
        line.users += 1
        try:
            return await self._persist(line, request, environment, on_progress)
        finally:
            line.users -= 1

    async def close(self) -> None:
        while self._lines:
            await self._lines.popitem()[1].close()

    async def _login_key(self, environment: Mapping[str, str]) -> str | None:
        if has_credential(environment):
            return None
        return self._stored_key.at_hand() or await asyncio.to_thread(self._stored_key.fetch, environment)

    async def _line(self, endpoint: Endpoint) -> _Line:
        if endpoint not in self._lines:
            async with self._opening:
                while len(idle := [line for line in self._lines.values() if not line.users]) > _IDLE_LINES:
                    await self._lines.pop(idle[0].endpoint).close()
                if endpoint not in self._lines:
                    self._lines[endpoint] = await asyncio.to_thread(_Line, endpoint)
        line = self._lines[endpoint] = self._lines.pop(endpoint)
        return line

    async def _persist(
        self, line: _Line, request: Request, environment: Mapping[str, str], on_progress: Callable[[Progress], None]
    ) -> Reply:
        model = resolve_model(request.model)
        fallback = resolve_model(request.fallback_model or request.model)
        caching = environment.get("DISABLE_PROMPT_CACHING", "").strip().lower() in ("", "0", "false", "no", "off")
        max_retries, overloads, room = allowed_retries(environment), 0, request.max_tokens
        for attempt in itertools.count(1):
            most = line.capacities.of(model).max_tokens
            max_tokens = min(most, room or most)
            body = encode(request, model=model, max_tokens=max_tokens, caching=caching, refused=self._refused)
            try:
                return await _attempt(line, model, body, on_progress)
            except Failure as caught:
                failure = caught
            overloads += failure.is_overload
            delay = failure.delay(attempt)
            if failure.is_unbound_thinking and (thinking := thinking_in(request) - self._refused):
                # The system prompt or tools changed under a resumed session, which would otherwise fail for ever.
                self._refused |= thinking
                max_retries, delay = max_retries + 1, 0
            elif failure.is_bad_media and (media := media_to_blame(request, failure.message_number, self._refused)):
                self._refused |= media  # It stays in the history, and would fail every later turn.
                max_retries, delay = max_retries + 1, 0
            elif attempt <= max_retries + 1 and (fewer := failure.most_tokens) and fewer < max_tokens:
                line.capacities.ask(model)  # Our guess was wrong, or the window is nearly full.
                room, delay = fewer, 0
            elif not failure.may_pass or attempt > max_retries:
                break
            elif (
                failure.is_overload and model != fallback and overloads >= min(_OVERLOADS_BEFORE_FALLBACK, max_retries)
            ):
                model, delay = fallback, 0
            on_progress(Retrying(attempt, max_retries, delay, failure.status, failure.describe(line.endpoint), model))
            await asyncio.sleep(delay)
        raise failure.explain(line.endpoint, model, attempt)


async def _attempt(line: _Line, model: str, body: bytes, on_progress: Callable[[Progress], None]) -> Reply:
    assembly = Assembly()

    def take(event: Any) -> None:
        line.capacities.ask(model)  # Only once the reply has begun, so that the question delays no request.
        if progress := assembly.take(event):
            on_progress(progress)

    await line.connection.stream(body, take)
    content, usage, author = assembly.content(), assembly.usage, assembly.model or model
    window = (await line.capacities.settled(model)).window
    cost = estimate_cost(author, usage, assembly.searches)
    return Reply(assembly.id, author, content, assembly.stop_reason, usage, cost, window, assembly.explanation)
