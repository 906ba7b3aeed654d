"""An editor's copy of a document, updated by the editor's own edits without rereading the whole text.

The shim keeps its copies of documents with this module too, so it must import almost nothing.
"""

from collections import deque

Position = tuple[int, int]  # A line and a column in code points, both from 0.
Span = tuple[Position, Position]

_REMEMBERED_EDITS = 64
# For each of LSP's position encodings: Python's codec, and the bytes in one code unit.
_UNITS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}


def to_units(line: str, column: int, encoding: str) -> int:
    """Convert a column in code points to a column in the code units of `encoding`."""
    if line.isascii():
        return min(column, len(line))
    codec, width = _UNITS[encoding]
    return len(line[:column].encode(codec, "surrogatepass")) // width


def from_units(line: str, units: int, encoding: str) -> int:
    """Convert a column in code units to a column in code points.

    A column inside a character is rounded down, and one past the end of the line is clamped.
    """
    if line.isascii() or encoding == "utf-32":
        return min(units, len(line))
    # Binary search for the longest prefix that fits into `units`.
    low, high = 0, min(units, len(line))
    while low < high:
        middle = (low + high + 1) // 2
        if to_units(line, middle, encoding) <= units:
            low = middle
        else:
            high = middle - 1
    return low


def after_edit(span: Span, first: int, before: int, after: int) -> Span | None:
    """Return where `span` is after an edit, or None if the edit touched its lines.

    The edit replaced `before` lines, starting at line `first`, with `after` lines.
    """
    (start, column), (end, end_column) = span
    if first > last_line(span):
        return span
    if first + before > start:
        return None
    return (start + after - before, column), (end + after - before, end_column)


def last_line(span: Span) -> int:
    """Return the last line that `span` covers. A span that ends at the start of a line does not cover that line."""
    (start, _), (end, column) = span
    return end - 1 if column == 0 and end > start else end


class Buffer:
    """The text of an open document, with a short history of its recent states.

    Only LF ends a line, as in real editors. Form feeds, U+2028 and a lone CR are ordinary characters.

    The text is kept as a list of lines, so an edit rebuilds only the lines that it touches. Each edit also records the
    lines that it replaced, which lets `was` recognise a save that the user has already typed past.
    """

    def __init__(self, text: str) -> None:
        self._raw_lines = text.split("\n")
        self._has_cr = "\r" in text
        self._cached_lines: list[str] | None = None
        # For each recent edit: its first line, how many lines it put there, and the lines that they replaced.
        self._undo: deque[tuple[int, int, list[str]]] = deque(maxlen=_REMEMBERED_EDITS)
        self.revision = 0

    def __len__(self) -> int:
        return len(self._raw_lines)

    @property
    def text(self) -> str:
        return "\n".join(self._raw_lines)

    @property
    def newline(self) -> str:
        return "\r\n" if len(self._raw_lines) > 1 and self._raw_lines[0].endswith("\r") else "\n"

    @property
    def lines(self) -> list[str]:
        """A snapshot of the lines, without BOM or line endings. It is the same object until the next edit."""
        if self._cached_lines is None:
            self._cached_lines = self._strip(self._raw_lines)
        return self._cached_lines

    def line(self, number: int) -> str:
        """Return one line without its ending, or an empty string past the end of the text."""
        if number >= len(self._raw_lines):
            return ""
        if number == len(self._raw_lines) - 1:
            return self._raw_lines[number]  # No LF follows, so a final CR is not a line ending.
        return self._raw_lines[number].removesuffix("\r")

    def position(self, line: int, units: int, encoding: str) -> Position:
        """Convert an editor's position to code points, and clamp it to the text."""
        if line >= len(self._raw_lines):
            return len(self._raw_lines) - 1, len(self._raw_lines[-1])
        return line, from_units(self.line(line), units, encoding)

    def slice(self, span: Span) -> str:
        (first, start), (last, end) = span
        lines = self._raw_lines
        if first == last:
            return lines[first][start:end]
        return "\n".join([lines[first][start:], *lines[first + 1 : last], lines[last][:end]])

    def edit(self, span: Span | None, text: str, encoding: str) -> tuple[int, int, int]:
        """Replace `span`, whose columns are in `encoding`'s units, with `text`. A span of None replaces everything.

        Returns the first line touched, the number of lines replaced, and the number of lines that replaced them.
        """
        if span is None:
            first, last = 0, len(self._raw_lines) - 1
            new = text.split("\n")
        else:
            if span[0] == (len(self._raw_lines), 0) and self._raw_lines[-1] and text:
                # Neovim counts a final newline that it left out of the text it first sent.
                text = self.newline + text
            (first, start), (last, end) = sorted(self.position(*point, encoding) for point in span)
            new = (self._raw_lines[first][:start] + text + self._raw_lines[last][end:]).split("\n")
        self._undo.append((first, len(new), self._raw_lines[first : last + 1]))
        self._raw_lines[first : last + 1] = new
        self._has_cr = self._has_cr or "\r" in text
        self._cached_lines = None
        self.revision += 1
        return first, last + 1 - first, len(new)

    def was(self, lines: list[str]) -> bool:
        """Whether the text is `lines` now, or was after one of its recent edits. A final newline is ignored.

        On a match, the states older than the matching one are forgotten.
        """
        wanted = lines[: _count_without_final_newline(lines)]
        state = self._raw_lines.copy()
        for steps_back in range(len(self._undo) + 1):
            if steps_back:
                first, count, replaced = self._undo[-steps_back]
                state[first : first + count] = replaced
            size = _count_without_final_newline(state)
            if size == len(wanted) and self._strip(state)[:size] == wanted:
                while len(self._undo) > steps_back:
                    self._undo.popleft()
                return True
        return False

    def forget_past(self) -> None:
        """Drop the history, so that `was` matches only the current text."""
        self._undo.clear()

    def _strip(self, raw: list[str]) -> list[str]:
        """Return a copy of `raw` without the BOM, and without the CR of each CRLF."""
        lines = [line.removesuffix("\r") for line in raw] if self._has_cr else raw.copy()
        lines[-1] = raw[-1]
        lines[0] = lines[0].removeprefix("\ufeff")
        return lines


def _count_without_final_newline(lines: list[str]) -> int:
    if len(lines) > 1 and not lines[-1]:
        return len(lines) - 1
    return len(lines)


def span_between(text: str, first: str, last: str, *, to_line_end: bool) -> Span | None:
    """Return the span from the first occurrence of `first` through the next one of `last`.

    The span covers only `first` if `last` is empty or not found. Returns None if `first` is not found.
    """
    start = text.find(first)
    if start < 0:
        return None
    end = start + len(first)
    if last and (last_start := text.find(last, start)) >= 0:
        end = max(end, last_start + len(last))
    if to_line_end:
        end += len(text[end:].partition("\n")[0])
    return _position_at(text, start), _position_at(text, end)


def _position_at(text: str, offset: int) -> Position:
    line_start = text.rfind("\n", 0, offset) + 1
    return text.count("\n", 0, offset), offset - line_start


def span_of_line(text: str, number: int) -> Span | None:
    """Return the span of one line without its ending, or None if the text has no such line."""
    lines = text.split("\n", number + 1)
    if number >= len(lines):
        return None
    return (number, 0), (number, len(lines[number].removesuffix("\r")))
