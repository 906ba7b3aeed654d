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
_ID = re.compile(rb'"id"\s*:\s*(0|-?[1-9]\d{0,17}|"[\w.:-]*")')
_ID_SEARCH_LENGTH = 200


def serve(_: Namespace) -> None:
    if sys.stdin.isatty():
        warn("this is an MCP server: an agent runs it, and talks to it on stdin. Ctrl-D ends it.")
    asyncio.run(_serve())


async def _serve() -> None:
    daemon = _Daemon()

    async def list_tools(context: ServerRequestContext[Any], _: object) -> types.ListToolsResult:
        try:
            return types.ListToolsResult.model_validate(await daemon.ask(_client(context), "tools/list"))
        except RpcError as error:
            raise MCPError(error.code, f"pillion: {error}") from None

    async def call_tool(context: ServerRequestContext[Any], call: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            result = await daemon.ask(_client(context), "tools/call", name=call.name, arguments=call.arguments)
        except RpcError as error:
            if error.code == INVALID_PARAMS:
                raise MCPError(error.code, str(error)) from None
            result = {"content": [{"type": "text", "text": f"{call.name}: {error}"}], "isError": True}
        return types.CallToolResult.model_validate(result)

    async def refuse(id: int | str | None) -> None:
        error = types.ErrorData(code=INVALID_REQUEST, message=_TOO_LARGE)
        await outgoing.send(SessionMessage(types.JSONRPCError(jsonrpc="2.0", id=id, error=error)))

    server = Server(
        "pillion", version=__version__, instructions=_INSTRUCTIONS, on_list_tools=list_tools, on_call_tool=call_tool
    )
    async with stdio_server(cast(Any, _Input(refuse))) as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


def _client(context: ServerRequestContext[Any]) -> str:
    params = context.session.client_params
    return params.client_info.name.removesuffix("-mcp-client") if params else "agent"


class _Daemon:
    """A line to the daemon that is dialled on first use, and again after a crash: no MCP client restarts a server."""

    def __init__(self) -> None:
        self._peer: Peer | None = None
        self._dialling = asyncio.Lock()
        self._keys = itertools.count()
        self._tasks = Tasks()

    async def ask(self, client: str, method: str, **params: object) -> object:
        async with self._dialling:
            peer = self._peer or await self._dial(client)
        key = next(self._keys)
        try:
            return await peer.call(method, {"key": key, **params})
        except asyncio.CancelledError:
            self._tasks.start(peer.notify("tools/cancel", {"key": key}))
            raise

    async def _dial(self, client: str) -> Peer:
        try:
            connection = await asyncio.to_thread(dial.connect_or_start, "control")
        except PillionError as error:
            raise RpcError(REFUSED, str(error)) from None
        reader, writer = await asyncio.open_unix_connection(sock=connection.socket, limit=limits.MESSAGE_BYTES)

        async def listen() -> None:
            try:
                with contextlib.suppress(ConnectionError):
                    while line := await reader.readline():
                        await peer.receive(line)
            finally:
                self._peer = None
                peer.close(_RESTARTED)
                writer.close()

        peer = self._peer = Peer(in_lines(writer), {})
        self._tasks.start(listen())
        await peer.notify("tools/join", {"name": client, "pid": os.getppid()})
        return peer


class _Input:
    """Stdin for the SDK, which would read a line of any length into memory."""

    def __init__(self, refuse: Callable[[int | str | None], Awaitable[None]]) -> None:
        self._file = os.fdopen(0, "rb", closefd=False)  # Python cannot exit while a thread reads `sys.stdin`.
        self._refuse = refuse

    async def __aiter__(self) -> AsyncIterator[str]:
        while line := await self._read(limits.MESSAGE_BYTES + 1):
            if len(line) <= limits.MESSAGE_BYTES or line.endswith(b"\n"):
                yield line.decode(errors="replace")
                continue
            head, line = line[:_ID_SEARCH_LENGTH], line[-_ID_SEARCH_LENGTH:]
            while not line.endswith(b"\n") and (more := await self._read(limits.MB)):
                line = line[-_ID_SEARCH_LENGTH:] + more
            found = _ID.search(head) or _ID.search(line[-_ID_SEARCH_LENGTH:])
            await self._refuse(json.loads(found[1]) if found else None)

    async def _read(self, most: int) -> bytes:
        """In a thread that is not waited for, since nothing can interrupt its read."""
        read: Future[bytes] = Future()
        threading.Thread(target=lambda: read.set_result(self._file.readline(most)), daemon=True).start()
        return await asyncio.shield(asyncio.wrap_future(read))
