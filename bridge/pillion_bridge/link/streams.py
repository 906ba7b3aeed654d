"""Many connections over one stream of frames."""

import asyncio
import base64
import contextlib
import socket
from collections.abc import Awaitable, Callable
from typing import Any

from pillion import limits
from pillion.tasks import Tasks
from pillion_bridge.link.remote_stub import CHUNK

Serve = Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]]

_MAX_STREAMS = 128


class _Writer(asyncio.StreamWriter):
    port = 0

    def get_extra_info(self, name: str, default: Any = None) -> Any:
        """A Host header is checked against the port that the agent dialled, which is the far end's."""
        return ("127.0.0.1", self.port) if name in ("sockname", "peername") else super().get_extra_info(name, default)


class Streams:
    """Each becomes a socket pair, so that its server gets real ends, resets and backpressure."""

    def __init__(self, say: Callable[..., Awaitable[None]]) -> None:
        self._say = say
        self._ends: dict[int, asyncio.StreamWriter] = {}
        self._tasks = Tasks()

    def close(self) -> None:
        self._tasks.cancel()
        for end in self._ends.values():
            end.transport.abort()

    async def open(self, id: int, port: int, serve: Serve) -> None:
        if id in self._ends or len(self._ends) >= _MAX_STREAMS:
            await self._say("close", id=id)
            return
        ours, theirs = socket.socketpair()
        self._tasks.start(_serve(theirs, port, serve))
        replies, self._ends[id] = await asyncio.open_connection(sock=ours)
        self._tasks.start(self._pass_back(id, replies))

    def take(self, id: int, encoded: str) -> None:
        """It never waits, so one agent that floods us holds up no other. It is cut off instead."""
        if (end := self._ends.get(id)) and not end.is_closing():
            end.write(base64.b64decode(encoded))
            if end.transport.get_write_buffer_size() > 2 * limits.MESSAGE_BYTES:
                end.transport.abort()

    def end(self, id: int) -> None:
        if end := self._ends.get(id):
            end.close()

    async def _pass_back(self, id: int, replies: asyncio.StreamReader) -> None:
        with contextlib.suppress(ConnectionError):
            while data := await replies.read(CHUNK):
                await self._say("data", id=id, text=base64.b64encode(data).decode())
        self._ends.pop(id).close()
        await self._say("close", id=id)


async def _serve(link: socket.socket, port: int, serve: Serve) -> None:
    loop, reader = asyncio.get_running_loop(), asyncio.StreamReader()
    transport, protocol = await loop.connect_accepted_socket(lambda: asyncio.StreamReaderProtocol(reader), link)
    writer = _Writer(transport, protocol, reader, loop)
    writer.port = port
    try:
        with contextlib.suppress(OSError):
            await serve(reader, writer)
    finally:
        writer.close()
