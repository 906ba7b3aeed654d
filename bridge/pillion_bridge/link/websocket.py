"""Claude Code's WebSocket, on a stream that came through a link and so has no listener here."""

import asyncio
import contextlib
from collections.abc import Callable

from websockets import Subprotocol
from websockets.frames import Frame, Opcode
from websockets.http11 import Request
from websockets.server import ServerProtocol

from pillion import limits
from pillion.rpc import Send
from pillion_bridge.claude.server import TOKEN_HEADER
from pillion_bridge.link.path_rewriter import PathRewriter
from pillion_bridge.mcp.loopback import refusal

_MCP = Subprotocol("mcp")
_HANDSHAKE_TIMEOUT = 30.0


async def serve_websocket(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, token: str, begin: Callable[[Send], PathRewriter]
) -> None:
    wire = ServerProtocol(
        select_subprotocol=lambda _, offered: _MCP if _MCP in offered else None, max_size=limits.MESSAGE_BYTES
    )

    async def flush() -> None:
        for data in wire.data_to_send():
            writer.write(data) if data else writer.close()
        with contextlib.suppress(ConnectionError):
            await writer.drain()

    async def send(message: str) -> None:
        if not writer.is_closing():
            wire.send_text(message.encode())
            await flush()

    async def read(patience: float | None) -> bytes:
        async with asyncio.timeout(patience):
            return await reader.read(limits.MB)

    agent, parts = None, []
    try:
        while data := await read(None if agent else _HANDSHAKE_TIMEOUT):
            wire.receive_data(data)
            await flush()
            for event in wire.events_received():
                if isinstance(event, Request):
                    port = writer.get_extra_info("sockname")[1]
                    refused = refusal(port, token, TOKEN_HEADER, event.headers.get_all)
                    response = wire.reject(refused[0], f"pillion: {refused[1]}.\n") if refused else wire.accept(event)
                    wire.send_response(response)
                    agent = begin(send) if response.status_code == 101 else None
                    await flush()
                elif agent and isinstance(event, Frame) and event.opcode in (Opcode.TEXT, Opcode.BINARY, Opcode.CONT):
                    parts.append(event.data)
                    if event.fin:
                        message, parts = b"".join(parts), []
                        await agent.receive(message)
    finally:
        if agent:
            agent.close()
