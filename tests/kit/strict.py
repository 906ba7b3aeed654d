"""The requests that the real Messages API refuses with a 400."""

import itertools
import json
import re

from tests.kit.signatures import THINKING, blocks_of, digest, prefixes, signature_of

_TOOL_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
_MEDIA_TOKENS = 1500


def faults(request, headers, *, window, max_tokens):
    try:
        if not (request["model"] and request["messages"] and 0 < request["max_tokens"] <= max_tokens):
            return [f"model and messages are required, and max_tokens must be from 1 to {max_tokens}"]
        return [
            *_calls(request),
            *_tool_names(request),
            *_breakpoints(request),
            *_texts(request),
            *_thinking(request),
            *_settings(request, headers),
            *_length(request, window),
        ]
    except (KeyError, TypeError, AttributeError) as error:
        return [f"the request is malformed: {error!r}"]


def _model(request):
    """Its family and version. Another maker's model is held to the newest rules."""
    found = re.search(r"claude-([a-z]+)-(\d+)(?:-(\d)(?!\d))?", request["model"])
    return (found[1], (int(found[2]), int(found[3] or 0))) if found else ("opus", (99, 0))


def _turns(request):
    for role, messages in itertools.groupby(request["messages"], lambda message: message["role"]):
        yield role, [block for message in messages for block in blocks_of(message["content"])]


def _every_block(request):
    """In the order in which the prompt is cached."""
    yield from request.get("tools", [])
    yield from blocks_of(request.get("system") or None)
    for message in request["messages"]:
        for block in blocks_of(message["content"]):
            if isinstance(block.get("content"), list):
                yield from block["content"]
            yield block


def _calls(request):
    seen, waiting = set(), []
    for role, blocks in [*_turns(request), ("user", [])]:
        if role not in ("user", "assistant", "system"):
            yield f"unexpected role {role}"
        results = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
        if missing := [call for call in waiting if role != "user" or call not in results]:
            yield f"tool_use ids were found without tool_result blocks immediately after: {missing}"
        if orphans := [result for result in results if result not in waiting]:
            yield f"unexpected tool_use_id found in tool_result blocks: {orphans}"
        if len(set(results)) < len(results):
            yield "each tool_use must have a single tool_result"
        if any(block["type"] != "tool_result" for block in blocks[: len(results)]):
            yield "tool_result blocks must come first in their message"
        made = [block for block in blocks if block["type"] == "tool_use"]
        waiting = [call["id"] for call in made]
        for call in made:
            if call["id"] in seen:
                yield f"tool_use ids must be unique: {call['id']}"
            if role != "assistant" or not isinstance(call["input"], dict):
                yield "a tool_use must be the assistant's, and its input an object"
            seen.add(call["id"])


def _tool_names(request):
    names = [tool["name"] for tool in request.get("tools", [])]
    yield from (
        f"tool name {name!r} must match {_TOOL_NAME.pattern}" for name in names if not _TOOL_NAME.fullmatch(name)
    )
    if len(set(names)) < len(names):
        yield "tool names must be unique"


def _breakpoints(request):
    marked = [block for block in [*_every_block(request), request] if block.get("cache_control")]
    if len(marked) > 4:
        yield f"a maximum of 4 blocks with cache_control may be provided, found {len(marked)}"
    if ("5m", "1h") in itertools.pairwise(block["cache_control"].get("ttl", "5m") for block in marked):
        yield "a ttl='1h' cache_control block must not come after a ttl='5m' one"
    for block in marked:
        if block.get("type") in THINKING or block.get("text") == "":
            yield "cache_control cannot be set on thinking or on empty text"


def _texts(request):
    if any(block.get("type") == "text" and not block["text"].strip() for block in _every_block(request)):
        yield "text content blocks must contain non-whitespace text"
    if any(not message["content"] for message in request["messages"]):
        yield "all messages must have non-empty content"
    try:
        json.dumps(request, ensure_ascii=False).encode()
    except UnicodeEncodeError:
        yield "the request body is not valid JSON: it has a lone surrogate"


def _thinking(request):
    messages = request["messages"]
    thoughts = [
        (at, index, block)
        for at, message in enumerate(messages)
        for index, block in enumerate(blocks_of(message["content"]))
        if block["type"] in THINKING
    ]
    if not thoughts:
        return
    family, version = _model(request)
    binds = version >= ((5, 1) if family in ("fable", "mythos") else (5, 5))
    latest = max((at for at, message in enumerate(messages) if message["role"] == "assistant"), default=None)
    before, previous, positions = list(prefixes(request)), None, []
    for at, index, block in thoughts:
        place, signature = f"messages.{at}.content.{index}", signature_of(block)
        if not signature or signature.text != digest(block.get("thinking")):
            yield f"{place}: invalid signature: thinking blocks cannot be modified"
            return
        if binds and (signature.prefix != before[at] or previous not in (None, signature.previous)):
            yield f"{place}: this thinking block is bound to a different conversation"
        previous = signature.serial
        if at == latest:
            positions.append(signature.position)
    if positions != [f"{index}/{len(positions)}" for index in range(len(positions))]:
        yield "thinking blocks in the latest assistant message cannot be reordered or partly dropped"


def _settings(request, headers):
    family, version = _model(request)
    thinking = request.get("thinking") or {}
    kind = thinking.get("type")
    always_thinks = family in ("opus", "sonnet") and version >= (5, 5)
    if request["messages"][-1]["role"] == "assistant" and version >= (4, 6):
        yield "this model does not support assistant message prefill"
    refused = {"enabled": version >= (4, 7), "adaptive": version <= (4, 5), "disabled": always_thinks}
    if refused.get(kind):
        yield f"thinking.type {kind} is not supported for this model"
    if kind == "enabled":
        interleaved = "interleaved-thinking" in headers.get("anthropic-beta", "")
        if thinking["budget_tokens"] < 1024 or (thinking["budget_tokens"] >= request["max_tokens"] and not interleaved):
            yield "budget_tokens must be at least 1024, and below max_tokens"
    forced = (request.get("tool_choice") or {}).get("type") in ("any", "tool")
    if forced and (kind == "enabled" or always_thinks or (family in ("fable", "mythos") and version >= (5, 1))):
        yield "tool_choice cannot force a tool while the model thinks"
    if headers.get("anthropic-version", "") >= "2026-10-21":
        yield from (f"{name} is not supported" for name in ("temperature", "top_p", "top_k") if name in request)


def _length(request, window):
    media = [block["source"].get("data", "") for block in _every_block(request) if "source" in block]
    tokens = (len(json.dumps(request, ensure_ascii=False)) - sum(map(len, media))) // 4 + _MEDIA_TOKENS * len(media)
    if tokens > window:
        yield f"prompt is too long: {tokens} tokens > {window} maximum"
