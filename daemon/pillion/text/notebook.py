"""Reads a Jupyter notebook as cells, and edits them.

An edit is spliced into the notebook's text, so every byte outside the edited cell stays as it was.
"""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from pillion.errors import PillionError

_DECODER = json.JSONDecoder()
_SEPARATORS = re.compile(r"[\s,:]*")
_ESCAPED_NON_ASCII = re.compile(r"(?<!\\)\\u(?!00[0-7])")
_NEVER_EXECUTED: dict[str, Any] = {"execution_count": None, "outputs": []}


class Malformed(PillionError):
    """The text is not a valid notebook. The message is a clause, for the caller to put into a sentence."""


def is_notebook(name: str) -> bool:
    return name.lower().endswith(".ipynb")


def joined(text: object) -> str:
    """Return a text field as one string. The format allows either a string or a list of lines."""
    if isinstance(text, list):
        return "".join(map(str, text))
    return text if isinstance(text, str) else ""


@dataclass(frozen=True, slots=True)
class Cell:
    """One cell of a notebook: its parsed JSON, and where that is in the notebook's text."""

    index: int
    fields: Mapping[str, Any]
    start: int  # Offsets in the text.
    end: int

    @property
    def name(self) -> str:
        """The cell's id, or a name made from its index. Cells have no ids before version 4.5 of the format."""
        return str(self.fields.get("id") or f"cell-{self.index}")

    @property
    def kind(self) -> str:
        return str(self.fields["cell_type"])

    @property
    def source(self) -> str:
        return joined(self.fields["source"])


class Notebook:
    """A parsed notebook. Its editing methods return the new text, and leave this object unchanged.

    `rest` holds every top-level field other than `cells`. Raises Malformed if the text is not a notebook.
    """

    def __init__(self, text: str) -> None:
        self.text = text
        try:
            top = json.loads(text)
        except json.JSONDecodeError as error:
            raise Malformed(f"line {error.lineno} is not valid JSON ({error.msg.removesuffix(' at')})") from None
        except (RecursionError, ValueError):
            raise Malformed("its JSON is too deep, or has a number that is too long") from None
        if not isinstance(top, dict) or not isinstance(top.get("cells"), list):
            raise Malformed("it has no list of `cells`, as version 4 of the format has")
        self.rest = {key: value for key, value in top.items() if key != "cells"}
        self._cells_span = _member_spans(text, text.index("{"))["cells"]
        spans = _item_spans(text, self._cells_span[0])
        self.cells: list[Cell] = []
        for fields, (start, end) in zip(top["cells"], spans, strict=True):
            if not _is_cell(fields):
                line = text.count("\n", 0, start) + 1
                raise Malformed(f"the cell at line {line} lacks a type or a source")
            self.cells.append(Cell(len(self.cells), fields, start, end))

    def replacing(self, cell: Cell, source: str, kind: str) -> str:
        """Return the text with a new source and type for `cell`. Its outputs are cleared, since they are now stale."""
        stored_source = source if isinstance(cell.fields["source"], str) else _split_source(source)
        if kind != cell.kind:
            dropped = ("attachments",) if kind == "code" else _NEVER_EXECUTED
            fields = {key: value for key, value in cell.fields.items() if key not in dropped}
            fields |= {"source": stored_source, "cell_type": kind}
            if kind == "code":
                fields |= _NEVER_EXECUTED
            return self._splice(cell.start, cell.end, dict(sorted(fields.items())))
        if source == cell.source:
            return self.text
        updates = {key: value for key, value in _NEVER_EXECUTED.items() if key in cell.fields}
        updates["source"] = stored_source
        text = self.text
        spans = _member_spans(text, cell.start)
        # Work from the last field to the first, so that the remaining offsets stay valid.
        for key in sorted(updates, key=lambda key: spans[key], reverse=True):
            start, end = spans[key]
            text = text[:start] + self._serialise(updates[key], start) + text[end:]
        return text

    def inserting(self, after: Cell | None, source: str, kind: str, id: str) -> str:
        """Return the text with a new cell after `after`, or at the top. `id` is used if the notebook has ids."""
        fields: dict[str, Any] = {"cell_type": kind, "metadata": {}, "source": _split_source(source)}
        if self._has_ids():
            fields["id"] = id
        if kind == "code":
            fields |= _NEVER_EXECUTED
        fields = dict(sorted(fields.items()))
        if not self.cells:
            return self._splice(*self._cells_span, [fields])
        text = self.text
        first = self.cells[0]
        # Cells are separated by the same white space that comes before the first one.
        spacing = text[self._cells_span[0] + 1 : first.start]
        if not spacing and self._has_space_after_colon():
            spacing = " "
        separator = "," + spacing
        new_cell = self._serialise(fields, first.start)
        if after:
            return text[: after.end] + separator + new_cell + text[after.end :]
        return text[: first.start] + new_cell + separator + text[first.start :]

    def deleting(self, cell: Cell) -> str:
        """Return the text without `cell`, and without one of the separators beside it."""
        if len(self.cells) == 1:
            return self._splice(*self._cells_span, [])
        if cell.index == 0:
            start, end = cell.start, self.cells[1].start
        else:
            start, end = self.cells[cell.index - 1].end, cell.end
        return self.text[:start] + self.text[end:]

    def _has_ids(self) -> bool:
        minor = self.rest.get("nbformat_minor")
        if isinstance(minor, int) and minor >= 5:
            return True
        return any("id" in cell.fields for cell in self.cells)

    def _has_space_after_colon(self) -> bool:
        return self.text[self._cells_span[0] - 1] == " "

    def _splice(self, start: int, end: int, value: object) -> str:
        return self.text[:start] + self._serialise(value, start) + self.text[end:]

    def _serialise(self, value: object, offset: int) -> str:
        """Return `value` as JSON for use at `offset`, with the file's own indentation, spacing and escapes."""
        text = self.text
        indented = re.match(r"\s*\{[ \t]*\n([ \t]*)", text)
        is_spaced = self._has_space_after_colon()
        colon = ": " if is_spaced else ":"
        comma = ", " if is_spaced and not indented else ","
        serialised = json.dumps(
            value,
            indent=indented[1] if indented else None,
            separators=(comma, colon),
            ensure_ascii=text.isascii() and bool(_ESCAPED_NON_ASCII.search(text)),
        )
        line = text[text.rfind("\n", 0, offset) + 1 : offset]
        margin = line[: len(line) - len(line.lstrip())]
        return serialised.replace("\n", "\n" + margin)


def _is_cell(fields: object) -> bool:
    if not isinstance(fields, dict):
        return False
    return isinstance(fields.get("cell_type"), str) and isinstance(fields.get("source"), str | list)


def _split_source(source: str) -> list[str]:
    return re.findall(r"[^\n]*\n|[^\n]+", source)


def _item_spans(text: str, opening: int) -> Iterator[tuple[int, int]]:
    """Yield the offsets of each item of the list, or each key and value of the object, that opens at `opening`.

    The text must be valid JSON.
    """
    end = opening + 1
    while (gap := _SEPARATORS.match(text, end)) and text[gap.end()] not in "]}":
        _, end = _DECODER.raw_decode(text, gap.end())
        yield gap.end(), end


def _member_spans(text: str, opening: int) -> dict[str, tuple[int, int]]:
    """Map each key of the object that opens at `opening` to the offsets of its value."""
    spans = list(_item_spans(text, opening))
    members = {}
    for (key_start, key_end), value_span in zip(spans[::2], spans[1::2], strict=True):
        members[json.loads(text[key_start:key_end])] = value_span
    return members
