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
    """A writer that reports the far end's port as its own.

    The Host header is checked against the port that the agent connected to, which is the far end's.
    """

    port = 0

    def get_extra_info(self, name: str, default: Any = None) -> Any:
        if name in ("sockname", "peername"):
            return "127.0.0.1", self.port
        return super().get_extra_info(name, default)


class Streams:
    """The agents' connections on one link, by id.

    Each becomes a socket pair, so that the code that serves it gets a real end of stream, resets and backpressure.
    """

    def __init__(self, send_frame: Callable[..., Awaitable[None]]) -> None:
        self._send_frame = send_frame
        self._writers: dict[int, asyncio.StreamWriter] = {}
        self._tasks = Tasks()

    def close(self) -> None:
        self._tasks.cancel()
        for writer in self._writers.values():
            writer.transport.abort()

    async def open(self, id: int, port: int, serve: Serve) -> None:
        if id in self._writers or len(self._writers) >= _MAX_STREAMS:
            await self._send_frame("close", id=id)
            return
        ours, theirs = socket.socketpair()
        self._tasks.start(_serve(theirs, port, serve))
        replies, writer = await asyncio.open_connection(sock=ours)
        self._writers[id] = writer
        self._tasks.start(self._forward_replies(id, replies))

    def feed(self, id: int, encoded: str) -> None:
        """Deliver an agent's bytes. This never waits, so an agent that floods holds up no other, and is cut off."""
        writer = self._writers.get(id)
        if writer and not writer.is_closing():
            writer.write(base64.b64decode(encoded))
            if writer.transport.get_write_buffer_size() > 2 * limits.MESSAGE_BYTES:
                writer.transport.abort()

    def end(self, id: int) -> None:
        if writer := self._writers.get(id):
            writer.close()

    async def _forward_replies(self, id: int, replies: asyncio.StreamReader) -> None:
        with contextlib.suppress(ConnectionError):
            while data := await replies.read(CHUNK):
                await self._send_frame("data", id=id, text=base64.b64encode(data).decode())
        self._writers.pop(id).close()
        await self._send_frame("close", id=id)


async def _serve(sock: socket.socket, port: int, serve: Serve) -> None:
    loop = asyncio.get_running_loop()
    reader = asyncio.StreamReader()
    transport, protocol = await loop.connect_accepted_socket(lambda: asyncio.StreamReaderProtocol(reader), sock)
    writer = _Writer(transport, protocol, reader, loop)
    writer.port = port
    try:
        with contextlib.suppress(OSError):
            await serve(reader, writer)
    finally:
        writer.close()
