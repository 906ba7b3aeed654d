"""Which tools a session has. The list is fixed for its life, since it is part of the cached prefix."""

import functools
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, cast

from pillion.agent.checkpoints import Checkpoints
from pillion.agent.tools.base import Block, Place, Tool
from pillion.agent.tools.changing import Edit, Write
from pillion.agent.tools.dialogue import AskUserQuestion, EnterPlanMode, ExitPlanMode
from pillion.agent.tools.editor import Diagnostics, ShowInEditor
from pillion.agent.tools.reading import Read, Reader
from pillion.agent.tools.search import search_tools
from pillion.agent.tools.shell import shell_tools
from pillion.errors import PillionError


def make_tools(
    place: Place,
    reader: Reader,
    checkpoints: Checkpoints,
    only: Sequence[str] | None,
    is_removed: Callable[[str], bool],
) -> list[Tool[Any]]:
    tools: list[Tool[Any]] = [
        Read(place, reader),
        Write(place, reader, checkpoints),
        Edit(place, reader, checkpoints),
        *search_tools(place),
        *shell_tools(place),
        *(kind(place) for kind in (AskUserQuestion, EnterPlanMode, ExitPlanMode, Diagnostics, ShowInEditor)),
    ]
    names = [tool.name for tool in tools]
    wanted = names if only is None or only == ["default"] else re.findall(r"[^\s,]+", " ".join(only))
    if unknown := [name for name in wanted if name not in names]:
        raise PillionError(f"there is no tool called {unknown[0]}. There are: {', '.join(names)}.")
    return [tool for tool in tools if tool.name in wanted and not is_removed(tool.name)]


def schemas(tools: Iterable[Tool[Any]]) -> list[Block]:
    return [
        {"name": tool.name, "description": tool.description, "input_schema": _schema(cast(Any, tool.input))}
        for tool in tools
    ]


@functools.cache
def _schema(shape: Any) -> Any:
    return _lean(shape.model_json_schema())


def _lean(schema: Any) -> Any:
    """Without the titles and null alternatives that pydantic adds, which every request would pay for."""
    if isinstance(schema, list):
        return [_lean(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    if len(options := [one for one in schema.get("anyOf", ()) if one != {"type": "null"}]) == 1:
        schema = options[0] | {key: value for key, value in schema.items() if key != "anyOf"}
    return {
        key: _lean(value)
        for key, value in schema.items()
        if not (key == "title" and isinstance(value, str)) and (key, value) != ("default", None)
    }
