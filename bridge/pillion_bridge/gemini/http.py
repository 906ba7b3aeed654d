"""MCP's Streamable HTTP, in front of our JSON-RPC peer.

A session lasts as long as its event stream. Gemini CLI never says goodbye, and its reviews must be withdrawn when
it goes, but the SDK's server tells nobody that a stream has ended.
"""

import asyncio
import contextlib
import json
import secrets
from collections.abc import Callable, Sequence
from http import HTTPStatus
from typing import Protocol

import h11

from pillion import limits
from pillion.rpc import INVALID_REQUEST, PARSE_ERROR, Peer, Send
from pillion.tasks import Tasks, wait_for_event
from pillion_bridge.mcp.loopback import refusal
from pillion_bridge.mcp.toolset import VERSIONS

_MAX_SESSIONS = 64
_STREAM_TIMEOUT = 30.0
_IDLE_TIMEOUT = 60.0
_HEARTBEAT = 60.0  # Node's fetch gives up on a response that is silent for five minutes.
_SESSION = "Mcp-Session-Id"


class Session(Protocol):
    peer: Peer

    def streaming(self, client_port: int) -> None:
        """The client listens for notifications from now on."""

    def close(self) -> None: ...


class _Refused(Exception):
    def __init__(self, status: HTTPStatus, cause: str) -> None:
        super().__init__(cause)
        self.status = status


class _HttpConnection:
    """One HTTP connection."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.reader = reader
        self.writer = writer
        self.state = h11.Connection(h11.SERVER)

    async def next(self) -> object:
        while (event := self.state.next_event()) is h11.NEED_DATA:
            async with asyncio.timeout(_IDLE_TIMEOUT):
                self.state.receive_data(await self.reader.read(limits.MB))
        return event

    async def body(self, declared: int) -> bytes:
        parts, size = list[bytes](), 0
        if declared <= limits.MESSAGE_BYTES and self.state.they_are_waiting_for_100_continue:
            await self.send(h11.InformationalResponse(status_code=HTTPStatus.CONTINUE, headers=[]))
        while max(declared, size) <= limits.MESSAGE_BYTES:
            if not isinstance(event := await self.next(), h11.Data):
                return b"".join(parts)
            parts.append(event.data)
            size += len(event.data)
        cause = f"the message is larger than {limits.MESSAGE_BYTES // limits.MB} MB, the limit"
        raise _Refused(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, cause)

    async def send(self, *events: h11.Event) -> None:
        self.writer.write(b"".join(self.state.send(event) or b"" for event in events))
        await self.writer.drain()

    async def respond(self, status: HTTPStatus, text: str = "", headers: Sequence[tuple[str, str]] = ()) -> None:
        data = text.encode()
        headers = [*headers, ("Content-Length", str(len(data))), *[("Content-Type", "application/json")] * bool(data)]
        head = h11.Response(status_code=status, reason=status.phrase, headers=headers)
        await self.send(head, h11.Data(data), h11.EndOfMessage())

    async def refuse(self, status: HTTPStatus, cause: str) -> None:
        error = {"jsonrpc": "2.0", "id": None, "error": {"code": INVALID_REQUEST, "message": f"pillion: {cause}."}}
        await self.respond(status, json.dumps(error), [("Connection", "close")])
        # Closing with its request unread would reset the connection, and the client would never see why.
        async with asyncio.timeout(_IDLE_TIMEOUT):
            self.writer.write_eof()
            while await self.reader.read(limits.MB):
                pass


class _SessionStream:
    """A session and its event stream."""

    def __init__(self, open_session: Callable[[Send], Session]) -> None:
        self.id = secrets.token_urlsafe(16)
        self.stream: _HttpConnection | None = None
        self.has_stream = asyncio.Event()
        self.deadline: asyncio.Task[None] | None = None  # For the stream to open.
        self.session = open_session(self._send)

    async def _send(self, message: str) -> None:
        await self.has_stream.wait()
        assert self.stream
        with contextlib.suppress(ConnectionError, h11.ProtocolError):
            await self.stream.send(h11.Data(f"event: message\ndata: {message}\n\n".encode()))


class Endpoint:
    def __init__(self, token: str, open_session: Callable[[Send], Session]) -> None:
        self._token = token
        self._open_session = open_session
        self._lines: dict[str, _SessionStream] = {}
        self._tasks = Tasks()

    def close(self) -> None:
        self._tasks.cancel()
        for line in list(self._lines.values()):
            self._end(line)

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Serve one connection until it is of no more use. The caller closes it."""
        wire = _HttpConnection(reader, writer)
        with contextlib.suppress(OSError, h11.ProtocolError):
            try:
                while isinstance(request := await wire.next(), h11.Request):
                    await self._handle(wire, request)
                    wire.state.start_next_cycle()
            except _Refused as refused:
                await wire.refuse(refused.status, str(refused))
            except h11.RemoteProtocolError as error:
                await wire.refuse(HTTPStatus(error.error_status_hint), "the request is not well-formed HTTP")

    async def _handle(self, wire: _HttpConnection, request: h11.Request) -> None:
        def values(header: str) -> list[str]:
            return [value.decode("latin-1") for name, value in request.headers if name == header.lower().encode()]

        port = wire.writer.get_extra_info("sockname")[1]
        if refused := refusal(port, f"Bearer {self._token}", "Authorization", values):
            raise _Refused(*refused)
        if request.target != b"/mcp":
            raise _Refused(HTTPStatus.NOT_FOUND, "the endpoint is /mcp")
        if not set(values("MCP-Protocol-Version")) <= set(VERSIONS):
            raise _Refused(HTTPStatus.BAD_REQUEST, f"the protocol version must be one of {', '.join(VERSIONS)}")
        body = await wire.body(max(map(int, values("Content-Length")), default=0))
        named = values(_SESSION)
        if not named and request.method == b"POST":
            await self._begin(wire, body)
        elif not named:
            raise _Refused(HTTPStatus.BAD_REQUEST, f"{_SESSION} is missing: send `initialize` first")
        elif not (line := self._lines.get(named[0])):
            raise _Refused(HTTPStatus.NOT_FOUND, "that session has ended: send `initialize` again")
        elif request.method == b"POST":
            reply = await line.session.peer.answer(body)
            await wire.respond(_status_of(reply), reply or "")
        elif request.method == b"GET":
            await self._stream(wire, line)
        elif request.method == b"DELETE":
            self._end(line)
            await wire.respond(HTTPStatus.OK)
        else:
            raise _Refused(HTTPStatus.METHOD_NOT_ALLOWED, "the method must be POST, GET or DELETE")

    async def _begin(self, wire: _HttpConnection, body: bytes) -> None:
        if len(self._lines) >= _MAX_SESSIONS:
            raise _Refused(HTTPStatus.TOO_MANY_REQUESTS, f"{_MAX_SESSIONS} sessions are open already, the limit")
        line = _SessionStream(self._open_session)
        self._lines[line.id] = line
        line.deadline = self._tasks.later(_STREAM_TIMEOUT, lambda: self._end(line))
        reply = await line.session.peer.answer(body)
        if reply and "protocolVersion" in json.loads(reply).get("result", {}):
            await wire.respond(HTTPStatus.OK, reply, [(_SESSION, line.id)])
        else:
            self._end(line)
            await wire.respond(HTTPStatus.BAD_REQUEST, reply or "")

    async def _stream(self, wire: _HttpConnection, line: _SessionStream) -> None:
        if line.stream:
            raise _Refused(HTTPStatus.CONFLICT, "this session has an event stream already")
        line.stream, hung_up = wire, asyncio.Event()
        if line.deadline:
            line.deadline.cancel()

        async def listen() -> None:
            with contextlib.suppress(OSError):
                await wire.reader.read(1)
            hung_up.set()

        listening = self._tasks.start(listen())
        try:
            headers = [("Content-Type", "text/event-stream"), ("Cache-Control", "no-store")]
            await wire.send(h11.Response(status_code=HTTPStatus.OK, reason="OK", headers=headers))
            line.has_stream.set()
            line.session.streaming(wire.writer.get_extra_info("peername")[1])
            while not await wait_for_event(hung_up, _HEARTBEAT):
                await wire.send(h11.Data(b":\n\n"))
        finally:
            listening.cancel()
            self._end(line)

    def _end(self, line: _SessionStream) -> None:
        if self._lines.pop(line.id, None):
            line.session.close()
            if line.stream:
                line.stream.writer.transport.abort()


def _status_of(reply: str | None) -> HTTPStatus:
    if not reply:
        return HTTPStatus.ACCEPTED
    is_unread = json.loads(reply).get("error", {}).get("code") in (PARSE_ERROR, INVALID_REQUEST)
    return HTTPStatus.BAD_REQUEST if is_unread else HTTPStatus.OK
