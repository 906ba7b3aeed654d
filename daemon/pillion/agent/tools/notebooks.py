"""NotebookEdit. Read shows a notebook's cells by itself."""

import secrets
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from pillion.agent.features.base import Feature
from pillion.agent.prompts import as_in
from pillion.agent.tools.base import Input, Invocation, Result, Tool
from pillion.agent.tools.cells import Shown
from pillion.agent.tools.edit import EditingTool
from pillion.errors import PillionError
from pillion.policy.paths.identity import real_path
from pillion.text.content import well_formed
from pillion.text.notebook import Cell, Malformed, Notebook, is_notebook


class _Input(Input):
    notebook_path: str
    cell_id: str | None = Field(None, description="As Read shows it. A new cell goes after it, or else first.")
    new_source: str | None = Field(None, description="The cell's whole source")
    cell_type: Literal["code", "markdown", "raw"] | None = Field(None, description="Needed for insert")
    edit_mode: Literal["replace", "insert", "delete"] = "replace"


class NotebookEdit(EditingTool[_Input]):
    name = "NotebookEdit"
    description = "Replace, insert or delete one cell of a Jupyter notebook (.ipynb) that you have read."
    input = _Input
    is_deferred = True

    def path(self, arguments: _Input) -> Path:
        return self.tool_context.path(arguments.notebook_path)

    async def run(self, arguments: _Input, use: Invocation) -> Result:
        if not is_notebook((path := self.path(arguments)).name):
            raise PillionError(f"{path} is not a notebook (.ipynb). Use Edit.")
        if not (known := self._reader.known(path)):
            raise PillionError(f"read {path} before you change it.")
        try:
            notebook = Notebook("\n".join(known.text.lines))
        except Malformed as error:
            raise PillionError(f"{path} is not a valid notebook: {error}. Nothing was changed.") from None
        if known.cells is None or real_path(path) in self._reader.unsent:
            raise PillionError(f"read {path}, and look at what Read gives, before you change it.")
        cell = _named(notebook, known.cells, arguments.cell_id) if arguments.cell_id else None
        if cell and arguments.edit_mode == "replace" and not known.cells[cell.index].is_whole:
            raise PillionError("you have read only part of that cell. Read the rest before you replace it.")
        id, cells = secrets.token_hex(4), list(known.cells)
        text = _edited(notebook, cell, arguments, id)
        result = await self._change(path, known, text, use)
        if not (now := self._reader.known(path)) or now.text.lines not in (known.text.lines, text.split("\n")):
            return result  # What the user made of it has to be read.
        if now.text != known.text and arguments.edit_mode == "insert":
            cells.insert(cell.index + 1 if cell else 0, Shown(id, is_whole=True))
            result = replace(result, text=f"{result.text}\nThe new cell is {id}.")
        elif now.text != known.text and cell and arguments.edit_mode == "delete":
            del cells[cell.index]
        self._reader.note(path, replace(now, cells=tuple(cells)))
        return result


def _named(notebook: Notebook, shown: Sequence[Shown], name: str) -> Cell:
    found = [cell for cell in notebook.cells if cell.fields.get("id") == name]
    found = found or [cell for cell in notebook.cells if shown[cell.index].alias == name]
    if len(found) > 1:
        raise PillionError(f"several cells have that id. Say {' or '.join(shown[one.index].alias for one in found)}.")
    if not found:
        raise PillionError(f"there is no cell {name!r}. Read the notebook for its cells' ids.")
    return found[0]


def _edited(notebook: Notebook, cell: Cell | None, arguments: _Input, id: str) -> str:
    mode = arguments.edit_mode
    if arguments.new_source is None and mode != "delete":
        raise PillionError(f"{mode} needs new_source.")
    source = as_in(cell.source if cell else "", well_formed(arguments.new_source or ""))
    if mode == "insert":
        if not arguments.cell_type:
            raise PillionError("insert needs cell_type.")
        return notebook.inserting(cell, source, arguments.cell_type, id)
    if not cell:
        raise PillionError(f"{mode} needs cell_id.")
    return (
        notebook.deleting(cell)
        if mode == "delete"
        else notebook.replacing(cell, source, arguments.cell_type or cell.kind)
    )


class Notebooks(Feature):
    def tools(self) -> Sequence[Tool[Any]]:
        return [NotebookEdit(self.context.tool_context, self.context.reader, self.context.checkpoints)]
