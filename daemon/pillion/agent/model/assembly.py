"""Builds a reply from the events of a stream.

The SDK's own accumulator is not used. It parses half of a tool call's input into an input that looks complete, and it
adds fields to blocks.
"""

import json
from dataclasses import fields
from typing import Literal

from pillion.agent.model.failures import Failure
from pillion.agent.model.reply import Block, CallReady, Progress, TextDelta, Usage
from pillion.agent.model.stream_events import BlockDelta, ReportedUsage, StreamEvent

# For each kind of delta that carries a piece of a string, the field that holds the piece.
_DELTA_FIELDS: dict[str, Literal["text", "thinking", "signature", "partial_json"]] = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}
_NORMAL_STOP_REASONS = ("tool_use", "end_turn")


class Assembly:
    """One reply as it arrives. Pass each event to `take`, and call `content` when the stream has ended."""

    def __init__(self) -> None:
        self.id = ""
        self.model = ""
        self.stop_reason = ""
        self.explanation: str | None = None
        self.searches = 0
        self._tokens: dict[str, int] = {}
        self._blocks: dict[int, Block] = {}
        self._pieces: dict[int, dict[str, list[str]]] = {}  # The deltas so far, by block index and field.
        self._open_blocks: set[int] = set()

    @property
    def usage(self) -> Usage:
        return Usage(**self._tokens)

    def take(self, event: StreamEvent) -> Progress | None:
        """Add an event to the reply, and return any progress that the caller can act on at once."""
        try:
            return self._take(event)
        except (KeyError, TypeError, AttributeError):
            raise Failure("the reply is not in the format of the Messages API", lasting=True) from None

    def content(self) -> list[Block]:
        """The reply's blocks, without those that the API would refuse when they are sent back in a later request."""
        if not self.stop_reason:
            raise Failure("the reply ended early")
        if self.stop_reason == "schema_enforcement_failed":
            raise Failure("the model's reply did not fit a tool's schema")
        indexes = list(self._blocks)
        if indexes and self.stop_reason not in _NORMAL_STOP_REASONS:
            # The reply was cut short, so its last block may be incomplete.
            last = self._blocks[indexes[-1]]
            is_unsigned = last["type"] == "thinking" and "signature" not in self._pieces[indexes[-1]]
            if last["type"] == "tool_use" or is_unsigned:
                indexes.pop()
        blocks = map(self._assemble_block, indexes)
        # The API writes blank text blocks that it then refuses to read.
        return [block for block in blocks if block["type"] != "text" or block.get("text", "").strip()]

    def _take(self, event: StreamEvent) -> Progress | None:
        match event["type"]:
            case "message_start":
                self.id = event["message"].get("id") or ""
                self.model = event["message"].get("model") or ""
                self._record_usage(event["message"].get("usage"))
            case "content_block_start":
                return self._start_block(event["index"], event["content_block"])
            case "content_block_delta":
                return self._extend_block(event["index"], event["delta"])
            case "content_block_stop":
                self._open_blocks.discard(event["index"])
            case "message_delta":
                self.stop_reason = event["delta"].get("stop_reason") or self.stop_reason
                details = event["delta"].get("stop_details") or {}
                self.explanation = details.get("explanation") or details.get("category") or self.explanation
                self._record_usage(event.get("usage"))
        return None

    def _start_block(self, index: int, block: Block) -> Progress | None:
        previous = next(reversed(self._blocks), None)
        if not isinstance(block["type"], str) or (block["type"] == "tool_use" and not (block["id"] and block["name"])):
            raise TypeError
        self._blocks[index] = block
        self._pieces[index] = {}
        self._open_blocks.add(index)
        # Some gateways interleave parallel calls, so the previous call is complete only if it was also closed.
        if previous is not None and previous not in self._open_blocks and self._blocks[previous]["type"] == "tool_use":
            return CallReady(self._assemble_block(previous))
        return None

    def _extend_block(self, index: int, delta: BlockDelta) -> Progress | None:
        if delta["type"] == "citations_delta":
            block = self._blocks[index]
            earlier = block.get("citations") or []
            block["citations"] = [*earlier, delta["citation"]]
        elif name := _DELTA_FIELDS.get(delta["type"]):
            piece = delta[name]
            if not isinstance(piece, str):
                raise TypeError
            self._pieces[index].setdefault(name, []).append(piece)
            if name == "text" and piece:
                return TextDelta(piece)
        return None

    def _assemble_block(self, index: int) -> Block:
        block = dict(self._blocks[index])
        for name, pieces in self._pieces[index].items():
            text = "".join(pieces)
            if name == "signature":  # Each delta holds the whole signature, so the last one replaces the others.
                block[name] = pieces[-1]
            elif name != "partial_json":
                block[name] = (block.get(name) or "") + text
            elif text.strip():
                try:
                    block["input"] = json.loads(text)
                except ValueError:
                    block["input"] = None
        if block["type"] == "tool_use" and not isinstance(block.setdefault("input", {}), dict):
            raise Failure("the model wrote a tool call whose input is not a JSON object")
        return block

    def _record_usage(self, usage: ReportedUsage | None) -> None:
        if not usage:
            return
        server_tool_use = usage.get("server_tool_use") or {}
        searches = server_tool_use.get("web_search_requests")
        if isinstance(searches, int):
            self.searches = searches
        for field in fields(Usage):
            count = usage.get(field.name)
            if isinstance(count, int):
                self._tokens[field.name] = count
