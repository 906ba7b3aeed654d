"""URIs and positions. They are converted here, at the edge, and nowhere else."""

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
    line: NonNegativeInt
    character: NonNegativeInt


class WireRange(TypedDict):
    start: WirePosition
    end: WirePosition


def to_path(uri: str) -> Path | None:
    name = file_name(uri)
    return None if name is None else Path(name)


def unclamped(where: types.Range) -> Span:
    return (where.start.line, where.start.character), (where.end.line, where.end.character)


def from_wire(where: WireRange) -> Span:
    return (where["start"]["line"], where["start"]["character"]), (where["end"]["line"], where["end"]["character"])


def clamped(buffer: Buffer, span: Span, encoding: str) -> Span:
    """An editor's span in code points, within the text and in order."""
    start, end = sorted(buffer.position(*point, encoding) for point in span)
    return start, end


def to_range(buffer: Buffer, span: Span, encoding: str) -> types.Range:
    start, end = (types.Position(line, to_units(buffer.line(line), column, encoding)) for line, column in span)
    return types.Range(start, end)


def whole_lines(buffer: Buffer, first: int, last: int, encoding: str) -> types.Range:
    return to_range(buffer, ((first, 0), (last, len(buffer.line(last)))), encoding)


def text_edits(
    buffer: Buffer, changes: Sequence[Change], final_newline: bool | None, encoding: str, *, is_neovim: bool = False
) -> list[types.TextEdit]:
    """Line changes as LSP edits. `final_newline` adds or removes that, or leaves it if None."""
    count, newline = len(buffer), buffer.newline
    if final_newline is not None and final_newline != ends_in_newline(buffer.lines):
        changes = [*changes, Change(count, count, [""]) if final_newline else Change(count - 1, count, [])]
    elif is_neovim and ends_in_newline(buffer.lines) and changes and changes[-1].start == count - 1:
        count -= 1  # Neovim adds a blank line for an edit that starts past the final newline.
    edits = []
    for change in _joined(changes):
        end = (count - 1, len(buffer.line(count - 1)))
        if change.end < count:
            span, text = ((change.start, 0), (change.end, 0)), "".join(line + newline for line in change.lines)
        elif change.start > 0:  # At the end, each line goes with the newline before it.
            span = ((change.start - 1, len(buffer.line(change.start - 1))), end)
            text = "".join(newline + line for line in change.lines)
        else:
            span, text = ((0, 0), end), newline.join(change.lines)
        edits.append(types.TextEdit(to_range(buffer, span, encoding), text))
    return edits


def _joined(changes: Sequence[Change]) -> list[Change]:
    joined: list[Change] = []
    for change in changes:
        if joined and joined[-1].end == change.start:
            above = joined.pop()
            change = Change(above.start, change.end, above.lines + change.lines)
        joined.append(change)
    return joined
