"""MCP's Streamable HTTP, in front of Pillion's JSON-RPC peer.

A POST of `initialize` makes a session and returns its id, which later requests carry. Each further POST gets its reply
in its own response. One GET opens the session's event stream, which carries the notifications. The session ends if
that stream does not open in time, when it closes, or on a DELETE.

The MCP SDK's server is not used because it tells nobody that a stream has ended. Gemini CLI never says goodbye, and
its reviews must be withdrawn when it goes.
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
_SESSION_HEADER = "Mcp-Session-Id"


class Session(Protocol):
    """What the transport needs from an MCP session."""

    peer: Peer

    def streaming(self, client_port: int) -> None:
        """Called when the client's event stream has opened, so that notifications can be sent."""

    def close(self) -> None: ...


class _Refused(Exception):
    """Ends a request with an error status, and closes its connection."""

    def __init__(self, status: HTTPStatus, cause: str) -> None:
        super().__init__(cause)
        self.status = status


class _HttpConnection:
    """One HTTP connection."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.reader = reader
        self.writer = writer
        self.state = h11.Connection(h11.SERVER)

    async def next_event(self) -> object:
        while (event := self.state.next_event()) is h11.NEED_DATA:
            async with asyncio.timeout(_IDLE_TIMEOUT):
                self.state.receive_data(await self.reader.read(limits.MB))
        return event

    async def read_body(self, declared_size: int) -> bytes:
        """Read a request's body. Refuse it as soon as its declared or its actual size is over the limit."""
        chunks: list[bytes] = []
        size = 0
        if declared_size <= limits.MESSAGE_BYTES and self.state.they_are_waiting_for_100_continue:
            await self.send(h11.InformationalResponse(status_code=HTTPStatus.CONTINUE, headers=[]))
        while max(declared_size, size) <= limits.MESSAGE_BYTES:
            event = await self.next_event()
            if not isinstance(event, h11.Data):
                return b"".join(chunks)
            chunks.append(event.data)
            size += len(event.data)
        cause = f"the message is larger than {limits.MESSAGE_BYTES // limits.MB} MB, the limit"
        raise _Refused(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, cause)

    async def send(self, *events: h11.Event) -> None:
        self.writer.write(b"".join(self.state.send(event) or b"" for event in events))
        await self.writer.drain()

    async def respond(self, status: HTTPStatus, text: str = "", headers: Sequence[tuple[str, str]] = ()) -> None:
        data = text.encode()
        headers = [*headers, ("Content-Length", str(len(data)))]
        if data:
            headers.append(("Content-Type", "application/json"))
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
    """A session and its event stream. What the session sends waits until the stream is open."""

    def __init__(self, open_session: Callable[[Send], Session]) -> None:
        self.id = secrets.token_urlsafe(16)
        self.connection: _HttpConnection | None = None
        self.opened = asyncio.Event()
        self.deadline: asyncio.Task[None] | None = None  # Ends the session if the stream does not open.
        self.session = open_session(self._send)

    async def _send(self, message: str) -> None:
        await self.opened.wait()
        assert self.connection
        with contextlib.suppress(ConnectionError, h11.ProtocolError):
            await self.connection.send(h11.Data(f"event: message\ndata: {message}\n\n".encode()))


class Endpoint:
    """The `/mcp` endpoint and its sessions. It has no listener, so a link can hand it connections too."""

    def __init__(self, token: str, open_session: Callable[[Send], Session]) -> None:
        self._token = token
        self._open_session = open_session
        self._streams: dict[str, _SessionStream] = {}
        self._tasks = Tasks()

    def close(self) -> None:
        self._tasks.cancel()
        for stream in list(self._streams.values()):
            self._end(stream)

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Serve one connection until it is of no more use. The caller closes it."""
        connection = _HttpConnection(reader, writer)
        with contextlib.suppress(OSError, h11.ProtocolError):
            try:
                while isinstance(request := await connection.next_event(), h11.Request):
                    await self._handle(connection, request)
                    connection.state.start_next_cycle()
            except _Refused as refused:
                await connection.refuse(refused.status, str(refused))
            except h11.RemoteProtocolError as error:
                await connection.refuse(HTTPStatus(error.error_status_hint), "the request is not well-formed HTTP")

    async def _handle(self, connection: _HttpConnection, request: h11.Request) -> None:
        def values(header: str) -> list[str]:
            return [value.decode("latin-1") for name, value in request.headers if name == header.lower().encode()]

        port = connection.writer.get_extra_info("sockname")[1]
        if refused := refusal(port, f"Bearer {self._token}", "Authorization", values):
            raise _Refused(*refused)
        if request.target != b"/mcp":
            raise _Refused(HTTPStatus.NOT_FOUND, "the endpoint is /mcp")
        if not set(values("MCP-Protocol-Version")) <= set(VERSIONS):
            raise _Refused(HTTPStatus.BAD_REQUEST, f"the protocol version must be one of {', '.join(VERSIONS)}")
        body = await connection.read_body(max(map(int, values("Content-Length")), default=0))
        session_ids = values(_SESSION_HEADER)
        if not session_ids and request.method == b"POST":
            await self._begin(connection, body)
        elif not session_ids:
            raise _Refused(HTTPStatus.BAD_REQUEST, f"{_SESSION_HEADER} is missing: send `initialize` first")
        elif not (stream := self._streams.get(session_ids[0])):
            raise _Refused(HTTPStatus.NOT_FOUND, "that session has ended: send `initialize` again")
        elif request.method == b"POST":
            reply = await stream.session.peer.answer(body)
            await connection.respond(_status_of(reply), reply or "")
        elif request.method == b"GET":
            await self._serve_stream(connection, stream)
        elif request.method == b"DELETE":
            self._end(stream)
            await connection.respond(HTTPStatus.OK)
        else:
            raise _Refused(HTTPStatus.METHOD_NOT_ALLOWED, "the method must be POST, GET or DELETE")

    async def _begin(self, connection: _HttpConnection, body: bytes) -> None:
        if len(self._streams) >= _MAX_SESSIONS:
            raise _Refused(HTTPStatus.TOO_MANY_REQUESTS, f"{_MAX_SESSIONS} sessions are open already, the limit")
        stream = _SessionStream(self._open_session)
        self._streams[stream.id] = stream
        stream.deadline = self._tasks.later(_STREAM_TIMEOUT, lambda: self._end(stream))
        reply = await stream.session.peer.answer(body)
        if reply and "protocolVersion" in json.loads(reply).get("result", {}):
            await connection.respond(HTTPStatus.OK, reply, [(_SESSION_HEADER, stream.id)])
        else:
            self._end(stream)
            await connection.respond(HTTPStatus.BAD_REQUEST, reply or "")

    async def _serve_stream(self, connection: _HttpConnection, stream: _SessionStream) -> None:
        """Use a connection as the session's event stream until the client hangs up, and then end the session."""
        if stream.connection:
            raise _Refused(HTTPStatus.CONFLICT, "this session has an event stream already")
        stream.connection = connection
        if stream.deadline:
            stream.deadline.cancel()
        hung_up = asyncio.Event()

        async def listen() -> None:
            with contextlib.suppress(OSError):
                await connection.reader.read(1)
            hung_up.set()

        listening = self._tasks.start(listen())
        try:
            headers = [("Content-Type", "text/event-stream"), ("Cache-Control", "no-store")]
            await connection.send(h11.Response(status_code=HTTPStatus.OK, reason="OK", headers=headers))
            stream.opened.set()
            client_port = connection.writer.get_extra_info("peername")[1]
            stream.session.streaming(client_port)
            while not await wait_for_event(hung_up, _HEARTBEAT):
                await connection.send(h11.Data(b":\n\n"))
        finally:
            listening.cancel()
            self._end(stream)

    def _end(self, stream: _SessionStream) -> None:
        if self._streams.pop(stream.id, None):
            stream.session.close()
            if stream.connection:
                stream.connection.writer.transport.abort()


def _status_of(reply: str | None) -> HTTPStatus:
    if not reply:
        return HTTPStatus.ACCEPTED
    was_malformed = json.loads(reply).get("error", {}).get("code") in (PARSE_ERROR, INVALID_REQUEST)
    return HTTPStatus.BAD_REQUEST if was_malformed else HTTPStatus.OK
