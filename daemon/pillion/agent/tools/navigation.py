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
_QUERY_KINDS = {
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
    """Puts one question about the code to the checkers, and lists the places that they answer with."""

    name = "LSP"
    description = (
        "Ask the project's language server for a symbol's definition, implementations, references or hover "
        "(type and docs), or for the symbols of a file or the workspace. It sees unsaved text."
    )
    input = _Input
    is_deferred = True
    is_read_only = True

    def call(self, arguments: _Input) -> Call:
        return Call(self.name, Effect.READS, self.tool_context.path(arguments.file_path))

    def subject(self, arguments: _Input) -> str:
        where = self.tool_context.view.files.name(self.tool_context.path(arguments.file_path))
        if arguments.line:
            where += f":{arguments.line}"
        return f"{arguments.operation} {where} {arguments.query}".strip()

    async def run(self, arguments: _Input, use: Invocation) -> Result:
        view = self.tool_context.view
        path = self.tool_context.path(arguments.file_path)
        kind = _QUERY_KINDS[arguments.operation]
        if not (reading := await view.files.read(path)):
            raise PillionError(f"{path} does not exist.")
        needs_position = kind not in (QueryKind.FILE_SYMBOLS, QueryKind.ALL_SYMBOLS)
        position = _position(reading.text.lines, arguments) if needs_position else (0, 0)
        locations = await view.navigation.answer(
            NavigationQuery(kind, path, position, arguments.query), self.tool_context.permissions.unasked_below(path)
        )
        shown = locations[:_MAX_SHOWN]
        if kind is QueryKind.HOVER:
            lines = [location.text for location in shown]
        else:
            texts: dict[Path, Lines] = {}
            lines = [await self._describe(location, texts) for location in shown]
        if len(locations) > len(shown):
            lines.append(f"and {len(locations) - len(shown)} more")
        paths = tuple(dict.fromkeys(location.path for location in shown))
        return Result("\n".join(lines) or "Nothing was found.", count(len(locations), "result"), paths=paths)

    async def _describe(self, location: Location, texts: dict[Path, Lines]) -> str:
        """Format a result as `file:line:column: text`. `texts` holds the files that earlier results have read."""
        if location.path not in texts:
            texts[location.path] = await self._quotable_lines(location.path)
        lines = texts[location.path]
        number, units = location.position
        line = lines[number] if 0 <= number < len(lines) else ""
        column = from_units(line, units, "utf-16") if line else units
        where = f"{self.tool_context.view.files.name(location.path)}:{number + 1}:{column + 1}"
        text = (location.text or line.strip())[:_MAX_LINE_LENGTH]
        return f"{where}: {text}" if text else where

    async def _quotable_lines(self, path: Path) -> Lines:
        """A file's lines. A file outside the workspace gives none, since reading there needs the user's consent."""
        view = self.tool_context.view
        with suppress(PillionError):
            if real_path(path).is_relative_to(view.root) and (reading := await view.files.read(path)):
                return reading.text.lines
        return []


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
    """Offers the LSP tool."""

    def tools(self) -> Sequence[Tool[Any]]:
        return [LSP(self.context.tool_context)]
