"""SearchHistory: what a compaction dropped is still in the log."""

import asyncio
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import Field

from pillion.agent.features.base import Feature, FeatureTool
from pillion.agent.tools.base import Input, Invocation, Result, Tool
from pillion.errors import PillionError
from pillion.protocol.events import Event
from pillion.protocol.rewind import effective
from pillion.sessions.sources import is_any_denied
from pillion.text.display import count

_MAX_FOUND = 20
_AROUND = 150


class _Query(Input):
    query: str = Field("", description="Words that must all occur, in any case")
    seq: int | None = Field(None, description="Instead, give this entry whole")


class SearchHistory(FeatureTool[_Query]):
    name = "SearchHistory"
    description = "Search this session's whole history, with what was cleared or compacted. The newest come first."
    input = _Query
    is_deferred = is_read_only = True

    def subject(self, arguments: _Query) -> str:
        return arguments.query or f"entry {arguments.seq}"

    async def run(self, arguments: _Query, use: Invocation) -> Result:
        if not (words := arguments.query.lower().split()) and arguments.seq is None:
            raise PillionError("give a query or a seq.")
        events: list[Event] = []
        while page := self._context.log.after(len(events)):
            events += page
            await asyncio.sleep(0)
        found: list[tuple[Event, str]] = []
        for event in reversed(effective(events)):
            text = _text(event) if arguments.seq in (None, event["seq"]) else ""
            if text and all(word in text.lower() for word in words) and await self._is_readable(event):
                found.append((event, text if arguments.seq else _excerpt(text, words[0])))
                if len(found) == _MAX_FOUND:
                    break
        lines = [f"[{event['seq']}, {event.get('name') or event.get('role', 'user')}] {text}" for event, text in found]
        paths = tuple(Path(name) for event, _ in found for name in event.get("paths", ()))
        return Result("\n".join(lines) or "Nothing was found.", count(len(found), "result"), paths=paths)

    async def _is_readable(self, event: Event) -> bool:
        """A rule may have come since."""
        return not await is_any_denied(self.place.view, event.get("paths", ()), "earlier text")


def _text(event: Event) -> str:
    match event:
        case {"type": "tool_result", "name": SearchHistory.name}:
            return ""
        case {"type": "tool_result", "content": str(text)}:
            return text
        case {"type": "message"}:
            calls = [one for one in event["content"] if one["type"] == "tool_use"]
            said = [one["text"] for one in event["content"] if one["type"] == "text"]
            made = [f"{one['name']} {json.dumps(one['input'], ensure_ascii=False)}" for one in calls]
            return "\n".join([*said, *(call for call in made if SearchHistory.name not in call[:50])])
    return ""


def _excerpt(text: str, word: str) -> str:
    at = text.lower().find(word)
    return " ".join(text[max(at - _AROUND, 0) : at + _AROUND].split())


class HistorySearch(Feature):
    def tools(self) -> Sequence[Tool[Any]]:
        return [SearchHistory(self.context)]
