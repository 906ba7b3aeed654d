"""One server for as long as a session is loaded: starting it, its state, and starting it again."""

import asyncio
import contextlib
import enum
import importlib
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from pillion.agent.features.mcp.catalog import Catalog, Forgotten
from pillion.config.servers import ServerSpec
from pillion.errors import PillionError
from pillion.process import find_program, inherited
from pillion.tasks import Signal, Tasks, wait_for_event

if TYPE_CHECKING:
    from pillion.agent.features.mcp.connection import ServerConnection

T = TypeVar("T")

_TIME_TO_START = 30.0
_TIME_FOR_A_CALL = 3600.0
_BETWEEN_LISTINGS = 0.05
_MAX_REMARK_LENGTH = 300
_MIN_SECRET_LENGTH = 6

_connections = Tasks()  # Closing one takes a moment, and so outlasts its server.


class Status(enum.StrEnum):
    PENDING = "pending"
    CONNECTED = "connected"
    FAILED = "failed"


class _Run:
    """One attempt at a connection."""

    def __init__(self) -> None:
        self.link: ServerConnection | None = None
        self.failure = ""
        self.last_words = ""
        self.began = asyncio.Event()  # The SDK is loaded, and the rest is the server's time.
        self.began_at = 0.0
        self.settled = asyncio.Event()
        self.ended: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
        self.is_stale = asyncio.Event()
        self.was_asked = False
        self.listing = asyncio.Lock()


class Server:
    def __init__(self, spec: ServerSpec, environment: Mapping[str, str]) -> None:
        self.spec = spec
        self.offer = Catalog()  # It outlasts a failure, so that a call can start the server again.
        self.changed: Signal[[Server]] = Signal()
        self.next_environment = environment  # For its next start.
        self._begin()

    @property
    def status(self) -> Status:
        return Status.FAILED if self._run.failure else Status.CONNECTED if self._run.link else Status.PENDING

    @property
    def failure(self) -> str:
        """For the user. The model is not given a server's stderr."""
        last = self._run.last_words.splitlines()[-1:]
        unset = [
            name for name, has_default in self.spec.variables().items() if not (has_default or name in self._known)
        ]
        hint = f" (not set: {', '.join(unset)})" if unset else ""
        hint += ". Until `pillion trust` it starts outside the project" * self.spec.is_kept_out
        return self._run.failure and ": ".join([self._run.failure, *last])[:_MAX_REMARK_LENGTH].rstrip(".") + hint

    def restart(self) -> None:
        self.stop()
        self._begin()
        self.changed(self)

    def stop(self) -> None:
        self._end(self._run, "it was stopped")

    async def settle(self, within: float | None = None) -> None:
        """Until it is connected or has failed, but for no longer than `within` from its start."""
        await (run := self._run).began.wait()
        await wait_for_event(run.settled, None if within is None else max(run.began_at + within - time.monotonic(), 0))

    async def catch_up(self, within: float, *, anyway: bool = False) -> None:
        """Take in a change of tools. Many servers make one during a call, and never announce it."""
        if (run := self._run).link:
            if anyway or run.was_asked:
                run.was_asked = False
                run.is_stale.set()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(asyncio.shield(_connections.start(self._list_again(run))), within)

    async def ask(self, request: Callable[["ServerConnection"], Awaitable[T]], seconds: float | None = None) -> T:
        """A server that has failed is started again. A request that may have reached it is never sent twice."""
        seconds = seconds or self.spec.timeout or seconds_in(self._environment, "MCP_TOOL_TIMEOUT", _TIME_FOR_A_CALL)
        if self.status is Status.FAILED:
            self.restart()
        await self.settle()
        self._run.was_asked = True
        try:
            try:
                return await self._send(run := self._run, request, seconds)
            except Forgotten:
                if run is self._run:
                    self.restart()
                await self.settle()
                return await self._send(self._run, request, seconds)
        except PillionError as error:
            raise PillionError(f"the MCP server {self.spec.name}: {self._redacted(str(error))}.") from None

    async def _send(self, run: _Run, request: Callable[["ServerConnection"], Awaitable[T]], seconds: float) -> T:
        if run.failure or not run.link:
            raise PillionError(f"{run.failure or 'it is starting'}, so nothing was sent")
        asking: asyncio.Future[T] = asyncio.ensure_future(request(run.link))
        try:
            await asyncio.wait([asking, run.ended], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
            if asking.done() and not (asking.exception() and run.failure):
                return asking.result()
            raise PillionError(f"{run.failure or f'it gave no answer in {seconds:g} s'}, so the outcome is unknown")
        finally:
            asking.cancel()

    def _begin(self) -> None:
        self._environment = {**self.next_environment, "CLAUDE_PROJECT_DIR": str(self.spec.folder)}
        # The model's key goes to a program that is set up to get it, and never to an address.
        self._known = inherited(self._environment) if self.spec.url else self._environment
        self._run = run = _Run()
        _connections.start(self._serve(run))

    def _end(self, run: _Run, failure: str, last_words: str = "") -> bool:
        """The first cause is the one that counts."""
        if run.failure:
            return False
        run.failure, run.last_words = self._redacted(failure), self._redacted(last_words)
        run.ended.set_result(None)
        run.began.set()
        run.settled.set()
        return True

    async def _serve(self, run: _Run) -> None:
        def lost(failure: str, last_words: str = "") -> None:
            if self._end(run, failure, last_words):
                self.changed(self)

        spec, environment = self.spec.expanded(self._known), inherited(self._environment)
        patience, tasks = seconds_in(environment, "MCP_TIMEOUT", _TIME_TO_START), Tasks()
        try:
            if (
                spec.words
                and "/" not in spec.words[0]
                and not find_program(spec.words[0], environment | dict(spec.env))
            ):
                raise PillionError(f"there is no program called {self.spec.words[0]!r} on PATH")
            await asyncio.to_thread(importlib.import_module, "pillion.agent.features.mcp.connection")
            if not run.failure:
                run.began_at = time.monotonic()
                run.began.set()
                connection = _connections.start(self._connect(run, spec, environment, lost))
                if not await wait_for_event(run.settled, patience):
                    lost(f"it was not ready in {patience:g} s. MCP_TIMEOUT gives it more, in milliseconds")
                tasks.start(self._follow(run))
                await asyncio.wait([run.ended])
                if not run.link:
                    connection.cancel()
        except PillionError as error:
            lost(str(error))
        finally:
            tasks.cancel()

    async def _connect(
        self, run: _Run, spec: ServerSpec, environment: Mapping[str, str], lost: Callable[[str, str], None]
    ) -> None:
        from pillion.agent.features.mcp.connection import connect

        try:
            async with connect(spec, environment, run.is_stale.set, lost) as link:
                offer = await link.offer()
                if not run.failure:
                    self.offer, run.link = offer, link
                    run.settled.set()
                    self.changed(self)
                    await asyncio.wait([run.ended])
        except PillionError as error:
            lost(str(error).rstrip("."), "")

    async def _follow(self, run: _Run) -> None:
        while run.link:
            await run.is_stale.wait()
            await self._list_again(run)
            await asyncio.sleep(_BETWEEN_LISTINGS)

    async def _list_again(self, run: _Run) -> None:
        async with run.listing:
            if run.is_stale.is_set():
                run.is_stale.clear()
                with contextlib.suppress(PillionError):
                    self.offer = await self._send(run, lambda link: link.offer(), _TIME_TO_START)
                    self.changed(self)

    def _redacted(self, text: str) -> str:
        """Servers and libraries quote what they were given, and an environment is never stored."""
        spec = self.spec.expanded(self._known)
        named = [self._known.get(name, "") for name in self.spec.variables() if name != "CLAUDE_PROJECT_DIR"]
        given = [part for _, value in (*spec.env, *spec.headers) for part in (value, value.rpartition(" ")[2])]
        for secret in sorted({*named, *given, spec.url.partition("?")[2]}, key=len, reverse=True):
            text = text.replace(secret, "[hidden]") if len(secret) >= _MIN_SECRET_LENGTH else text
        return text


def seconds_in(environment: Mapping[str, str], name: str, usual: float) -> float:
    """Claude Code's variables count milliseconds."""
    value = environment.get(name, "").strip()
    return int(value) / 1000 if value.isascii() and value.isdecimal() and len(value) < 13 else usual
