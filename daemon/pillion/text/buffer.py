"""An editor's text, kept up by its edits at a cost that does not grow with its size.

The shim keeps its copies with this too, so it imports next to nothing.
"""

from collections import deque

Position = tuple[int, int]  # A line and a column in code points, both from 0.
Span = tuple[Position, Position]

_REMEMBERED_EDITS = 64
_UNITS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}


def to_units(line: str, column: int, encoding: str) -> int:
    """A column in code points, counted in the code units of `encoding`."""
    if line.isascii():
        return min(column, len(line))
    codec, width = _UNITS[encoding]
    return len(line[:column].encode(codec, "surrogatepass")) // width


def from_units(line: str, units: int, encoding: str) -> int:
    """The code points that fit whole into `units`, and no more than the line has."""
    if line.isascii() or encoding == "utf-32":
        return min(units, len(line))
    low, high = 0, min(units, len(line))
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if to_units(line, middle, encoding) <= units else (low, middle - 1)
    return low


def after_edit(span: Span, first: int, before: int, after: int) -> Span | None:
    """Where `span` is once `before` lines at `first` have become `after` lines. None if they touch it."""
    (start, column), (end, end_column) = span
    if first > last_line(span):
        return span
    if first + before > start:
        return None
    return (start + after - before, column), (end + after - before, end_column)


def last_line(span: Span) -> int:
    """A span that ends at the start of a line does not include that line."""
    (start, _), (end, column) = span
    return end - 1 if column == 0 and end > start else end


class Buffer:
    """Only LF ends a line, as in real editors. Form feeds, U+2028 and a lone CR are ordinary characters."""

    def __init__(self, text: str) -> None:
        self._raw = text.split("\n")
        self._has_cr = "\r" in text
        self._plain: list[str] | None = None
        self._undo: deque[tuple[int, int, list[str]]] = deque(maxlen=_REMEMBERED_EDITS)
        self.revision = 0

    def __len__(self) -> int:
        return len(self._raw)

    @property
    def text(self) -> str:
        return "\n".join(self._raw)

    @property
    def newline(self) -> str:
        return "\r\n" if len(self._raw) > 1 and self._raw[0].endswith("\r") else "\n"

    @property
    def lines(self) -> list[str]:
        """A snapshot without BOM or line endings. It is the same object until the next edit."""
        if self._plain is None:
            self._plain = self._strip(self._raw)
        return self._plain

    def line(self, number: int) -> str:
        if number >= len(self._raw):
            return ""
        return self._raw[number] if number == len(self._raw) - 1 else self._raw[number].removesuffix("\r")

    def position(self, line: int, units: int, encoding: str) -> Position:
        """An editor's position, clamped to the text."""
        if line >= len(self._raw):
            return len(self._raw) - 1, len(self._raw[-1])
        return line, from_units(self.line(line), units, encoding)

    def slice(self, span: Span) -> str:
        (first, start), (last, end) = span
        if first == last:
            return self._raw[first][start:end]
        return "\n".join([self._raw[first][start:], *self._raw[first + 1 : last], self._raw[last][:end]])

    def edit(self, span: Span | None, text: str, encoding: str) -> tuple[int, int, int]:
        """Replace `span`, given in `encoding`'s units, or else everything.

        Returns the first line touched, and how many lines stood there before and after.
        """
        if span is None:
            first, last, new = 0, len(self._raw) - 1, text.split("\n")
        else:
            if span[0] == (len(self._raw), 0) and self._raw[-1] and text:
                # Neovim counts a final newline that it left out of the text it first sent.
                text = self.newline + text
            (first, start), (last, end) = sorted(self.position(*point, encoding) for point in span)
            new = (self._raw[first][:start] + text + self._raw[last][end:]).split("\n")
        self._undo.append((first, len(new), self._raw[first : last + 1]))
        self._raw[first : last + 1] = new
        self._has_cr = self._has_cr or "\r" in text
        self._plain = None
        self.revision += 1
        return first, last + 1 - first, len(new)

    def was(self, lines: list[str]) -> bool:
        """Whether the text is or lately was `lines`, final newline aside. Older states are then forgotten."""
        wanted = lines[:-1] if len(lines) > 1 and not lines[-1] else lines
        state = self._raw.copy()
        for back in range(len(self._undo) + 1):
            if back:
                first, count, before = self._undo[-back]
                state[first : first + count] = before
            size = len(state) - (len(state) > 1 and not state[-1])
            if size == len(wanted) and self._strip(state)[:size] == wanted:
                while len(self._undo) > back:
                    self._undo.popleft()
                return True
        return False

    def forget_past(self) -> None:
        self._undo.clear()

    def _strip(self, raw: list[str]) -> list[str]:
        lines = [line.removesuffix("\r") for line in raw] if self._has_cr else raw.copy()
        lines[-1] = raw[-1]
        lines[0] = lines[0].removeprefix("\ufeff")
        return lines


def span_between(text: str, first: str, last: str, *, to_line_end: bool) -> Span | None:
    if (start := text.find(first)) < 0:
        return None
    closing = text.find(last, start) if last else -1
    end = max(start + len(first), closing + len(last) if closing >= 0 else 0)
    if to_line_end:
        end += len(text[end:].partition("\n")[0])
    opening, ending = ((text.count("\n", 0, at), at - text.rfind("\n", 0, at) - 1) for at in (start, end))
    return opening, ending


def span_of_line(text: str, number: int) -> Span | None:
    lines = text.split("\n", number + 1)
    return ((number, 0), (number, len(lines[number].removesuffix("\r")))) if number < len(lines) else None
