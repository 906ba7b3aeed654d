"""Which tools a session has, and which of them its requests describe."""

import fnmatch
import json
import re
from collections.abc import Sequence, Set
from typing import Any

from pillion.agent.features.base import AgentContext
from pillion.agent.features.tool_search import ToolSearch, UseTool
from pillion.agent.model.reply import Block
from pillion.agent.tools.ask_user import AskUserQuestion, EnterPlanMode, ExitPlanMode
from pillion.agent.tools.base import Tool
from pillion.agent.tools.edit import Edit, Write
from pillion.agent.tools.editor import Diagnostics, ShowInEditor
from pillion.agent.tools.read import Read
from pillion.agent.tools.search import search_tools
from pillion.agent.tools.shell import shell_tools
from pillion.errors import PillionError

_MAX_SERVED_BYTES = 12_000  # Past this, the tools of MCP servers are deferred.
_FOR_THE_LEAD = frozenset(
    ("Agent", "EnterPlanMode", "ExitPlanMode", "EnterWorktree", "ExitWorktree", "CronCreate", "CronList", "CronDelete")
)


class Toolbox:
    def __init__(self, context: AgentContext, only: Sequence[str] | None) -> None:
        place, self._context = context.place, context
        self._built_in: list[Tool[Any]] = [
            Read(place, context.reader),
            Write(place, context.reader, context.checkpoints),
            Edit(place, context.reader, context.checkpoints),
            *search_tools(place),
            *shell_tools(place),
            *(kind(place) for kind in (AskUserQuestion, EnterPlanMode, ExitPlanMode, Diagnostics, ShowInEditor)),
        ]
        self._only = None if only is None or only == ["default"] else re.findall(r"[^\s,]+", " ".join(only))

    def check(self) -> None:
        names = [tool.name for tool in self._every()]
        names += [name for feature in self._context.features for name in feature.names if name not in names]
        if unknown := [name for name in self._only or () if name not in names and not name.startswith("mcp__")]:
            raise PillionError(f"there is no tool called {unknown[0]}. There are: {', '.join(names)}.")

    def all(self) -> dict[str, Tool[Any]]:
        return {tool.name: tool for tool in self._every() if self._is_wanted(tool.name)}

    def listed(self) -> list[Block]:
        """What requests describe. A history keeps the list that it began with, since that is in the cached prefix."""
        if (listed := self._context.log.history.conversation.tools) is not None:
            return listed
        tools = self._allowed()
        served = [tool.describe() for tool in tools if _is_served(tool)]
        are_few = len(json.dumps(served)) <= _MAX_SERVED_BYTES
        return [
            tool.describe()
            for tool in tools
            if (not tool.is_deferred and (are_few or not _is_served(tool))) or tool.name in (self._only or ())
        ]

    def unlisted(self) -> list[Tool[Any]]:
        listed = {tool["name"] for tool in self.listed()}
        return self._allowed(but=listed) if ToolSearch.name in listed else []

    def _every(self) -> list[Tool[Any]]:
        return [*self._built_in, *(tool for feature in self._context.features for tool in feature.tools())]

    def _allowed(self, but: Set[str] = frozenset()) -> list[Tool[Any]]:
        tools = [tool for name, tool in self.all().items() if name not in but]
        removed = self._context.place.permissions.removed([tool.name for tool in tools])
        return [tool for tool in tools if tool.name not in removed]

    def _is_wanted(self, name: str) -> bool:
        if (parent := self._context.parent) and (name in _FOR_THE_LEAD or not parent.toolbox._is_wanted(name)):
            return False
        if self._only is None:
            return True
        if name in (ToolSearch.name, UseTool.name) and any(one.startswith("mcp__") for one in self._only):
            return True
        return any(fnmatch.fnmatchcase(name, one) or name.startswith(f"{one}__") for one in self._only)


def _is_served(tool: Tool[Any]) -> bool:
    return tool.name.startswith("mcp__")
