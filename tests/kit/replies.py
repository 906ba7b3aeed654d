"""What the scripted model can be told to do, and the events that make it up."""

import itertools
import json
import threading
from dataclasses import dataclass, field

from tests.kit.signatures import signed

_ids = itertools.count(1)
_ERRORS = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    409: "conflict_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
    529: "overloaded_error",
}


@dataclass
class Failure:
    status: int
    retry_after: float | str | None = None
    message: str | None = None
    headers: dict = field(default_factory=dict)

    @property
    def body(self):
        kind = _ERRORS.get(self.status, "api_error")
        error = {"type": kind, "message": self.message or kind.removesuffix("_error").replace("_", " ").capitalize()}
        return {"type": "error", "error": error, "request_id": f"req_{next(_ids)}"}


@dataclass
class Stream:
    blocks: list
    stop_reason: str | None = None
    is_cut: bool = False
    error: int | None = None
    abruptly: bool = False
    hold_after: int | None = None
    holding: bool = False  # It has streamed all that it will before `release`.
    abandoned: bool = False  # The client hung up while it was held.
    released: threading.Event = field(default_factory=threading.Event)

    def release(self):
        self.released.set()


def _listed(blocks):
    return [blocks] if isinstance(blocks, dict) else list(blocks)


def says(text):
    return {"type": "text", "text": text}


def calls(tool, /, **arguments):
    return {"type": "tool_use", "id": f"toolu_{next(_ids):08}", "name": tool, "input": arguments}


def thinks(text):
    """A thinking block, or with None a redacted one. It is signed when it is sent."""
    return {"type": "redacted_thinking"} if text is None else {"type": "thinking", "thinking": text}


def fails(status, retry_after=None, message=None, headers=()):
    return Failure(status, retry_after, message, dict(headers))


def cut(blocks, error=None, abruptly=False):
    """Ends halfway through the last block: cleanly, with the error event of a status, or by hanging up."""
    return Stream(_listed(blocks), is_cut=True, error=error, abruptly=abruptly)


def stops(reason, blocks=()):
    """With `max_tokens`, a last block that is a call is left half written."""
    return Stream(_listed(blocks), stop_reason=reason)


def held(blocks, after=0):
    """Streams `after` blocks, begins the next if it streamed any, and waits for `release()`."""
    return Stream(_listed(blocks), hold_after=after)


def as_reply(reply):
    return reply if isinstance(reply, Failure | Stream) else Stream(_listed(reply))


def _opening_and_deltas(block):
    match block["type"]:
        case "text":
            return block | {"text": ""}, [{"type": "text_delta", "text": block["text"]}]
        case "tool_use":
            text = json.dumps(block["input"]) if block["input"] else ""
            halves = text[: len(text) // 2], text[len(text) // 2 :]
            return block | {"input": {}}, [{"type": "input_json_delta", "partial_json": half} for half in halves]
        case "thinking":
            return block | {"thinking": "", "signature": ""}, [
                {"type": "thinking_delta", "thinking": block["thinking"]},
                {"type": "signature_delta", "signature": block["signature"]},
            ]
    return block, []


def events(request, stream, usage):
    """The stream's events, with None where it is held."""
    blocks = signed(request, stream.blocks)
    message = {"id": f"msg_{next(_ids)}", "type": "message", "role": "assistant", "model": request["model"]}
    yield {"type": "message_start", "message": message | {"content": [], "stop_reason": None, "usage": usage}}
    yield {"type": "ping"}
    if stream.hold_after == 0:
        yield None
    for index, block in enumerate(blocks):
        opening, deltas = _opening_and_deltas(block)
        is_last = index == len(blocks) - 1
        yield {"type": "content_block_start", "index": index, "content_block": opening}
        if index and stream.hold_after == index:
            yield None
        if is_last and (stream.is_cut or (stream.stop_reason == "max_tokens" and block["type"] == "tool_use")):
            deltas = deltas[:1]
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        if not (is_last and stream.is_cut):
            yield {"type": "content_block_stop", "index": index}
    if stream.hold_after and stream.hold_after >= len(blocks):
        yield None
    if stream.error:
        yield Failure(stream.error).body
    if not stream.is_cut:
        usual = "tool_use" if any(block["type"] == "tool_use" for block in blocks) else "end_turn"
        yield {"type": "message_delta", "delta": {"stop_reason": stream.stop_reason or usual}, "usage": usage}
        yield {"type": "message_stop"}
