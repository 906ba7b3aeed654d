"""The bytes of a request: the conversation as it is stored, with cache breakpoints added."""

import json
from collections.abc import Set

from pillion.agent.reply import Block, Message, Request

_THINKING = ("thinking", "redacted_thinking")


def encode(request: Request, *, model: str, max_tokens: int, caching: bool, unbound: Set[int]) -> bytes:
    """`unbound` holds the fingerprints of thinking blocks to leave out."""
    tools = list(request.tools)
    system = [{"type": "text", "text": request.system}] if request.system.strip() else []
    messages = [{**message, "content": _blocks(message)} for message in request.messages]
    if unbound:
        for message in messages:
            message["content"] = [block for block in message["content"] if _fingerprint(block) not in unbound]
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
    return {fingerprint for block in blocks if (fingerprint := _fingerprint(block)) is not None}


def _fingerprint(block: Block) -> int | None:
    return hash(block.get("signature") or block.get("data")) if block["type"] in _THINKING else None


def _blocks(message: Message) -> list[Block]:
    content = message["content"]
    return [{"type": "text", "text": content}] if isinstance(content, str) else list(content)


def _mark_end(blocks: list[Block]) -> None:
    for at in reversed(range(len(blocks))):
        if blocks[at].get("type") not in _THINKING and blocks[at].get("text") != "":
            blocks[at] = {**blocks[at], "cache_control": {"type": "ephemeral"}}
            return
