"""Tools that reach the user's editor."""

from collections.abc import Mapping
from pathlib import Path

from pydantic import Field

from pillion.agent.tools.base import Input, Invocation, Result, Tool
from pillion.policy.calls import Call, Effect
from pillion.text.display import count
from pillion.workspace.diagnostics.model import Diagnostic, FileDiagnostics

_MAX_DIAGNOSTICS = 200
_WAIT = 3.0


def describe(item: Diagnostic) -> str:
    about = " ".join(filter(None, (item.source, item.code)))
    return (
        f"  line {item.span[0][0] + 1}: {item.severity.name.lower()}: {item.message[:500]}{f' ({about})' * bool(about)}"
    )


def describe_findings(found: Mapping[str, FileDiagnostics], most: int) -> str:
    lines = []
    for path, findings in sorted(found.items()):
        items = sorted(findings.batch.items, key=lambda item: item.severity)
        lines += [f"{path} ({findings.freshness}): {count(len(items), 'item')}", *map(describe, items[:most])]
    return "\n".join(lines[:most] + ["and more"] * (len(lines) > most))


class _Which(Input):
    file_path: str | None = Field(None, description="Leave it out for every file that is being checked")


class Diagnostics(Tool[_Which]):
    name = "Diagnostics"
    description = (
        "Errors and warnings from the user's editor and language servers. "
        "Only a file marked `checked` that has none is known to be clean."
    )
    input = _Which
    is_read_only = True

    def call(self, arguments: _Which) -> Call:
        return Call(self.name, Effect.READS, self.place.path(arguments.file_path) if arguments.file_path else None)

    def subject(self, arguments: _Which) -> str:
        return arguments.file_path or ""

    async def run(self, arguments: _Which, use: Invocation) -> Result:
        found = await self.place.view.diagnostics(self.call(arguments).path, within=_WAIT)
        total = sum(len(findings.batch.items) for findings in found.values())
        paths = tuple(Path(name) for name, findings in found.items() if findings.batch.items)
        return Result(describe_findings(found, _MAX_DIAGNOSTICS) or "Not checked.", count(total, "item"), paths=paths)


class _Where(Input):
    file_path: str
    text: str = Field("", description="Select the first place where this stands")


class ShowInEditor(Tool[_Where]):
    name = "ShowInEditor"
    description = "Show the user a place in their editor. Use it when they ask where something is."
    input = _Where

    def call(self, arguments: _Where) -> Call:
        return Call(self.name, Effect.READS, self.place.path(arguments.file_path))

    def subject(self, arguments: _Where) -> str:
        return arguments.file_path

    async def run(self, arguments: _Where, use: Invocation) -> Result:
        path = self.place.path(arguments.file_path)
        await self.place.view.show(path, arguments.text, "", to_line_end=False, take_focus=False)
        return Result("Shown.", "shown")
