"""A Jupyter notebook as cells. An edit is spliced into its text, so that the rest keeps its very bytes."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from pillion.errors import PillionError

_DECODER = json.JSONDecoder()
_BETWEEN = re.compile(r"[\s,:]*")
_ESCAPED_LETTER = re.compile(r"(?<!\\)\\u(?!00[0-7])")
_RUN: dict[str, Any] = {"execution_count": None, "outputs": []}


class Malformed(PillionError):
    """The message is a clause."""


def is_notebook(name: str) -> bool:
    return name.lower().endswith(".ipynb")


def joined(text: object) -> str:
    """The format keeps text either whole or as a list of lines."""
    return "".join(map(str, text)) if isinstance(text, list) else text if isinstance(text, str) else ""


@dataclass(frozen=True, slots=True)
class Cell:
    index: int
    fields: Mapping[str, Any]
    start: int  # Offsets in the text.
    end: int

    @property
    def name(self) -> str:
        """Cells have no ids before version 4.5."""
        return str(self.fields.get("id") or f"cell-{self.index}")

    @property
    def kind(self) -> str:
        return str(self.fields["cell_type"])

    @property
    def source(self) -> str:
        return joined(self.fields["source"])


class Notebook:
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
        self._list = _members(text, text.index("{"))["cells"]
        spans = _spans(text, self._list[0])
        self.cells = [Cell(at, one, *span) for at, (one, span) in enumerate(zip(top["cells"], spans, strict=True))]
        for cell in self.cells:
            fields = cell.fields if isinstance(cell.fields, dict) else {}
            if not (isinstance(fields.get("cell_type"), str) and isinstance(fields.get("source"), str | list)):
                raise Malformed(f"the cell at line {text.count(chr(10), 0, cell.start) + 1} lacks a type or a source")

    def replacing(self, cell: Cell, source: str, kind: str) -> str:
        """The cell's own outputs go, since they no longer follow from it."""
        new: dict[str, Any] = {"source": source if isinstance(cell.fields["source"], str) else _lines(source)}
        if kind != cell.kind:
            unfit = ("attachments",) if kind == "code" else _RUN
            fields = {key: value for key, value in cell.fields.items() if key not in unfit}
            fields |= new | {"cell_type": kind} | (_RUN if kind == "code" else {})
            return self._put(cell.start, cell.end, dict(sorted(fields.items())))
        if source == cell.source:
            return self.text
        new |= {key: value for key, value in _RUN.items() if key in cell.fields}
        text, members = self.text, _members(self.text, cell.start)
        for key in sorted(new, key=members.__getitem__, reverse=True):
            start, end = members[key]
            text = text[:start] + self._written(new[key], start) + text[end:]
        return text

    def inserting(self, after: Cell | None, source: str, kind: str, id: str) -> str:
        """`id` is used if the notebook's version has ids."""
        minor = self.rest.get("nbformat_minor")
        has_ids = (isinstance(minor, int) and minor >= 5) or any("id" in cell.fields for cell in self.cells)
        fields: dict[str, Any] = {"cell_type": kind, "metadata": {}, "source": _lines(source)}
        fields = dict(sorted((fields | ({"id": id} if has_ids else {}) | (_RUN if kind == "code" else {})).items()))
        if not self.cells:
            return self._put(*self._list, [fields])
        first, text = self.cells[0], self.text
        gap = "," + (text[self._list[0] + 1 : first.start] or " " * (text[self._list[0] - 1] == " "))
        new = self._written(fields, first.start)
        if after:
            return text[: after.end] + gap + new + text[after.end :]
        return text[: first.start] + new + gap + text[first.start :]

    def deleting(self, cell: Cell) -> str:
        if len(self.cells) == 1:
            return self._put(*self._list, [])
        start, end = (self.cells[cell.index - 1].end, cell.end) if cell.index else (cell.start, self.cells[1].start)
        return self.text[:start] + self.text[end:]

    def _put(self, start: int, end: int, value: object) -> str:
        return self.text[:start] + self._written(value, start) + self.text[end:]

    def _written(self, value: object, at: int) -> str:
        """As the file's own writer would have put it there."""
        text = self.text
        indented = re.match(r"\s*\{[ \t]*\n([ \t]*)", text)
        colon = ": " if text[self._list[0] - 1] == " " else ":"
        written = json.dumps(
            value,
            indent=indented[1] if indented else None,
            separators=("," if indented or colon == ":" else ", ", colon),
            ensure_ascii=text.isascii() and bool(_ESCAPED_LETTER.search(text)),
        )
        line = text[text.rfind("\n", 0, at) + 1 : at]
        return written.replace("\n", "\n" + line[: len(line) - len(line.lstrip())])


def _lines(source: str) -> list[str]:
    return re.findall(r"[^\n]*\n|[^\n]+", source)


def _spans(text: str, opening: int) -> Iterator[tuple[int, int]]:
    """Where each item of a list is, or each key and each value of an object. The text is known to be valid."""
    end = opening + 1
    while (gap := _BETWEEN.match(text, end)) and text[gap.end()] not in "]}":
        _, end = _DECODER.raw_decode(text, gap.end())
        yield gap.end(), end


def _members(text: str, opening: int) -> dict[str, tuple[int, int]]:
    spans = list(_spans(text, opening))
    return {json.loads(text[slice(*key)]): value for key, value in zip(spans[::2], spans[1::2], strict=True)}
