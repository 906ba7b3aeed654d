"""Tools that no request describes. The model reads their schemas in a result, so the cached prefix stays as it is."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, cast

from pydantic import Field

from pillion.agent.features.base import AgentContext, Feature, FeatureTool, Reminder
from pillion.agent.toolbox import TOOL_SEARCH, USE_TOOL
from pillion.agent.tools.base import Input, Invocation, Result, Tool
from pillion.errors import PillionError
from pillion.protocol.content import ToolUseBlock
from pillion.text.display import count

_MAX_NAMED = 20  # Of one server's tools.


class _Query(Input):
    query: str = Field(description="Keywords, or select:Name,Name")
    max_results: int = Field(5, ge=1, le=20)


class _Call(Input):
    name: str
    input: dict[str, Any] = Field(default_factory=dict)


class ToolSearch(FeatureTool[_Query]):
    name = TOOL_SEARCH
    description = "Get the descriptions and schemas of deferred tools."
    input = _Query
    is_read_only = True

    def subject(self, arguments: _Query) -> str:
        return arguments.query

    async def run(self, arguments: _Query, use: Invocation) -> Result:
        tools = self._context.toolbox.unlisted()
        if arguments.query.startswith("select:"):
            named = re.findall(r"[^\s,]+", arguments.query.removeprefix("select:").casefold())
            found = [tool for tool in tools if tool.name.casefold() in named]
        else:
            found = _best(tools, arguments.query)[: arguments.max_results]
        lines = [json.dumps(tool.describe(), ensure_ascii=False) for tool in found]
        advice = "Call these with UseTool." if found else "No deferred tool matches. Try other words."
        return Result("\n".join([*lines, advice]), ", ".join(tool.name for tool in found) or "nothing found")


class UseTool(Tool[_Call]):
    """The pipeline takes the call out of this wrapper, so rules, hooks and people see only the tool inside."""

    name = USE_TOOL
    description = "Call a deferred tool."
    input = _Call

    async def run(self, arguments: _Call, use: Invocation) -> Result:
        raise PillionError("UseTool cannot call itself.")


def unwrapped(call: ToolUseBlock) -> ToolUseBlock:
    """The call inside a call of UseTool. Any other call is returned as it is."""
    if call["name"] != UseTool.name:
        return call
    name = call["input"].get("name")
    if not isinstance(name, str):
        return call
    # The model may have sent any JSON value here. `Tool.parse` refuses one that is not an object.
    arguments = cast(dict[str, object], call["input"].get("input", {}))
    return call | {"name": name, "input": arguments}


class DeferredTools(Feature):
    def __init__(self, context: AgentContext) -> None:
        super().__init__(context)
        self._tools: list[Tool[Any]] = [ToolSearch(context), UseTool(context.place)]

    def tools(self) -> Sequence[Tool[Any]]:
        return self._tools

    async def topics(self) -> Mapping[str, Reminder]:
        groups: dict[str, list[str]] = {}
        for tool in self.context.toolbox.unlisted():
            groups.setdefault(tool.name.rpartition("__")[0], []).append(tool.name)
        lines = [
            f"{count(len(names), 'tool')} named {prefix}__*" if prefix and len(names) > _MAX_NAMED else ", ".join(names)
            for prefix, names in groups.items()
        ]
        return {"deferred tools": Reminder("\n".join(["Deferred tools, for ToolSearch:", *lines]) if lines else "")}


def _words(text: str) -> set[str]:
    return {word.casefold().removesuffix("s") for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|\w", text)}


def _best(tools: Sequence[Tool[Any]], query: str) -> list[Tool[Any]]:
    """A word counts for more the fewer tools have it, and most in a name."""
    texts = [(_words(tool.name), _words(tool.description)) for tool in tools]
    scores = [0.0] * len(tools)
    for word in _words(query):
        hits = [3 * (word in name) or int(word in about) for name, about in texts]
        holders = sum(map(bool, hits)) or 1
        scores = [score + hit / holders for score, hit in zip(scores, hits, strict=True)]
    return [tools[at] for at in sorted(range(len(tools)), key=lambda at: -scores[at]) if scores[at]]
