"""The one JSON-RPC peer, for any transport that carries whole messages."""

import asyncio
import contextlib
import itertools
import json
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from pillion.errors import PillionError, describe_invalid
from pillion.tasks import Tasks, log_failure

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
REFUSED = -32000

_MAX_IN_FLIGHT = 256
Send = Callable[[str], Awaitable[None]]
_Write = Callable[..., Awaitable[None]]


class Params(BaseModel):
    model_config = ConfigDict(strict=True, frozen=True, defer_build=True)


P = TypeVar("P", bound=Params)


class RpcError(Exception):
    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


@dataclass(frozen=True)
class Method(Generic[P]):
    params: type[P]
    run: Callable[[P], Awaitable[object]]

    async def __call__(self, raw: object) -> object:
        try:
            params = self.params.model_validate({} if raw is None else raw)
        except ValidationError as error:
            raise RpcError(INVALID_PARAMS, describe_invalid(error)) from None
        return await self.run(params)


class Peer:
    """Messages start in the order that they came. A peer that does not read its replies is not read either."""

    def __init__(
        self,
        send: Send,
        methods: Mapping[str, Method[Any]],
        most_in_flight: int = _MAX_IN_FLIGHT,
    ) -> None:
        self._send = send
        self._methods = methods
        self._tasks = Tasks()
        self._room = asyncio.Semaphore(most_in_flight)
        self._sending = asyncio.Lock()
        self._ids = itertools.count(1)
        self._asked: dict[object, asyncio.Future[dict[str, Any]]] = {}
        self._serving: dict[object, asyncio.Task[None]] = {}

    def close(self, why: str = "the connection closed") -> None:
        self._tasks.cancel()
        for answer in self._asked.values():
            if not answer.done():
                answer.set_result({"error": {"code": REFUSED, "message": why}})

    def cancel(self, id: object) -> None:
        if task := self._serving.get(id):
            task.cancel()

    async def notify(self, method: str, params: object) -> None:
        await self._write(method=method, params=params)

    async def call(self, method: str, params: object) -> object:
        id = f"pillion-{next(self._ids)}"
        answer = self._asked[id] = asyncio.get_running_loop().create_future()
        try:
            await self._write(id=id, method=method, params=params)
            reply = await answer
        finally:
            del self._asked[id]
        if "result" in reply:
            return reply["result"]
        error = reply["error"] if isinstance(reply["error"], dict) else {}
        raise RpcError(error.get("code", INTERNAL_ERROR), str(error.get("message", "the answer is malformed")))

    async def refuse(self, id: object, code: int, message: str) -> None:
        await self._write(id=id, error={"code": code, "message": message})

    async def receive(self, data: str | bytes) -> None:
        await self._take(data, self._write)

    async def answer(self, data: str | bytes) -> str | None:
        """For a transport that pairs each reply with its request: the reply, if the message has one."""
        replies = []

        async def keep(**reply: object) -> None:
            replies.append(json.dumps({"jsonrpc": "2.0", **reply}))

        if task := await self._take(data, keep):
            await asyncio.wait([task])
        return replies[0] if replies else None

    async def _take(self, data: str | bytes, write: _Write) -> asyncio.Task[None] | None:
        async def refuse(id: object, code: int, message: str) -> None:
            await write(id=id, error={"code": code, "message": message})

        try:
            message = json.loads(data)
        except (ValueError, RecursionError) as error:
            await refuse(None, PARSE_ERROR, f"the message is not JSON: {error}")
            return None
        id = message.get("id") if isinstance(message, dict) else None
        is_null = id is None and isinstance(message, dict) and {"id", "method"} <= message.keys()
        if is_null or isinstance(id, bool) or not isinstance(id, int | str | None):
            await refuse(None, INVALID_REQUEST, '"id" must be a number or a string')
        elif not isinstance(message, dict) or message.get("jsonrpc") != "2.0":
            await refuse(id, INVALID_REQUEST, 'a message must be one object with "jsonrpc": "2.0"')
        elif "method" not in message and ("result" in message or "error" in message):
            if (answer := self._asked.get(id)) and not answer.done():
                answer.set_result(message)
        elif not isinstance(message.get("method"), str):
            await refuse(id, INVALID_REQUEST, '"method" must be a string')
        else:
            await self._room.acquire()
            serving = self._serve(id, message["method"], message.get("params"), write)
            task = self._serving[id] = self._tasks.start(serving)
            task.add_done_callback(lambda _: self._served(id, task))
            return task
        return None

    def _served(self, id: object, task: asyncio.Task[None]) -> None:
        self._room.release()
        if self._serving.get(id) is task:
            del self._serving[id]

    async def _serve(self, id: int | str | None, name: str, params: object, write: _Write) -> None:
        reply: dict[str, object]
        try:
            if name not in self._methods:
                raise RpcError(METHOD_NOT_FOUND, f"unknown method {name[:100]!r}")
            reply = {"result": await self._methods[name](params)}
        except (RpcError, PillionError) as error:
            reply = {"error": {"code": getattr(error, "code", REFUSED), "message": str(error)}}
        except Exception as error:
            log_failure(name, error)
            reply = {"error": {"code": INTERNAL_ERROR, "message": f"{name} failed inside Pillion. See `pillion logs`."}}
        if id is not None:
            await write(id=id, **reply)

    async def _write(self, **message: object) -> None:
        async with self._sending:  # Only one message at a time is held in its encoded form.
            await self._send(json.dumps({"jsonrpc": "2.0", **message}))


def in_lines(writer: asyncio.StreamWriter) -> Send:
    """One message to a line, as on the daemon's socket."""

    async def send(message: str) -> None:
        with contextlib.suppress(ConnectionError):
            writer.write(message.encode() + b"\n")
            await writer.drain()

    return send
