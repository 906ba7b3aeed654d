"""The bytes of a request: the conversation as it is stored, with cache breakpoints added."""

import json
from collections.abc import Set

from pillion.agent.model.reply import MEDIA, THINKING, Block, Message, Request

_NO_MEDIA = {"type": "text", "text": "[The API refused this image or PDF, so it is left out.]"}


def encode(request: Request, *, model: str, max_tokens: int, caching: bool, refused: Set[int]) -> bytes:
    """`refused` holds the fingerprints of thinking blocks and media to leave out."""
    tools = list(request.tools)
    system = [{"type": "text", "text": request.system}] if request.system.strip() else []
    messages = [{**message, "content": _blocks(message)} for message in request.messages]
    if refused:
        for message in messages:
            message["content"] = _without(refused, message["content"])
        messages = [message for message in messages if message["content"]]
    if caching:
        # The API looks back only about 20 blocks from a breakpoint, so the last request's is marked again.
        answer = max((at for at, message in enumerate(messages) if message["role"] == "assistant"), default=0)
        ends = [messages[at]["content"] for at in {answer - 1, len(messages) - 1} if at >= 0]
        for blocks in (tools, system, *ends):
            _mark_end(blocks)
    # No `thinking`: each of its values is refused by some model, and every model accepts its absence.
    body = {"model": model, "max_tokens": max_tokens, "stream": True, "messages": messages}
    body |= {name: blocks for name, blocks in (("system", system), ("tools", tools)) if blocks}
    # Text from a file that is not UTF-8 holds lone surrogates, which the API refuses.
    return json.dumps(body, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


def thinking_in(request: Request) -> set[int]:
    blocks = (block for message in request.messages for block in _blocks(message))
    return {_fingerprint(block) for block in blocks if block["type"] in THINKING}


def media_to_blame(request: Request, named: int | None, refused: Set[int]) -> set[int]:
    """That of the message which the API named, or else of the newest that still has any."""
    for message in [*(request.messages[named : named + 1] if named is not None else ()), *request.messages[::-1]]:
        blocks = [one for block in _blocks(message) for one in (block, *_inside(block))]
        if found := {_fingerprint(block) for block in blocks if block["type"] in MEDIA} - refused:
            return found
    return set()


def _without(refused: Set[int], blocks: list[Block]) -> list[Block]:
    kept: list[Block] = []
    for block in blocks:
        if inside := _inside(block):
            kept.append(block | {"content": _without(refused, inside)})
        elif block["type"] not in (*THINKING, *MEDIA) or _fingerprint(block) not in refused:
            kept.append(block)
        elif block["type"] in MEDIA:
            kept.append(_NO_MEDIA)
    return kept


def _inside(block: Block) -> list[Block]:
    return block["content"] if block["type"] == "tool_result" and isinstance(block.get("content"), list) else []


def _fingerprint(block: Block) -> int:
    return hash(block.get("signature") or block.get("source", block).get("data"))


def _blocks(message: Message) -> list[Block]:
    content = message["content"]
    return [{"type": "text", "text": content}] if isinstance(content, str) else list(content)


def _mark_end(blocks: list[Block]) -> None:
    for at in reversed(range(len(blocks))):
        if blocks[at].get("type") not in THINKING and blocks[at].get("text") != "":
            blocks[at] = {**blocks[at], "cache_control": {"type": "ephemeral"}}
            return
