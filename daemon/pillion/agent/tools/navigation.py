"""Code intelligence: definitions, references, hovers and symbols, from the checkers."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, PositiveInt

from pillion.agent.features.base import Feature
from pillion.agent.tools.base import Input, Invocation, Result, Tool
from pillion.errors import PillionError
from pillion.policy.calls import Call, Effect
from pillion.policy.paths.identity import real_path
from pillion.text.buffer import Position, from_units, to_units
from pillion.text.diff import Lines
from pillion.text.display import count
from pillion.workspace.diagnostics.navigation import Location, NavigationQuery, QueryKind

_MAX_SHOWN = 200
_MAX_LINE_LENGTH = 200
_TOPICS = {
    "goToDefinition": QueryKind.DEFINITION,
    "goToImplementation": QueryKind.IMPLEMENTATION,
    "findReferences": QueryKind.REFERENCES,
    "hover": QueryKind.HOVER,
    "documentSymbol": QueryKind.FILE_SYMBOLS,
    "workspaceSymbol": QueryKind.ALL_SYMBOLS,
}


class _Input(Input):
    operation: Literal[
        "goToDefinition", "goToImplementation", "findReferences", "hover", "documentSymbol", "workspaceSymbol"
    ]
    file_path: str = Field(alias="filePath", description="For workspaceSymbol, any file in that language")
    line: PositiveInt | None = Field(None, description="From 1, as Read shows")
    character: PositiveInt | None = Field(None, description="From 1. Or give query.")
    query: str = Field("", description="The name on that line, or what workspaceSymbol looks for")


class LSP(Tool[_Input]):
    name = "LSP"
    description = (
        "Ask the project's language server for a symbol's definition, implementations, references or hover "
        "(type and docs), or for the symbols of a file or the workspace. It sees unsaved text."
    )
    input = _Input
    is_deferred = is_read_only = True

    def call(self, arguments: _Input) -> Call:
        return Call(self.name, Effect.READS, self.tool_context.path(arguments.file_path))

    def subject(self, arguments: _Input) -> str:
        where = self.tool_context.view.files.name(self.tool_context.path(arguments.file_path))
        return f"{arguments.operation} {where}{f':{arguments.line}' * bool(arguments.line)} {arguments.query}".strip()

    async def run(self, arguments: _Input, use: Invocation) -> Result:
        view, path, topic = (
            self.tool_context.view,
            self.tool_context.path(arguments.file_path),
            _TOPICS[arguments.operation],
        )
        if not (reading := await view.files.read(path)):
            raise PillionError(f"{path} does not exist.")
        is_placed = topic not in (QueryKind.FILE_SYMBOLS, QueryKind.ALL_SYMBOLS)
        position = _position(reading.text.lines, arguments) if is_placed else (0, 0)
        spots = await view.navigation.answer(
            NavigationQuery(topic, path, position, arguments.query), self.tool_context.permissions.unasked_below(path)
        )
        shown, texts = spots[:_MAX_SHOWN], dict[Path, Lines]()
        lines = [one.text if topic is QueryKind.HOVER else await self._describe(one, texts) for one in shown]
        lines += [f"and {len(spots) - len(shown)} more"] * (len(spots) > len(shown))
        paths = tuple(dict.fromkeys(one.path for one in shown))
        return Result("\n".join(lines) or "Nothing was found.", count(len(spots), "result"), paths=paths)

    async def _describe(self, spot: Location, texts: dict[Path, Lines]) -> str:
        """A line outside the workspace is not quoted, since reading there needs the user's consent."""
        view, (number, units) = self.tool_context.view, spot.position
        if spot.path not in texts:
            texts[spot.path] = []
            with suppress(PillionError):
                if real_path(spot.path).is_relative_to(view.root) and (reading := await view.files.read(spot.path)):
                    texts[spot.path] = reading.text.lines
        line = texts[spot.path][number] if 0 <= number < len(texts[spot.path]) else ""
        column = from_units(line, units, "utf-16") if line else units
        text = (spot.text or line.strip())[:_MAX_LINE_LENGTH]
        return f"{view.files.name(spot.path)}:{number + 1}:{column + 1}{': ' * bool(text)}{text}"


def _position(lines: Lines, arguments: _Input) -> Position:
    if not arguments.line or not (arguments.character or arguments.query):
        raise PillionError(f"{arguments.operation} needs a line, and a character or a query.")
    if arguments.line > len(lines):
        raise PillionError(f"the file has no line {arguments.line}.")
    line = lines[arguments.line - 1]
    if arguments.character:
        column = min(arguments.character - 1, len(line))
    elif found := re.search(rf"(?<!\w){re.escape(arguments.query)}(?!\w)", line):
        column = found.start() + arguments.query.rfind(".") + 1
    else:
        raise PillionError(f"{arguments.query!r} is not on line {arguments.line}.")
    return arguments.line - 1, to_units(line, column, "utf-16")


class Navigation(Feature):
    def tools(self) -> Sequence[Tool[Any]]:
        return [LSP(self.context.tool_context)]
