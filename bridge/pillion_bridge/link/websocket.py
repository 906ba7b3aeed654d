"""Claude Code's WebSocket, on a stream that came through a link and so has no listener here."""

import asyncio
import contextlib
from collections.abc import Callable
from http import HTTPStatus

from websockets import Subprotocol
from websockets.frames import Frame, Opcode
from websockets.http11 import Request, Response
from websockets.server import ServerProtocol

from pillion import limits
from pillion.rpc import Send
from pillion_bridge.claude.server import TOKEN_HEADER
from pillion_bridge.link.path_rewriter import PathRewriter
from pillion_bridge.mcp.loopback import refusal

_MCP = Subprotocol("mcp")
_HANDSHAKE_TIMEOUT = 30.0


async def serve_websocket(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, token: str, open_session: Callable[[Send], PathRewriter]
) -> None:
    """Do the handshake, with the same checks as on this machine, and then feed each message to a new session."""
    protocol = ServerProtocol(
        select_subprotocol=lambda _, offered: _MCP if _MCP in offered else None, max_size=limits.MESSAGE_BYTES
    )

    async def flush() -> None:
        for data in protocol.data_to_send():
            if data:
                writer.write(data)
            else:  # Empty bytes are the library's signal to close.
                writer.close()
        with contextlib.suppress(ConnectionError):
            await writer.drain()

    async def send(message: str) -> None:
        if not writer.is_closing():
            protocol.send_text(message.encode())
            await flush()

    async def read(timeout: float | None) -> bytes:
        async with asyncio.timeout(timeout):
            return await reader.read(limits.MB)

    def respond_to(request: Request) -> Response:
        port = writer.get_extra_info("sockname")[1]
        if refused := refusal(port, token, TOKEN_HEADER, request.headers.get_all):
            status, cause = refused
            return protocol.reject(status, f"pillion: {cause}.\n")
        return protocol.accept(request)

    session: PathRewriter | None = None
    fragments = []
    try:
        while data := await read(None if session else _HANDSHAKE_TIMEOUT):
            protocol.receive_data(data)
            await flush()
            for event in protocol.events_received():
                if isinstance(event, Request):
                    response = respond_to(event)
                    protocol.send_response(response)
                    if response.status_code == HTTPStatus.SWITCHING_PROTOCOLS:
                        session = open_session(send)
                    await flush()
                elif session and isinstance(event, Frame) and event.opcode in (Opcode.TEXT, Opcode.BINARY, Opcode.CONT):
                    fragments.append(event.data)
                    if event.fin:
                        message = b"".join(fragments)
                        fragments.clear()
                        await session.receive(message)
    finally:
        if session:
            session.close()
