"""Deferred tools, which no request describes. The model finds them with ToolSearch, and calls them with UseTool.

Their schemas thus reach the model in a result, and the prefix of the request that the API has cached stays as it is.
"""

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

_MAX_NAMED = 20  # If a server has more tools than this, the reminder only counts them.
_NAME_WEIGHT = 3  # How much more a word counts in a tool's name than in its description.


class _Query(Input):
    query: str = Field(description="Keywords, or select:Name,Name")
    max_results: int = Field(5, ge=1, le=20)


class _Call(Input):
    name: str
    input: dict[str, Any] = Field(default_factory=dict)


class ToolSearch(FeatureTool[_Query]):
    """Finds deferred tools by name or by keywords, and returns their schemas."""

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
            found = _ranked(tools, arguments.query)[: arguments.max_results]
        lines = [json.dumps(tool.describe(), ensure_ascii=False) for tool in found]
        advice = "Call these with UseTool." if found else "No deferred tool matches. Try other words."
        return Result("\n".join([*lines, advice]), ", ".join(tool.name for tool in found) or "nothing found")


class UseTool(Tool[_Call]):
    """Wraps a call of a deferred tool. The pipeline unwraps it, so rules, hooks and users see only the inner call."""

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
    """Provides ToolSearch and UseTool, and tells the model the names of the deferred tools."""

    def __init__(self, context: AgentContext) -> None:
        super().__init__(context)
        self._tools: list[Tool[Any]] = [ToolSearch(context), UseTool(context.tool_context)]

    def tools(self) -> Sequence[Tool[Any]]:
        return self._tools

    async def topics(self) -> Mapping[str, Reminder]:
        by_server: dict[str, list[str]] = {}  # The built-in tools have an empty prefix.
        for tool in self.context.toolbox.unlisted():
            by_server.setdefault(tool.name.rpartition("__")[0], []).append(tool.name)
        lines = []
        for prefix, names in by_server.items():
            if prefix and len(names) > _MAX_NAMED:
                lines.append(f"{count(len(names), 'tool')} named {prefix}__*")
            else:
                lines.append(", ".join(names))
        text = "\n".join(["Deferred tools, for ToolSearch:", *lines]) if lines else ""
        return {"deferred tools": Reminder(text)}


def _words(text: str) -> set[str]:
    """The words of a text or of a CamelCase name, in lower case and without a plural s."""
    return {word.casefold().removesuffix("s") for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|\w", text)}


def _ranked(tools: Sequence[Tool[Any]], query: str) -> list[Tool[Any]]:
    """The tools that match a query, the best first. A word counts for more the fewer tools have it."""
    name_words = {tool.name: _words(tool.name) for tool in tools}
    description_words = {tool.name: _words(tool.description) for tool in tools}
    scores = {tool.name: 0.0 for tool in tools}
    for word in _words(query):
        weights = {}
        for tool in tools:
            if word in name_words[tool.name]:
                weights[tool.name] = _NAME_WEIGHT
            elif word in description_words[tool.name]:
                weights[tool.name] = 1
        for name, weight in weights.items():
            scores[name] += weight / len(weights)
    matches = [tool for tool in tools if scores[tool.name]]
    return sorted(matches, key=lambda tool: -scores[tool.name])
