"""Builds a reply from a stream's events.

The SDK's own accumulator parses half a call's input into a whole-looking one, and adds fields to blocks.
"""

import json
from dataclasses import fields
from typing import Any

from pillion.agent.model.failures import Failure
from pillion.agent.model.reply import Block, CallReady, Progress, TextDelta, Usage

_TEXT_FIELDS = {"text_delta": "text", "thinking_delta": "thinking", "signature_delta": "signature"}
_FINISHED = ("tool_use", "end_turn")


class Assembly:
    def __init__(self) -> None:
        self.id = ""
        self.model = ""
        self.stop_reason = ""
        self.explanation: str | None = None
        self.searches = 0
        self._tokens: dict[str, int] = {}
        self._blocks: dict[int, Block] = {}
        self._pieces: dict[int, dict[str, list[str]]] = {}
        self._open: set[int] = set()

    @property
    def usage(self) -> Usage:
        return Usage(**self._tokens)

    def take(self, event: Any) -> Progress | None:
        try:
            return self._take(event)
        except (KeyError, TypeError, AttributeError):
            raise Failure("the reply is not in the format of the Messages API", lasting=True) from None

    def content(self) -> list[Block]:
        """The blocks that can be sent back."""
        if not self.stop_reason:
            raise Failure("the reply ended early")
        if self.stop_reason == "schema_enforcement_failed":
            raise Failure("the model's reply did not fit a tool's schema")
        indexes = list(self._blocks)
        if indexes and self.stop_reason not in _FINISHED:
            last = self._blocks[indexes[-1]]
            is_unsigned = last["type"] == "thinking" and "signature" not in self._pieces[indexes[-1]]
            if last["type"] == "tool_use" or is_unsigned:
                indexes.pop()
        blocks = map(self._whole, indexes)
        # The API writes blank text blocks that it then refuses to read.
        return [block for block in blocks if block["type"] != "text" or block.get("text", "").strip()]

    def _take(self, event: Any) -> Progress | None:
        match event["type"]:
            case "message_start":
                self.id, self.model = event["message"].get("id") or "", event["message"].get("model") or ""
                self._count(event["message"].get("usage"))
            case "content_block_start":
                return self._begin(event["index"], event["content_block"])
            case "content_block_delta":
                return self._extend(event["index"], event["delta"])
            case "content_block_stop":
                self._open.discard(event["index"])
            case "message_delta":
                self.stop_reason = event["delta"].get("stop_reason") or self.stop_reason
                details = event["delta"].get("stop_details") or {}
                self.explanation = details.get("explanation") or details.get("category") or self.explanation
                self._count(event.get("usage"))
        return None

    def _begin(self, index: int, block: Block) -> Progress | None:
        previous = next(reversed(self._blocks), None)
        if not isinstance(block["type"], str) or (block["type"] == "tool_use" and not (block["id"] and block["name"])):
            raise TypeError
        self._blocks[index], self._pieces[index] = block, {}
        self._open.add(index)
        # Some gateways interleave parallel calls, so the next block's start is not proof enough alone.
        if previous is not None and previous not in self._open and self._blocks[previous]["type"] == "tool_use":
            return CallReady(self._whole(previous))
        return None

    def _extend(self, index: int, delta: Block) -> Progress | None:
        kind = delta["type"]
        if kind == "citations_delta":
            self._blocks[index]["citations"] = [*(self._blocks[index].get("citations") or []), delta["citation"]]
        elif name := "partial_json" if kind == "input_json_delta" else _TEXT_FIELDS.get(kind):
            if not isinstance(piece := delta[name], str):
                raise TypeError
            self._pieces[index].setdefault(name, []).append(piece)
            if name == "text" and piece:
                return TextDelta(piece)
        return None

    def _whole(self, index: int) -> Block:
        block = dict(self._blocks[index])
        for name, pieces in self._pieces[index].items():
            text = "".join(pieces)
            if name == "signature":  # Each delta has all of it.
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

    def _count(self, usage: Block | None) -> None:
        if isinstance(searches := ((usage or {}).get("server_tool_use") or {}).get("web_search_requests"), int):
            self.searches = searches
        for field in fields(Usage):
            if isinstance(count := (usage or {}).get(field.name), int):
                self._tokens[field.name] = count
