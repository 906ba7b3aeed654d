"""Renders a notebook as the lines that Read shows, with each cell's source and outputs between tags."""

import re
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass
from typing import Any

from pillion.text.notebook import Cell, Notebook, joined

_MAX_OUTPUT_LENGTH = 4000
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_TEXT_TYPES = ("text/markdown", "text/plain", "text/html", "text/latex")


@dataclass(frozen=True, slots=True)
class Shown:
    """What the model knows of one cell."""

    alias: str  # `cell-N`, from its index at the last Read. The alias stays the same if the cell moves afterwards.
    is_whole: bool  # The model has seen all of its source.


def shown_cells(notebook: Notebook, seen: Set[int]) -> tuple[Shown, ...]:
    """What the model knows of each cell. `seen` holds the indexes, into `lines_of`, of the lines it saw in full."""
    cells = []
    opening_tag = 0
    for cell in notebook.cells:
        source_lines = range(opening_tag + 1, opening_tag + 2 + cell.source.count("\n"))
        cells.append(Shown(f"cell-{cell.index}", all(line in seen for line in source_lines)))
        opening_tag += len(list(_cell_lines(cell)))
    return tuple(cells)


def lines_of(notebook: Notebook) -> Iterator[tuple[str, str]]:
    """Yield each line with a second string, which is empty unless the line stands for an image, given in base64."""
    for cell in notebook.cells:
        yield from _cell_lines(cell)


def _cell_lines(cell: Cell) -> Iterator[tuple[str, str]]:
    yield f'<cell id="{cell.name}" type="{cell.kind}">', ""
    for line in cell.source.split("\n"):
        yield line, ""
    outputs = cell.fields.get("outputs")
    if isinstance(outputs, list):
        for output in outputs:
            if isinstance(output, dict):
                yield from _output_lines(output)
    yield "</cell>", ""


def _output_lines(output: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    data = output["data"] if isinstance(output.get("data"), dict) else {}
    text = _shortened(_COLOUR.sub("", _output_text(output, data)).rstrip("\n"))
    image_types = [media_type for media_type in _IMAGE_TYPES if media_type in data]
    yield "<output>", ""
    if text:
        for line in text.split("\n"):
            yield line, ""
    if image_types:
        yield f"[{image_types[0]}]", joined(data[image_types[0]])
    elif data and not text:
        yield f"[{', '.join(data)}]", ""
    yield "</output>", ""


def _output_text(output: Mapping[str, Any], data: Mapping[str, Any]) -> str:
    """The text of an error, a stream or a rich output, whose `data` maps media types to content."""
    if output.get("output_type") == "error":
        traceback = output["traceback"] if isinstance(output.get("traceback"), list) else []
        heading = f"{output.get('ename')}: {output.get('evalue')}"
        return "\n".join([heading, *map(str, traceback)])
    if text := joined(output.get("text")):
        return text
    for media_type in _TEXT_TYPES:
        if media_type in data:
            return joined(data[media_type])
    return ""


def _shortened(text: str) -> str:
    if len(text) <= _MAX_OUTPUT_LENGTH:
        return text
    half = _MAX_OUTPUT_LENGTH // 2
    return f"{text[:half]}\n[{len(text) - 2 * half:,} characters left out]\n{text[-half:]}"
