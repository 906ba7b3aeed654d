"""The SearchHistory tool, with which the model finds in the log what a compaction has dropped."""

import asyncio
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import Field

from pillion.agent.features.base import Feature, FeatureTool
from pillion.agent.tools.base import Input, Invocation, Result, Tool
from pillion.errors import PillionError
from pillion.protocol.events import AssistantMessageEvent, Event, UserMessageEvent, quoted_paths
from pillion.protocol.rewind import effective
from pillion.sessions.sources import is_any_denied
from pillion.text.display import count

_MAX_FOUND = 20
_EXCERPT_RADIUS = 150  # In characters.


class _Query(Input):
    query: str = Field("", description="Words that must all occur, in any case")
    seq: int | None = Field(None, description="Instead, give this entry whole")


class SearchHistory(FeatureTool[_Query]):
    """Searches the session's messages and results, except those that a rewind has taken back."""

    name = "SearchHistory"
    description = "Search this session's whole history, with what was cleared or compacted. The newest come first."
    input = _Query
    is_deferred = True
    is_read_only = True

    def subject(self, arguments: _Query) -> str:
        return arguments.query or f"entry {arguments.seq}"

    async def run(self, arguments: _Query, use: Invocation) -> Result:
        words = arguments.query.lower().split()
        if not words and arguments.seq is None:
            raise PillionError("give a query or a seq.")
        lines: list[str] = []
        paths: list[Path] = []
        for event in reversed(effective(await self._all_events())):
            if arguments.seq not in (None, event["seq"]):
                continue
            text = _searchable_text(event)
            if not text or not all(word in text.lower() for word in words):
                continue
            if await is_any_denied(self.tool_context.view, quoted_paths(event), "earlier text"):
                continue  # A rule has been added since the model was given this text.
            shown = text if arguments.seq else _excerpt(text, words[0])
            lines.append(f"[{event['seq']}, {_author(event)}] {shown}")
            paths += map(Path, quoted_paths(event))
            if len(lines) == _MAX_FOUND:
                break
        return Result("\n".join(lines) or "Nothing was found.", count(len(lines), "result"), paths=tuple(paths))

    async def _all_events(self) -> list[Event]:
        """Read the log a page at a time, so that a long one does not hold up the event loop."""
        events: list[Event] = []
        while page := self._context.log.after(len(events)):
            events += page
            await asyncio.sleep(0)
        return events


def _searchable_text(event: Event) -> str:
    """The text of a message or a result. Earlier searches are left out, since each would match its own query."""
    if event["type"] == "message":
        return _message_text(event)
    if event["type"] == "tool_result" and event["name"] != SearchHistory.name and isinstance(event["content"], str):
        return event["content"]
    return ""


def _message_text(message: UserMessageEvent | AssistantMessageEvent) -> str:
    texts = []
    calls = []
    for block in message["content"]:
        if block["type"] == "text":
            texts.append(block["text"])
        elif block["type"] == "tool_use":
            call = f"{block['name']} {json.dumps(block['input'], ensure_ascii=False)}"
            if SearchHistory.name not in call[:50]:  # The name may be inside a call of UseTool.
                calls.append(call)
    return "\n".join([*texts, *calls])


def _author(event: Event) -> str:
    """The tool that gave a result, or the role of a message."""
    if event["type"] == "tool_result" and event["name"]:
        return event["name"]
    return event["role"] if event["type"] == "message" else "user"


def _excerpt(text: str, word: str) -> str:
    position = text.lower().find(word)
    return " ".join(text[max(position - _EXCERPT_RADIUS, 0) : position + _EXCERPT_RADIUS].split())


class HistorySearch(Feature):
    """Provides the SearchHistory tool."""

    def tools(self) -> Sequence[Tool[Any]]:
        return [SearchHistory(self.context)]
