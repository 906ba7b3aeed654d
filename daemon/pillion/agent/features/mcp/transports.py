"""The ways to reach a server. This imports the SDK, which takes a second."""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator, Callable, Mapping
from typing import Any

import anyio
import httpx2
import mcp_types
from anyio.streams.memory import MemoryObjectSendStream
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage

from pillion import home, limits
from pillion.agent.network import client_for
from pillion.config.entries import neutral_folder
from pillion.config.servers import ServerSpec
from pillion.process import PipedProcess
from pillion.tasks import Tasks, wait_for_event

_TIME_TO_EXIT = 1.0
_LAST_WORDS = 0.5
_HANDSHAKE = httpx2.Timeout(None, connect=30)

Streams = tuple[Any, Any]  # The SDK does not make their types public.
Lost = Callable[[str, str], None]  # Why the connection ended, and the server's own last words.


@contextlib.asynccontextmanager
async def stdio(spec: ServerSpec, environment: Mapping[str, str], lost: Lost) -> AsyncIterator[Streams]:
    """The SDK's own gives a server the daemon's environment, leaves it running after a crash, and has no size limit."""
    if spec.start == neutral_folder():
        home.make_private(str(spec.start))
    program = await PipedProcess.start(spec.words, spec.start, {**environment, **dict(spec.env)})
    arriving, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
    outgoing, leaving = anyio.create_memory_object_stream[SessionMessage]()

    async def write() -> None:
        async for one in leaving:
            program.stdin.write(one.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")

    async def watch() -> None:
        status = await program.child.exit_status()
        await asyncio.wait([reading], timeout=_LAST_WORDS)  # A process that it started may hold the pipes open.
        await wait_for_event(program.stderr.ended, _LAST_WORDS)
        lost(f"it exited with code {status}", program.stderr.text)
        arriving.close()

    async def read() -> None:
        with contextlib.suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
            if fault := await _read(program.child.output, arriving):
                lost(fault, "")
                arriving.close()
            else:
                tasks.later(_TIME_TO_EXIT, program.child.end)

    tasks = Tasks()
    reading = tasks.start(read())
    tasks.start(write())
    tasks.start(watch())
    try:
        with arriving, incoming, outgoing, leaving:
            yield incoming, outgoing
    finally:
        tasks.cancel()
        try:
            for hint in (program.stdin.close, program.child.terminate):  # The order that the specification asks for.
                hint()
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(program.child.exit_status(), _TIME_TO_EXIT)
        finally:
            program.child.end()


async def _read(output: asyncio.StreamReader, arriving: MemoryObjectSendStream[SessionMessage | Exception]) -> str:
    """Returns what was wrong, or nothing at the end of the output."""
    pending = bytearray()
    while data := await output.read(1 << 18):
        pending += data
        if b"\n" in data:
            *lines, pending = pending.split(b"\n")
            for line in lines:
                if b"{" in line[:8] and (message := _message(line.decode("utf-8-sig", "replace"))):
                    await arriving.send(SessionMessage(message))
        if len(pending) > limits.MESSAGE_BYTES:
            return f"it sent a message of more than {limits.MESSAGE_BYTES // limits.MB} MB"
        await asyncio.sleep(0)
    return ""


def _message(line: str) -> mcp_types.JSONRPCMessage | None:
    """Many servers print their logs here too. An answer that cannot be read must still end its call."""
    with contextlib.suppress(ValueError):
        return mcp_types.jsonrpc_message_adapter.validate_json(line, by_name=False)
    with contextlib.suppress(ValueError, RecursionError):
        match json.loads(line):
            case {"jsonrpc": _, "id": int(id) | str(id), **rest} if "method" not in rest:
                error = mcp_types.ErrorData(code=mcp_types.PARSE_ERROR, message="its answer is not valid MCP")
                return mcp_types.JSONRPCError(jsonrpc="2.0", id=id, error=error)
    return None


@contextlib.asynccontextmanager
async def http(spec: ServerSpec, environment: Mapping[str, str], lost: Lost) -> AsyncIterator[Streams]:
    refusal: int | None = None  # Until a request has succeeded. The SDK does not pass a status on.

    async def check(response: httpx2.Response) -> None:
        nonlocal refusal
        if response.request.method == "POST" or spec.transport == "sse":
            refusal = 0 if response.is_success or refusal == 0 else response.status_code
            if response.status_code == 401:
                lost("it wants a token (HTTP 401). Give one in its `headers`, since Pillion has no OAuth sign-in", "")

    client = await asyncio.to_thread(client_for, spec.url, environment, dict(spec.headers))
    client.timeout, client.event_hooks = _HANDSHAKE, {"response": [check]}
    try:
        if spec.transport == "sse":
            async with sse_client(spec.url, httpx_client_factory=lambda *_, **__: client) as streams:
                yield streams
        else:
            most = limits.MESSAGE_BYTES
            async with client, streamable_http_client(spec.url, http_client=client, max_sse_event_size=most) as streams:
                yield streams
    except Exception:
        if refusal:
            lost(f"it answered with HTTP {refusal}. Check its `url` and `type`", "")
        raise
