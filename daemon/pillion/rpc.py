"""A JSON-RPC 2.0 peer for any transport that carries whole messages.

The owner of a connection makes a `Peer` from a function that sends text and a table of `Method`s, and passes each
incoming message to `Peer.receive`. A method refuses a request by raising `RpcError` or `PillionError`, and a `Refusal`
also sends its reason. Any other exception is logged, and the other side learns only that the method failed.
"""

import asyncio
import contextlib
import itertools
import json
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from pillion.errors import PillionError, describe_invalid
from pillion.protocol.errors import ErrorCode, encode_refusal
from pillion.tasks import Tasks, log_failure

# The names under which the codes were released.
PARSE_ERROR = ErrorCode.PARSE_ERROR
INVALID_REQUEST = ErrorCode.INVALID_REQUEST
METHOD_NOT_FOUND = ErrorCode.METHOD_NOT_FOUND
INVALID_PARAMS = ErrorCode.INVALID_PARAMS
INTERNAL_ERROR = ErrorCode.INTERNAL_ERROR
REFUSED = ErrorCode.REFUSED

_MAX_IN_FLIGHT = 256
Send = Callable[[str], Awaitable[None]]
_Write = Callable[..., Awaitable[None]]


# The base class for a method's parameters. A docstring here would be sent to models, in the schemas of tools.
class Params(BaseModel):
    model_config = ConfigDict(strict=True, frozen=True, defer_build=True)


P = TypeVar("P", bound=Params)


class RpcError(Exception):
    """A JSON-RPC error, raised by a method to refuse a request, or by `Peer.call` when the other side has."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


@dataclass(frozen=True)
class Method(Generic[P]):
    """A handler, and the model that validates its parameters."""

    params: type[P]
    run: Callable[[P], Awaitable[object]]

    async def __call__(self, raw: object) -> object:
        try:
            params = self.params.model_validate({} if raw is None else raw)
        except ValidationError as error:
            raise RpcError(ErrorCode.INVALID_PARAMS, describe_invalid(error)) from None
        return await self.run(params)


class Peer:
    """One end of a JSON-RPC connection, which both serves requests and makes them.

    Handlers start in the order that their messages arrived, and then run concurrently. Once `most_in_flight` are
    running, `receive` waits for one to finish. So if the other side stops reading its replies, we stop reading its
    requests.
    """

    def __init__(
        self,
        send: Send,
        methods: Mapping[str, Method[Any]],
        most_in_flight: int = _MAX_IN_FLIGHT,
    ) -> None:
        self._send = send
        self._methods = methods
        self._tasks = Tasks()
        self._free_slots = asyncio.Semaphore(most_in_flight)
        self._send_lock = asyncio.Lock()
        self._ids = itertools.count(1)
        self._pending_calls: dict[object, asyncio.Future[dict[str, Any]]] = {}
        self._running_handlers: dict[object, asyncio.Task[None]] = {}

    def close(self, why: str = "the connection closed") -> None:
        """Cancel the running handlers, and fail each pending `call` with the message `why`."""
        self._tasks.cancel()
        for pending in self._pending_calls.values():
            if not pending.done():
                pending.set_result({"error": {"code": ErrorCode.REFUSED, "message": why}})

    def cancel(self, id: object) -> None:
        """Cancel the handler of the request `id`, which then gets no reply."""
        if task := self._running_handlers.get(id):
            task.cancel()

    async def notify(self, method: str, params: object) -> None:
        await self._write(method=method, params=params)

    async def call(self, method: str, params: object) -> object:
        """Send a request and return its result. Raises RpcError if the reply is an error."""
        id = f"pillion-{next(self._ids)}"
        pending = asyncio.get_running_loop().create_future()
        self._pending_calls[id] = pending
        try:
            await self._write(id=id, method=method, params=params)
            reply = await pending
        finally:
            del self._pending_calls[id]
        if "result" in reply:
            return reply["result"]
        error = reply["error"] if isinstance(reply["error"], dict) else {}
        raise RpcError(
            error.get("code", ErrorCode.INTERNAL_ERROR), str(error.get("message", "the answer is malformed"))
        )

    async def refuse(self, id: object, code: int, message: str) -> None:
        await self._write(id=id, error={"code": code, "message": message})

    async def receive(self, data: str | bytes) -> None:
        """Take an incoming message. This returns once its handler is scheduled, without waiting for the reply."""
        await self._dispatch(data, self._write)

    async def answer(self, data: str | bytes) -> str | None:
        """Handle a message and return its reply, if it has one, rather than sending it.

        This is for transports such as HTTP, which pair each reply with its request.
        """
        replies = []

        async def collect(**reply: object) -> None:
            replies.append(json.dumps({"jsonrpc": "2.0", **reply}))

        if task := await self._dispatch(data, collect):
            await asyncio.wait([task])
        return replies[0] if replies else None

    async def _dispatch(self, data: str | bytes, write: _Write) -> asyncio.Task[None] | None:
        """Refuse a malformed message, deliver a reply to its caller, or start a handler and return its task."""

        async def refuse(id: object, code: int, message: str) -> None:
            await write(id=id, error={"code": code, "message": message})

        try:
            message = json.loads(data)
        except (ValueError, RecursionError) as error:
            await refuse(None, ErrorCode.PARSE_ERROR, f"the message is not JSON: {error}")
            return None
        id = message.get("id") if isinstance(message, dict) else None
        if isinstance(message, dict) and not _has_valid_id(message):
            await refuse(None, ErrorCode.INVALID_REQUEST, '"id" must be a number or a string')
        elif not isinstance(message, dict) or message.get("jsonrpc") != "2.0":
            await refuse(id, ErrorCode.INVALID_REQUEST, 'a message must be one object with "jsonrpc": "2.0"')
        elif "method" not in message and ("result" in message or "error" in message):
            pending = self._pending_calls.get(id)
            if pending and not pending.done():
                pending.set_result(message)
        elif not isinstance(message.get("method"), str):
            await refuse(id, ErrorCode.INVALID_REQUEST, '"method" must be a string')
        else:
            await self._free_slots.acquire()
            task = self._tasks.start(self._serve(id, message["method"], message.get("params"), write))
            self._running_handlers[id] = task
            task.add_done_callback(lambda _: self._handler_finished(id, task))
            return task
        return None

    def _handler_finished(self, id: object, task: asyncio.Task[None]) -> None:
        self._free_slots.release()
        if self._running_handlers.get(id) is task:
            del self._running_handlers[id]

    async def _serve(self, id: int | str | None, name: str, params: object, write: _Write) -> None:
        reply: dict[str, object]
        try:
            if name not in self._methods:
                raise RpcError(ErrorCode.METHOD_NOT_FOUND, f"unknown method {name[:100]!r}")
            reply = {"result": await self._methods[name](params)}
        except RpcError as error:
            reply = {"error": {"code": error.code, "message": str(error)}}
        except PillionError as error:
            reply = {"error": encode_refusal(error)}
        except Exception as error:
            log_failure(name, error)
            message = f"{name} failed inside Pillion. See `pillion logs`."
            reply = {"error": {"code": ErrorCode.INTERNAL_ERROR, "message": message}}
        if id is not None:
            await write(id=id, **reply)

    async def _write(self, **message: object) -> None:
        async with self._send_lock:  # Only one message at a time is held in its encoded form.
            await self._send(json.dumps({"jsonrpc": "2.0", **message}))


def _has_valid_id(message: Mapping[str, object]) -> bool:
    id = message.get("id")
    if id is None:
        # A notification has no id, and an error reply may have a null one. A request may not.
        return "id" not in message or "method" not in message
    return isinstance(id, int | str) and not isinstance(id, bool)


def in_lines(writer: asyncio.StreamWriter) -> Send:
    """Return a `Send` that writes one message to a line, as on the daemon's socket."""

    async def send(message: str) -> None:
        with contextlib.suppress(ConnectionError):
            writer.write(message.encode() + b"\n")
            await writer.drain()

    return send
