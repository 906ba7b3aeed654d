"""One browser's connection: a greeting that pairs it or names its device, and then the session protocol."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from pydantic import Field, ValidationError
from websockets.asyncio.server import ServerConnection
from websockets.exceptions import ConnectionClosed

from pillion import __version__, dial
from pillion.errors import PillionError
from pillion.rpc import Method, Params, Peer

log = logging.getLogger("pillion")

BAD_GREETING, NOT_PAIRED, BAD_CODE, OTHER_PROTOCOL = 4400, 4401, 4403, 4426  # Close codes.
_GREETING_TIMEOUT = 10.0
_MAX_GREETING_LENGTH = 1000
_READING_TIMEOUT = 120.0
_MAX_IN_FLIGHT = 8  # Each may hold a reply that the device has not read.


@dataclass(frozen=True, slots=True)
class DeviceSession:
    name: str
    view_only: bool
    methods: Mapping[str, Method[Any]]
    leave: Callable[[], None]


class Authenticator(Protocol):
    def pair(self, code: str, name: str) -> str:
        """A new device's token."""

    def admit(self, token: str, cut: Callable[[], None]) -> DeviceSession | None:
        """`cut` is called if the device is revoked before it leaves."""


class _Greeting(Params):
    protocol: int
    token: str | None = None
    code: str | None = None
    name: str = ""


class _Welcome(Params):
    protocol: int = dial.PROTOCOL
    version: str = __version__
    name: str
    view_only: bool
    token: str | None = Field(repr=False)  # Only in answer to a code.


class _Cancel(Params):
    id: int | str


class DeviceConnection:
    def __init__(self, link: ServerConnection, door: Authenticator) -> None:
        self._link = link
        self._door = door
        self._methods: dict[str, Method[Any]] = {
            "ping": Method(Params, self._ping),
            "cancel": Method(_Cancel, self._cancel),
        }
        self._peer = Peer(self._send, self._methods, _MAX_IN_FLIGHT)
        self._listening: asyncio.Task[None] | None = None
        self.is_admitted = False

    async def run(self) -> None:
        with contextlib.suppress(ConnectionClosed):
            if welcomed := await self._greet():
                guest, welcome = welcomed
                self.is_admitted = True
                self._methods |= guest.methods
                self._listening = asyncio.create_task(self._listen(welcome))
                # With every request waiting, nothing reads, so the end of the link is watched for apart.
                closed = asyncio.create_task(self._link.wait_closed())
                try:
                    await asyncio.wait([self._listening, closed], return_when=asyncio.FIRST_COMPLETED)
                finally:
                    closed.cancel()
                    self._stop()
                    guest.leave()
                await self._turn_away(NOT_PAIRED, "this device was revoked.")

    def _stop(self) -> None:
        """At once, so that nothing which it has sent already is acted on."""
        self._peer.close()
        if self._listening:
            self._listening.cancel()

    async def _greet(self) -> tuple[DeviceSession, _Welcome] | None:
        try:
            async with asyncio.timeout(_GREETING_TIMEOUT):
                greeting = _Greeting.model_validate_json((await self._link.recv())[:_MAX_GREETING_LENGTH])
        except (TimeoutError, ValidationError):
            await self._turn_away(BAD_GREETING, "the first message must be a greeting.")
            return None
        if greeting.protocol != dial.PROTOCOL:
            await self._turn_away(OTHER_PROTOCOL, f"Pillion is now version {__version__}. Load the page again.")
            return None
        try:
            new = None if greeting.code is None else self._door.pair(greeting.code, greeting.name)
        except PillionError as error:
            await self._turn_away(BAD_CODE, str(error))
            return None
        if not (guest := self._door.admit(new or greeting.token or "", self._stop)):
            await self._turn_away(NOT_PAIRED, "this device is not paired, or was revoked.")
            return None
        return guest, _Welcome(name=guest.name, view_only=guest.view_only, token=new)

    async def _turn_away(self, code: int, reason: str) -> None:
        if not self.is_admitted:
            log.warning("the page refused a connection with code %d", code)
        try:
            async with asyncio.timeout(_GREETING_TIMEOUT):
                await self._link.close(code, reason.encode()[:120].decode(errors="ignore"))
        finally:
            self._link.transport.abort()

    async def _listen(self, welcome: _Welcome) -> None:
        with contextlib.suppress(ConnectionClosed):
            await self._send(welcome.model_dump_json())
            async for message in self._link:
                await self._peer.receive(message)

    async def _send(self, message: str) -> None:
        try:
            async with asyncio.timeout(_READING_TIMEOUT):
                await self._link.send(message)
        except (TimeoutError, ConnectionClosed):
            self._link.transport.abort()

    async def _ping(self, _: Params) -> None:
        """A browser's script cannot see WebSocket pings."""

    async def _cancel(self, params: _Cancel) -> None:
        self._peer.cancel(params.id)
