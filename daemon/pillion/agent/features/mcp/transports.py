"""The transports over which the SDK reaches a server: a program's stdio, or HTTP. Importing the SDK takes a second."""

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

_EXIT_TIMEOUT = 1.0
_DRAIN_TIMEOUT = 0.5
_HTTP_TIMEOUT = httpx2.Timeout(None, connect=30)

Streams = tuple[Any, Any]  # The SDK does not make their types public.
Lost = Callable[[str, str], None]  # Called with the reason that a connection ended, and the server's stderr.


@contextlib.asynccontextmanager
async def stdio(spec: ServerSpec, environment: Mapping[str, str], lost: Lost) -> AsyncIterator[Streams]:
    """Start a server's program, and exchange messages with it as lines of JSON.

    The SDK's own transport is not used. It gives a server the daemon's environment, leaves it running if the daemon
    crashes, and has no limit on the size of a message.
    """
    if spec.start == neutral_folder():
        home.make_private(str(spec.start))
    program = await PipedProcess.start(spec.words, spec.start, {**environment, **dict(spec.env)})
    to_sdk, sdk_reads = anyio.create_memory_object_stream[SessionMessage | Exception]()
    sdk_writes, from_sdk = anyio.create_memory_object_stream[SessionMessage]()

    async def write() -> None:
        async for item in from_sdk:
            program.stdin.write(item.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")

    async def watch_for_exit() -> None:
        status = await program.child.exit_status()
        await asyncio.wait([reading], timeout=_DRAIN_TIMEOUT)  # A process that it started may hold the pipes open.
        await wait_for_event(program.stderr.ended, _DRAIN_TIMEOUT)
        lost(f"it exited with code {status}", program.stderr.text)
        to_sdk.close()

    async def read() -> None:
        with contextlib.suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
            if fault := await _read_messages(program.child.output, to_sdk):
                lost(fault, "")
                to_sdk.close()
            else:
                tasks.later(_EXIT_TIMEOUT, program.child.end)

    tasks = Tasks()
    reading = tasks.start(read())
    tasks.start(write())
    tasks.start(watch_for_exit())
    try:
        with to_sdk, sdk_reads, sdk_writes, from_sdk:
            yield sdk_reads, sdk_writes
    finally:
        tasks.cancel()
        try:
            # The specification asks for this order: close stdin, then send SIGTERM, and only then kill.
            for ask_to_exit in (program.stdin.close, program.child.terminate):
                ask_to_exit()
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(program.child.exit_status(), _EXIT_TIMEOUT)
        finally:
            program.child.end()


async def _read_messages(
    output: asyncio.StreamReader, to_sdk: MemoryObjectSendStream[SessionMessage | Exception]
) -> str:
    """Pass messages on until the output ends. Returns why reading stopped early, or else an empty string."""
    pending = bytearray()
    while data := await output.read(1 << 18):
        pending += data
        if b"\n" in data:
            *lines, pending = pending.split(b"\n")
            for line in lines:
                if b"{" in line[:8] and (message := _parse_message(line.decode("utf-8-sig", "replace"))):
                    await to_sdk.send(SessionMessage(message))
        if len(pending) > limits.MESSAGE_BYTES:
            return f"it sent a message of more than {limits.MESSAGE_BYTES // limits.MB} MB"
        await asyncio.sleep(0)
    return ""


def _parse_message(line: str) -> mcp_types.JSONRPCMessage | None:
    """Parse a line of output, or return None if it is no message, since many servers print their logs here too.

    A response that is not valid MCP becomes an error response, so that its call still ends.
    """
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
    """Connect to a server by streamable HTTP or by SSE."""
    # The SDK's errors do not carry a status, so the last one is kept here, until some request succeeds.
    refusal: int | None = None
    has_succeeded = False

    async def check(response: httpx2.Response) -> None:
        nonlocal refusal, has_succeeded
        if response.request.method == "POST" or spec.transport == "sse":
            has_succeeded = has_succeeded or response.is_success
            refusal = None if has_succeeded else response.status_code
            if response.status_code == 401:
                lost("it wants a token (HTTP 401). Give one in its `headers`, since Pillion has no OAuth sign-in", "")

    client = await asyncio.to_thread(client_for, spec.url, environment, dict(spec.headers))
    client.timeout = _HTTP_TIMEOUT
    client.event_hooks = {"response": [check]}
    try:
        if spec.transport == "sse":
            async with sse_client(spec.url, httpx_client_factory=lambda *_, **__: client) as streams:
                yield streams
        else:
            limit = limits.MESSAGE_BYTES
            async with (
                client,
                streamable_http_client(spec.url, http_client=client, max_sse_event_size=limit) as streams,
            ):
                yield streams
    except Exception:
        if refusal:
            lost(f"it answered with HTTP {refusal}. Check its `url` and `type`", "")
        raise
