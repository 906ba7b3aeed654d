"""Encodes a request: the conversation as it is stored, with cache breakpoints added and refused blocks left out.

A block that the API has refused stays in the stored conversation, so it is recognised by a fingerprint, which is a hash
of its signature or data.
"""

import json
from collections.abc import Sequence, Set
from typing import NotRequired, TypedDict

from pillion.agent.model.reply import MEDIA, THINKING, Block, Message, Request

_MEDIA_PLACEHOLDER = {"type": "text", "text": "[The API refused this image or PDF, so it is left out.]"}


class _RequestBody(TypedDict):
    # There is no `thinking` field: each of its values is refused by some model, and every model accepts its absence.
    model: str
    max_tokens: int
    stream: bool
    messages: Sequence[Message]
    system: NotRequired[list[Block]]
    tools: NotRequired[list[Block]]


def encode(request: Request, *, model: str, max_tokens: int, caching: bool, refused: Set[int]) -> bytes:
    """The JSON body of a request. `refused` holds the fingerprints of thinking blocks and media to leave out."""
    tools = list(request.tools)
    system = [{"type": "text", "text": request.system}] if request.system.strip() else []
    messages = [{**message, "content": _blocks(message)} for message in request.messages]
    if refused:
        for message in messages:
            message["content"] = _without_refused(refused, message["content"])
        messages = [message for message in messages if message["content"]]
    if caching:
        _add_cache_breakpoint(tools)
        _add_cache_breakpoint(system)
        for index in _messages_to_cache(messages):
            _add_cache_breakpoint(messages[index]["content"])

    body: _RequestBody = {"model": model, "max_tokens": max_tokens, "stream": True, "messages": messages}
    if system:
        body["system"] = system
    if tools:
        body["tools"] = tools
    # Text from a file that is not UTF-8 holds lone surrogates, which the API refuses.
    return json.dumps(body, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


def thinking_in(request: Request) -> set[int]:
    """The fingerprints of all the thinking blocks in a request."""
    blocks = (block for message in request.messages for block in _blocks(message))
    return {_fingerprint(block) for block in blocks if block["type"] in THINKING}


def media_to_blame(request: Request, named: int | None, refused: Set[int]) -> set[int]:
    """The fingerprints of the images and PDFs that probably made the API refuse a request.

    They are those in the message whose index the API `named`, or else in the newest message that still has any.
    """
    suspects = list(reversed(request.messages))
    if named is not None and named < len(request.messages):
        suspects.insert(0, request.messages[named])
    for message in suspects:
        blocks = []
        for block in _blocks(message):
            blocks += [block, *_nested_blocks(block)]
        media = {_fingerprint(block) for block in blocks if block["type"] in MEDIA}
        if media - refused:
            return media - refused
    return set()


def _without_refused(refused: Set[int], blocks: list[Block]) -> list[Block]:
    kept: list[Block] = []
    for block in blocks:
        if inside := _nested_blocks(block):
            kept.append(block | {"content": _without_refused(refused, inside)})
        elif block["type"] not in (*THINKING, *MEDIA) or _fingerprint(block) not in refused:
            kept.append(block)
        elif block["type"] in MEDIA:
            kept.append(_MEDIA_PLACEHOLDER)
    return kept


def _nested_blocks(block: Block) -> list[Block]:
    """The blocks that are nested in a tool result."""
    content = block.get("content")
    if block["type"] == "tool_result" and isinstance(content, list):
        return content
    return []


def _fingerprint(block: Block) -> int:
    return hash(block.get("signature") or block.get("source", block).get("data"))


def _blocks(message: Message) -> list[Block]:
    """A message's content as a new list of blocks."""
    content = message["content"]
    return [{"type": "text", "text": content}] if isinstance(content, str) else list(content)


def _messages_to_cache(messages: Sequence[Message]) -> set[int]:
    """The indexes of the last message, and of the one that ended the previous request.

    The API looks back only about 20 blocks from a breakpoint, so the previous request's breakpoint is marked again.
    """
    replies = [index for index, message in enumerate(messages) if message["role"] == "assistant"]
    last_reply = max(replies, default=0)
    return {index for index in (last_reply - 1, len(messages) - 1) if index >= 0}


def _add_cache_breakpoint(blocks: list[Block]) -> None:
    """Replace the last block that can carry a breakpoint with a copy that does."""
    for index in reversed(range(len(blocks))):
        block = blocks[index]
        if block.get("type") not in THINKING and block.get("text") != "":
            blocks[index] = {**block, "cache_control": {"type": "ephemeral"}}
            return
