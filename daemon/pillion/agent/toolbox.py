"""Which tools a session has, and which of them its requests describe."""

import fnmatch
import re
from collections.abc import Sequence
from typing import Any

from pillion.agent.parts.base import Seat
from pillion.agent.reply import Block
from pillion.agent.tools.base import Tool
from pillion.agent.tools.changing import Edit, Write
from pillion.agent.tools.dialogue import AskUserQuestion, EnterPlanMode, ExitPlanMode
from pillion.agent.tools.editor import Diagnostics, ShowInEditor
from pillion.agent.tools.reading import Read
from pillion.agent.tools.search import search_tools
from pillion.agent.tools.shell import shell_tools
from pillion.errors import PillionError


class Toolbox:
    def __init__(self, seat: Seat, only: Sequence[str] | None) -> None:
        place, self._seat = seat.place, seat
        self._built_in: list[Tool[Any]] = [
            Read(place, seat.reader),
            Write(place, seat.reader, seat.checkpoints),
            Edit(place, seat.reader, seat.checkpoints),
            *search_tools(place),
            *shell_tools(place),
            *(kind(place) for kind in (AskUserQuestion, EnterPlanMode, ExitPlanMode, Diagnostics, ShowInEditor)),
        ]
        self._only = None if only is None or only == ["default"] else re.findall(r"[^\s,]+", " ".join(only))

    def check(self) -> None:
        names = [tool.name for tool in self._every()]
        if unknown := [name for name in self._only or () if name not in names and not name.startswith("mcp__")]:
            raise PillionError(f"there is no tool called {unknown[0]}. There are: {', '.join(names)}.")

    def all(self) -> dict[str, Tool[Any]]:
        return {tool.name: tool for tool in self._every() if self._is_wanted(tool.name)}

    def offer(self) -> list[Block]:
        """For a new history, which then keeps this list, since it is part of the cached prefix."""
        return [
            {"name": tool.name, "description": tool.description, "input_schema": tool.schema()}
            for tool in self.all().values()
            if not tool.is_deferred and not self._seat.place.permissions.removes(tool.name)
        ]

    def results_sent(self) -> None:
        for tool in self._built_in:
            tool.results_sent()

    def close(self) -> None:
        for tool in self._built_in:
            tool.close()

    def _every(self) -> list[Tool[Any]]:
        return [*self._built_in, *(tool for part in self._seat.parts for tool in part.tools())]

    def _is_wanted(self, name: str) -> bool:
        return self._only is None or any(
            fnmatch.fnmatchcase(name, one) or name.startswith(f"{one}__") for one in self._only
        )
