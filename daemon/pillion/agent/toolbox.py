"""Which tools a session has, and which of them its requests describe."""

import fnmatch
import json
import re
from collections.abc import Sequence, Set
from typing import Any, ClassVar, Protocol

from pillion.agent.agent_history import AgentLog
from pillion.agent.checkpoints import Checkpoints
from pillion.agent.model.reply import Block
from pillion.agent.tools.ask_user import AskUserQuestion, EnterPlanMode, ExitPlanMode
from pillion.agent.tools.base import Tool, ToolContext
from pillion.agent.tools.edit import Edit, Write
from pillion.agent.tools.editor import Diagnostics, ShowInEditor
from pillion.agent.tools.read import Read, Reader
from pillion.agent.tools.search import search_tools
from pillion.agent.tools.shell import shell_tools
from pillion.errors import PillionError

# The tools through which the model finds and calls those that are deferred.
TOOL_SEARCH = "ToolSearch"
USE_TOOL = "UseTool"

_MAX_SERVED_BYTES = 12_000  # Past this, the tools of MCP servers are deferred.
_FOR_THE_LEAD = frozenset(
    ("Agent", "EnterPlanMode", "ExitPlanMode", "EnterWorktree", "ExitWorktree", "CronCreate", "CronList", "CronDelete")
)


class ToolProvider(Protocol):
    """A feature, as the toolbox sees it."""

    names: ClassVar[Sequence[str]]

    def tools(self) -> Sequence[Tool[Any]]: ...


class Toolbox:
    """The built-in tools and those of the features, narrowed to `only`. A subagent has no more than its `parent`."""

    def __init__(
        self,
        place: ToolContext,
        log: AgentLog,
        reader: Reader,
        checkpoints: Checkpoints,
        features: Sequence[ToolProvider],
        *,
        only: Sequence[str] | None,
        parent: "Toolbox | None",
    ) -> None:
        self._place = place
        self._log = log
        self._features = features
        self._parent = parent
        self._built_in: list[Tool[Any]] = [
            Read(place, reader),
            Write(place, reader, checkpoints),
            Edit(place, reader, checkpoints),
            *search_tools(place),
            *shell_tools(place),
            *(kind(place) for kind in (AskUserQuestion, EnterPlanMode, ExitPlanMode, Diagnostics, ShowInEditor)),
        ]
        self._only = None if only is None or only == ["default"] else re.findall(r"[^\s,]+", " ".join(only))

    def check(self) -> None:
        names = [tool.name for tool in self._every()]
        names += [name for feature in self._features for name in feature.names if name not in names]
        if unknown := [name for name in self._only or () if name not in names and not name.startswith("mcp__")]:
            raise PillionError(f"there is no tool called {unknown[0]}. There are: {', '.join(names)}.")

    def all(self) -> dict[str, Tool[Any]]:
        return {tool.name: tool for tool in self._every() if self._is_wanted(tool.name)}

    def listed(self) -> list[Block]:
        """What requests describe. A history keeps the list that it began with, since that is in the cached prefix."""
        if (listed := self._log.history.conversation.tools) is not None:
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
        return self._allowed(but=listed) if TOOL_SEARCH in listed else []

    def _every(self) -> list[Tool[Any]]:
        return [*self._built_in, *(tool for feature in self._features for tool in feature.tools())]

    def _allowed(self, but: Set[str] = frozenset()) -> list[Tool[Any]]:
        tools = [tool for name, tool in self.all().items() if name not in but]
        removed = self._place.permissions.removed([tool.name for tool in tools])
        return [tool for tool in tools if tool.name not in removed]

    def _is_wanted(self, name: str) -> bool:
        if self._parent and (name in _FOR_THE_LEAD or not self._parent._is_wanted(name)):
            return False
        if self._only is None:
            return True
        if name in (TOOL_SEARCH, USE_TOOL) and any(one.startswith("mcp__") for one in self._only):
            return True
        return any(fnmatch.fnmatchcase(name, one) or name.startswith(f"{one}__") for one in self._only)


def _is_served(tool: Tool[Any]) -> bool:
    return tool.name.startswith("mcp__")
