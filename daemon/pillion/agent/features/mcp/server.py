"""The life of one MCP server, for as long as a session is loaded.

A `Server` starts as soon as it is made. Each start is a `_Run`, which moves through the states of `Status`:

1. PENDING. The SDK is loaded, the program is started or its address dialled, and its catalog is listed.
2. CONNECTED. Requests can be sent. The catalog is listed again when the server announces a change, and on `catch_up`.
3. FAILED. The run could not start, took too long to start, lost its connection or was stopped. It can get here from
   either of the other states, and never leaves. The first cause is the one that is reported.

Nothing restarts a server in the background. `restart` replaces the run with a new one, when the user asks, when a
request finds the server failed, or when the server has forgotten its session. The catalog outlasts a failure, so the
model can still call a tool and thereby cause a restart.

The methods that await are given the run that they work on, so one that is late cannot disturb the run after it.
"""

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

_START_TIMEOUT = 30.0
_CALL_TIMEOUT = 3600.0
_LISTING_INTERVAL = 0.05
_MAX_REMARK_LENGTH = 300
_MIN_SECRET_LENGTH = 6

_connections = Tasks()  # Closing a connection takes a moment, so these tasks outlive their `Server`.


class Status(enum.StrEnum):
    """The state of a server's current run."""

    PENDING = "pending"
    CONNECTED = "connected"
    FAILED = "failed"


class _Run:
    """One start of a server, from the attempt to connect until the connection ends."""

    def __init__(self) -> None:
        self.connection: ServerConnection | None = None
        self.failure = ""  # Why the run ended. It is empty until then.
        self.stderr = ""  # What the program had printed when the run ended.
        self.sdk_loaded = asyncio.Event()  # Time limits count from here, so that they measure only the server.
        self.started_at = 0.0
        self.settled = asyncio.Event()  # The run has connected or failed.
        self.ended: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
        self.catalog_stale = asyncio.Event()
        self.has_had_request = False  # Since the last `catch_up`.
        self.listing_lock = asyncio.Lock()


class Server:
    """A configured MCP server, across its restarts. `changed` is signalled when its status or catalog changes."""

    def __init__(self, spec: ServerSpec, environment: Mapping[str, str]) -> None:
        self.spec = spec
        self.offer = Catalog()  # It outlasts a failure, so that a call can start the server again.
        self.changed: Signal[[Server]] = Signal()
        self.next_environment = environment  # For its next start.
        self._start_run()

    @property
    def status(self) -> Status:
        if self._run.failure:
            return Status.FAILED
        return Status.CONNECTED if self._run.connection else Status.PENDING

    @property
    def failure(self) -> str:
        """Why the server failed, or an empty string. This quotes its stderr, so only the user may see it."""
        if not self._run.failure:
            return ""
        last_line = self._run.stderr.splitlines()[-1:]
        text = ": ".join([self._run.failure, *last_line])[:_MAX_REMARK_LENGTH].rstrip(".")
        unset = [
            name
            for name, has_default in self.spec.variables().items()
            if not has_default and name not in self._expansion_variables
        ]
        if unset:
            text += f" (not set: {', '.join(unset)})"
        if self.spec.is_kept_out:
            text += ". Until `pillion trust` it starts outside the project"
        return text

    def restart(self) -> None:
        self.stop()
        self._start_run()
        self.changed(self)

    def stop(self) -> None:
        self._end_run(self._run, "it was stopped")

    async def settle(self, within: float | None = None) -> None:
        """Wait until the server has connected or failed, but only until `within` seconds after its start."""
        run = self._run
        await run.sdk_loaded.wait()
        remaining = None
        if within is not None:
            remaining = max(run.started_at + within - time.monotonic(), 0)
        await wait_for_event(run.settled, remaining)

    async def catch_up(self, within: float, *, anyway: bool = False) -> None:
        """Bring the catalog up to date, waiting for at most `within` seconds.

        Many servers change their tools during a call and never announce it. So the catalog is listed again if there has
        been a request since the last time, or if `anyway` is set.
        """
        run = self._run
        if not run.connection:
            return
        if anyway or run.has_had_request:
            run.has_had_request = False
            run.catalog_stale.set()
        refresh = _connections.start(self._refresh_catalog(run))
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(asyncio.shield(refresh), within)

    async def ask(self, request: Callable[["ServerConnection"], Awaitable[T]], seconds: float | None = None) -> T:
        """Run `request` on the connection, restarting the server first if it has failed.

        A request that the server may have acted on is never sent twice.
        """
        seconds = seconds or self.spec.timeout or seconds_in(self._environment, "MCP_TOOL_TIMEOUT", _CALL_TIMEOUT)
        if self.status is Status.FAILED:
            self.restart()
        await self.settle()
        run = self._run
        run.has_had_request = True
        try:
            try:
                return await self._send(run, request, seconds)
            except Forgotten:
                if run is self._run:  # Otherwise another request has restarted it already.
                    self.restart()
                await self.settle()
                return await self._send(self._run, request, seconds)
        except PillionError as error:
            raise PillionError(f"the MCP server {self.spec.name}: {self._redacted(str(error))}.") from None

    async def _send(self, run: _Run, request: Callable[["ServerConnection"], Awaitable[T]], seconds: float) -> T:
        if run.failure or not run.connection:
            raise PillionError(f"{run.failure or 'it is starting'}, so nothing was sent")
        response: asyncio.Future[T] = asyncio.ensure_future(request(run.connection))
        try:
            await asyncio.wait([response, run.ended], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
            if response.done() and not (response.exception() and run.failure):
                return response.result()
            cause = run.failure or f"it gave no answer in {seconds:g} s"
            raise PillionError(f"{cause}, so the outcome is unknown")
        finally:
            response.cancel()

    def _start_run(self) -> None:
        self._environment = {**self.next_environment, "CLAUDE_PROJECT_DIR": str(self.spec.folder)}
        # The settings may pass the model's key to a program by naming its variable, but never to a URL.
        self._expansion_variables = inherited(self._environment) if self.spec.url else self._environment
        self._run = _Run()
        _connections.start(self._supervise(self._run))

    def _end_run(self, run: _Run, failure: str, stderr: str = "") -> bool:
        """Mark a run as failed and wake all that wait for it. Returns False if it had already ended."""
        if run.failure:
            return False
        run.failure = self._redacted(failure)
        run.stderr = self._redacted(stderr)
        run.ended.set_result(None)
        run.sdk_loaded.set()
        run.settled.set()
        return True

    async def _supervise(self, run: _Run) -> None:
        """Start a run, hold it to the time limit for starting, and keep its catalog current until it ends."""

        def lost(failure: str, stderr: str = "") -> None:
            if self._end_run(run, failure, stderr):
                self.changed(self)

        spec = self.spec.expanded(self._expansion_variables)
        environment = inherited(self._environment)
        timeout = seconds_in(environment, "MCP_TIMEOUT", _START_TIMEOUT)
        tasks = Tasks()
        try:
            is_bare_name = bool(spec.words) and "/" not in spec.words[0]
            if is_bare_name and not find_program(spec.words[0], environment | dict(spec.env)):
                raise PillionError(f"there is no program called {self.spec.words[0]!r} on PATH")
            await asyncio.to_thread(importlib.import_module, "pillion.agent.features.mcp.connection")
            if run.failure:  # It was stopped while the SDK was loading.
                return
            run.started_at = time.monotonic()
            run.sdk_loaded.set()
            connecting = _connections.start(self._connect(run, spec, environment, lost))
            if not await wait_for_event(run.settled, timeout):
                lost(f"it was not ready in {timeout:g} s. MCP_TIMEOUT gives it more, in milliseconds")
            tasks.start(self._follow_changes(run))
            await asyncio.wait([run.ended])
            if not run.connection:  # An open connection closes itself when the run ends.
                connecting.cancel()
        except PillionError as error:
            lost(str(error))
        finally:
            tasks.cancel()

    async def _connect(
        self, run: _Run, spec: ServerSpec, environment: Mapping[str, str], lost: Callable[[str, str], None]
    ) -> None:
        """Open the connection, list the catalog, and hold the connection open until the run ends."""
        from pillion.agent.features.mcp.connection import connect

        try:
            async with connect(spec, environment, run.catalog_stale.set, lost) as connection:
                catalog = await connection.offer()
                if not run.failure:
                    self.offer = catalog
                    run.connection = connection
                    run.settled.set()
                    self.changed(self)
                    await asyncio.wait([run.ended])
        except PillionError as error:
            lost(str(error).rstrip("."), "")

    async def _follow_changes(self, run: _Run) -> None:
        while run.connection:
            await run.catalog_stale.wait()
            await self._refresh_catalog(run)
            await asyncio.sleep(_LISTING_INTERVAL)

    async def _refresh_catalog(self, run: _Run) -> None:
        async with run.listing_lock:
            if run.catalog_stale.is_set():
                run.catalog_stale.clear()
                with contextlib.suppress(PillionError):
                    self.offer = await self._send(run, lambda connection: connection.offer(), _START_TIMEOUT)
                    self.changed(self)

    def _redacted(self, text: str) -> str:
        """Hide the values that the server was given.

        Servers and libraries quote them in errors, which are stored, and an environment must never be stored.
        """
        spec = self.spec.expanded(self._expansion_variables)
        url_query = spec.url.partition("?")[2]
        secrets = {url_query}
        for name in self.spec.variables():
            if name != "CLAUDE_PROJECT_DIR":
                secrets.add(self._expansion_variables.get(name, ""))
        for _, value in (*spec.env, *spec.headers):
            last_word = value.rpartition(" ")[2]  # Such as the token in "Bearer TOKEN".
            secrets.update((value, last_word))
        for secret in sorted(secrets, key=len, reverse=True):
            if len(secret) >= _MIN_SECRET_LENGTH:
                text = text.replace(secret, "[hidden]")
        return text


def seconds_in(environment: Mapping[str, str], name: str, default: float) -> float:
    """Read one of Claude Code's timeout variables, which count milliseconds, as seconds."""
    value = environment.get(name, "").strip()
    return int(value) / 1000 if value.isascii() and value.isdecimal() and len(value) < 13 else default
