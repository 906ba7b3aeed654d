"""A notebook as Read shows it."""

import re
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass
from typing import Any

from pillion.text.notebook import Cell, Notebook, joined

_MAX_OUTPUT_LENGTH = 4000
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_TEXTS = ("text/markdown", "text/plain", "text/html", "text/latex")


@dataclass(frozen=True, slots=True)
class Shown:
    """What the model knows of one cell."""

    alias: str  # By its place at the last Read, which holds however cells have moved since.
    is_whole: bool


def shown_cells(notebook: Notebook, seen: Set[int]) -> tuple[Shown, ...]:
    """`seen` are the lines, of `lines_of`, that the model has had uncut."""
    found, at = [], 0
    for cell in notebook.cells:
        source = range(at + 1, at + 2 + cell.source.count("\n"))
        found.append(Shown(f"cell-{cell.index}", all(line in seen for line in source)))
        at += sum(1 for _ in _lines(cell))
    return tuple(found)


def lines_of(notebook: Notebook) -> Iterator[tuple[str, str]]:
    """Each line, with the image in base64 that it stands for, if any."""
    return (line for cell in notebook.cells for line in _lines(cell))


def _lines(cell: Cell) -> Iterator[tuple[str, str]]:
    yield f'<cell id="{cell.name}" type="{cell.kind}">', ""
    yield from ((line, "") for line in cell.source.split("\n"))
    outputs = cell.fields.get("outputs")
    for output in outputs if isinstance(outputs, list) else ():
        yield from _output(output) if isinstance(output, dict) else ()
    yield "</cell>", ""


def _output(output: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    data = output["data"] if isinstance(output.get("data"), dict) else {}
    text = joined(output.get("text")) or next((joined(data[kind]) for kind in _TEXTS if kind in data), "")
    if output.get("output_type") == "error":
        steps = output["traceback"] if isinstance(output.get("traceback"), list) else []
        text = "\n".join(map(str, [f"{output.get('ename')}: {output.get('evalue')}", *steps]))
    text, half = _COLOUR.sub("", text).rstrip("\n"), _MAX_OUTPUT_LENGTH // 2
    if len(text) > _MAX_OUTPUT_LENGTH:
        text = f"{text[:half]}\n[{len(text) - 2 * half:,} characters left out]\n{text[-half:]}"
    yield "<output>", ""
    yield from ((line, "") for line in text.split("\n") if text)
    if kind := next((kind for kind in _IMAGES if kind in data), None):
        yield f"[{kind}]", joined(data[kind])
    elif data and not text:
        yield f"[{', '.join(data)}]", ""
    yield "</output>", ""
