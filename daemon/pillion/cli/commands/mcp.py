"""`pillion mcp`: an MCP server on stdio. The SDK speaks the protocol here, and the tools run in the daemon."""

import asyncio
import contextlib
import itertools
import json
import os
import re
import sys
import threading
from argparse import Namespace
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import Future
from typing import Any, cast

import mcp_types as types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.shared.exceptions import MCPError
from mcp.shared.message import SessionMessage

from pillion import __version__, dial, limits
from pillion.errors import PillionError
from pillion.output import warn
from pillion.rpc import INVALID_PARAMS, INVALID_REQUEST, REFUSED, Peer, RpcError, in_lines
from pillion.tasks import Tasks

_INSTRUCTIONS = (
    "These tools reach the user's code editor. Call editor_context when the user refers to what they are looking at. "
    "Prefer propose_edit to writing files yourself: the user reviews each hunk, and their unsaved typing is kept."
)
_RESTARTED = "Pillion stopped before it answered, and withdrew your open reviews. Read the file, then try again."
_TOO_LARGE = f"the message is larger than {limits.MESSAGE_BYTES // limits.MB} MB, the limit."
# The id of a request that is too large to parse. It is looked for at the start of the line and at the end.
_ID = re.compile(rb'"id"\s*:\s*(0|-?[1-9]\d{0,17}|"[\w.:-]*")')
_ID_SEARCH_LENGTH = 200


def serve(_: Namespace) -> None:
    if sys.stdin.isatty():
        warn("this is an MCP server: an agent runs it, and talks to it on stdin. Ctrl-D ends it.")
    asyncio.run(_serve())


async def _serve() -> None:
    daemon = _DaemonClient()

    async def list_tools(context: ServerRequestContext[Any], _: object) -> types.ListToolsResult:
        try:
            return types.ListToolsResult.model_validate(await daemon.call(_client_name(context), "tools/list"))
        except RpcError as error:
            raise MCPError(error.code, f"pillion: {error}") from None

    async def call_tool(context: ServerRequestContext[Any], call: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            result = await daemon.call(_client_name(context), "tools/call", name=call.name, arguments=call.arguments)
        except RpcError as error:
            if error.code == INVALID_PARAMS:
                raise MCPError(error.code, str(error)) from None
            result = {"content": [{"type": "text", "text": f"{call.name}: {error}"}], "isError": True}
        return types.CallToolResult.model_validate(result)

    async def refuse_too_large(id: int | str | None) -> None:
        error = types.ErrorData(code=INVALID_REQUEST, message=_TOO_LARGE)
        await outgoing.send(SessionMessage(types.JSONRPCError(jsonrpc="2.0", id=id, error=error)))

    server = Server(
        "pillion", version=__version__, instructions=_INSTRUCTIONS, on_list_tools=list_tools, on_call_tool=call_tool
    )
    async with stdio_server(cast(Any, _BoundedStdin(refuse_too_large))) as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


def _client_name(context: ServerRequestContext[Any]) -> str:
    params = context.session.client_params
    return params.client_info.name.removesuffix("-mcp-client") if params else "agent"


class _DaemonClient:
    """Calls the daemon's tools. It connects on first use, and again after a crash.

    This process must outlive the daemon, because no MCP client restarts a server.
    """

    def __init__(self) -> None:
        self._peer: Peer | None = None
        self._connect_lock = asyncio.Lock()
        self._keys = itertools.count()  # Each call has a key, by which it can be cancelled.
        self._tasks = Tasks()

    async def call(self, client_name: str, method: str, **params: object) -> object:
        async with self._connect_lock:
            peer = self._peer or await self._connect(client_name)
        key = next(self._keys)
        try:
            return await peer.call(method, {"key": key, **params})
        except asyncio.CancelledError:
            self._tasks.start(peer.notify("tools/cancel", {"key": key}))
            raise

    async def _connect(self, client_name: str) -> Peer:
        try:
            connection = await asyncio.to_thread(dial.connect_or_start, "control")
        except PillionError as error:
            raise RpcError(REFUSED, str(error)) from None
        reader, writer = await asyncio.open_unix_connection(sock=connection.socket, limit=limits.MESSAGE_BYTES)
        peer = Peer(in_lines(writer), {})
        self._peer = peer
        self._tasks.start(self._read_replies(peer, reader, writer))
        await peer.notify("tools/join", {"name": client_name, "pid": os.getppid()})
        return peer

    async def _read_replies(self, peer: Peer, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            with contextlib.suppress(ConnectionError):
                while line := await reader.readline():
                    await peer.receive(line)
        finally:
            self._peer = None
            peer.close(_RESTARTED)
            writer.close()


class _BoundedStdin:
    """The lines of stdin, without those that are too long. The SDK by itself would read a line of any length.

    `refuse` is called for each line that is left out, with the request's id if that can be found.
    """

    def __init__(self, refuse: Callable[[int | str | None], Awaitable[None]]) -> None:
        self._file = os.fdopen(0, "rb", closefd=False)  # Python cannot exit while a thread reads `sys.stdin`.
        self._refuse = refuse

    async def __aiter__(self) -> AsyncIterator[str]:
        while line := await self._read_line(limits.MESSAGE_BYTES + 1):
            if len(line) <= limits.MESSAGE_BYTES or line.endswith(b"\n"):
                yield line.decode(errors="replace")
            else:
                request_id = await self._skip_line(line)
                await self._refuse(request_id)

    async def _skip_line(self, start: bytes) -> int | str | None:
        """Discard the rest of a line that begins with `start`, and return its request's id if that can be found."""
        head = start[:_ID_SEARCH_LENGTH]
        tail = start[-_ID_SEARCH_LENGTH:]
        while not tail.endswith(b"\n") and (more := await self._read_line(limits.MB)):
            tail = (tail + more)[-_ID_SEARCH_LENGTH:]
        found = _ID.search(head) or _ID.search(tail)
        return json.loads(found[1]) if found else None

    async def _read_line(self, max_bytes: int) -> bytes:
        """Read in a daemon thread. Nothing can interrupt the read, so the process must not wait for it at exit."""
        line: Future[bytes] = Future()
        threading.Thread(target=lambda: line.set_result(self._file.readline(max_bytes)), daemon=True).start()
        return await asyncio.shield(asyncio.wrap_future(line))
