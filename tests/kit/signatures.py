"""Signatures on thinking blocks. Each says what it vouches for, so the server needs no memory of them."""

import hashlib
import itertools
import json
from typing import NamedTuple

THINKING = {"thinking": "signature", "redacted_thinking": "data"}  # The field that holds the signature.
_serials = itertools.count(1)


class Signature(NamedTuple):
    serial: str
    previous: str  # The serial of the thinking block before it in the conversation.
    position: str  # As in "0/2": the first of its reply's two.
    text: str
    prefix: str


def blocks_of(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else list(content or [])


def digest(value):
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def _unmarked(block):
    block = {name: value for name, value in block.items() if name != "cache_control"}
    if isinstance(block.get("content"), list):
        block["content"] = [_unmarked(inner) for inner in block["content"]]
    return block


def prefixes(request):
    """A digest of all that precedes each message, and last, of the whole request."""
    state = digest([[_unmarked(block) for block in blocks_of(request.get(part))] for part in ("system", "tools")])
    yield state
    for message in request["messages"]:
        for block in blocks_of(message["content"]):
            if block["type"] not in THINKING:
                state = digest([state, message["role"], _unmarked(block)])
        yield state


def signature_of(block):
    parts = str(block.get(THINKING[block["type"]])).split(".")
    return Signature(*parts) if len(parts) == len(Signature._fields) else None


def signed(request, blocks):
    count = sum(block["type"] in THINKING for block in blocks)
    if not count:
        return blocks
    *_, prefix = prefixes(request)
    earlier = [signature_of(b) for m in request["messages"] for b in blocks_of(m["content"]) if b["type"] in THINKING]
    previous = earlier[-1].serial if earlier and earlier[-1] else ""
    result, positions = [], itertools.count()
    for block in blocks:
        if block["type"] in THINKING:
            serial = f"sig{next(_serials)}"
            signature = Signature(serial, previous, f"{next(positions)}/{count}", digest(block.get("thinking")), prefix)
            block, previous = block | {THINKING[block["type"]]: ".".join(signature)}, serial
        result.append(block)
    return result
