"""Conversion of URIs, positions and edits between LSP's forms and the workspace's.

An editor counts columns in the units of its position encoding, usually UTF-16. A `Buffer` counts code points.
"""

from collections.abc import Sequence
from pathlib import Path

from lsprotocol import types
from pydantic import NonNegativeInt
from typing_extensions import TypedDict

from pillion.text.buffer import Buffer, Span, to_units
from pillion.text.content import ends_in_newline
from pillion.text.diff import Change
from pillion_lsp.uris import file_name


class WirePosition(TypedDict):
    """An LSP position as plain JSON."""

    line: NonNegativeInt
    character: NonNegativeInt


class WireRange(TypedDict):
    """An LSP range as plain JSON."""

    start: WirePosition
    end: WirePosition


def to_path(uri: str) -> Path | None:
    name = file_name(uri)
    return None if name is None else Path(name)


def unclamped(where: types.Range) -> Span:
    """A range as a span, still in the editor's units and not checked against any text."""
    return (where.start.line, where.start.character), (where.end.line, where.end.character)


def from_wire(where: WireRange) -> Span:
    """Like `unclamped`, for a range that is plain JSON."""
    start, end = where["start"], where["end"]
    return (start["line"], start["character"]), (end["line"], end["character"])


def clamped(buffer: Buffer, span: Span, encoding: str) -> Span:
    """An editor's span in code points, within the text and in order."""
    start, end = sorted(buffer.position(line, column, encoding) for line, column in span)
    return start, end


def to_range(buffer: Buffer, span: Span, encoding: str) -> types.Range:
    start, end = (types.Position(line, to_units(buffer.line(line), column, encoding)) for line, column in span)
    return types.Range(start, end)


def whole_lines(buffer: Buffer, first: int, last: int, encoding: str) -> types.Range:
    return to_range(buffer, ((first, 0), (last, len(buffer.line(last)))), encoding)


def text_edits(
    buffer: Buffer, changes: Sequence[Change], final_newline: bool | None, encoding: str, *, is_neovim: bool = False
) -> list[types.TextEdit]:
    """Line changes as LSP edits. `final_newline` says whether the text must end in a newline, or None to leave it."""
    line_count = len(buffer)
    has_final_newline = ends_in_newline(buffer.lines)
    if final_newline is not None and final_newline != has_final_newline:
        if final_newline:
            changes = [*changes, Change(line_count, line_count, [""])]
        else:
            changes = [*changes, Change(line_count - 1, line_count, [])]
    elif is_neovim and has_final_newline and changes and changes[-1].start == line_count - 1:
        line_count -= 1  # Neovim adds a blank line for an edit that starts past the final newline.
    edits = []
    for change in _join_adjacent(changes):
        end_of_text = (line_count - 1, len(buffer.line(line_count - 1)))
        if change.end < line_count:
            span = ((change.start, 0), (change.end, 0))
            text = "".join(line + buffer.newline for line in change.lines)
        elif change.start > 0:  # At the end, each line goes with the newline before it.
            span = ((change.start - 1, len(buffer.line(change.start - 1))), end_of_text)
            text = "".join(buffer.newline + line for line in change.lines)
        else:
            span = ((0, 0), end_of_text)
            text = buffer.newline.join(change.lines)
        edits.append(types.TextEdit(to_range(buffer, span, encoding), text))
    return edits


def _join_adjacent(changes: Sequence[Change]) -> list[Change]:
    joined: list[Change] = []
    for change in changes:
        if joined and joined[-1].end == change.start:
            above = joined.pop()
            change = Change(above.start, change.end, above.lines + change.lines)
        joined.append(change)
    return joined
