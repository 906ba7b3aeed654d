"""NotebookEdit. Read shows a notebook's cells by itself."""

import secrets
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from pillion.agent.parts.base import Part
from pillion.agent.prompts import as_in
from pillion.agent.tools.base import Input, Result, Tool, Use
from pillion.agent.tools.changing import Changing
from pillion.errors import PillionError
from pillion.text.content import well_formed
from pillion.text.notebook import Malformed, Notebook, is_notebook


class _Input(Input):
    notebook_path: str
    cell_id: str | None = Field(None, description="As Read shows it. A new cell goes after it, or else first.")
    new_source: str | None = Field(None, description="The cell's whole source")
    cell_type: Literal["code", "markdown", "raw"] | None = Field(None, description="Needed for insert")
    edit_mode: Literal["replace", "insert", "delete"] = "replace"


class NotebookEdit(Changing[_Input]):
    name = "NotebookEdit"
    description = "Replace, insert or delete one cell of a Jupyter notebook (.ipynb) that you have read."
    input = _Input
    is_deferred = True

    def path(self, arguments: _Input) -> Path:
        return self.place.path(arguments.notebook_path)

    async def run(self, arguments: _Input, use: Use) -> Result:
        if not is_notebook((path := self.path(arguments)).name):
            raise PillionError(f"{path} is not a notebook (.ipynb). Use Edit.")
        if not (known := self._reader.known(path)):
            raise PillionError(f"read {path} before you change it.")
        try:
            notebook = Notebook("\n".join(known.text.lines))
        except Malformed as error:
            raise PillionError(f"{path} is not a valid notebook: {error}. Nothing was changed.") from None
        text = _edited(notebook, arguments)
        result = await self._change(path, known, text, use)
        if result.is_error or arguments.edit_mode == "replace":
            return result
        cells, index = Notebook(text).cells, notebook.cell(arguments.cell_id).index + 1 if arguments.cell_id else 0
        notes = [f"The new cell is {cells[index].name}."] if arguments.edit_mode == "insert" else []
        notes += ["Later cells' numbers have moved by one."] * any("id" not in cell.fields for cell in cells)
        return replace(result, text="\n".join([result.text, *notes]))


def _edited(notebook: Notebook, arguments: _Input) -> str:
    cell, mode = notebook.cell(arguments.cell_id) if arguments.cell_id else None, arguments.edit_mode
    if arguments.new_source is None and mode != "delete":
        raise PillionError(f"{mode} needs new_source.")
    source = as_in(cell.source if cell else "", well_formed(arguments.new_source or ""))
    if mode == "insert":
        if not arguments.cell_type:
            raise PillionError("insert needs cell_type.")
        return notebook.inserting(cell, source, arguments.cell_type, secrets.token_hex(4))
    if not cell:
        raise PillionError(f"{mode} needs cell_id.")
    return (
        notebook.deleting(cell)
        if mode == "delete"
        else notebook.replacing(cell, source, arguments.cell_type or cell.kind)
    )


class Notebooks(Part):
    def tools(self) -> Sequence[Tool[Any]]:
        return [NotebookEdit(self.seat.place, self.seat.reader, self.seat.checkpoints)]
