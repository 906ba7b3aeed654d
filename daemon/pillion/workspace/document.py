"""One buffer in one editor, and what is attached to places in it."""

import enum
import time
from dataclasses import dataclass, field, replace
from pathlib import Path

from pillion.errors import PillionError
from pillion.policy.spellings import real_path
from pillion.text.buffer import Buffer, Span, to_units
from pillion.text.content import body
from pillion.text.diff import Lines
from pillion.workspace.editor import Editor


class Severity(enum.IntEnum):
    ERROR = 1
    WARNING = 2
    INFO = 3
    HINT = 4


@dataclass(frozen=True, slots=True)
class Related:
    path: Path
    line: int
    message: str


@dataclass(frozen=True, slots=True)
class Diagnostic:
    span: Span  # In UTF-16 units, as agents count.
    message: str
    severity: Severity = Severity.ERROR
    source: str | None = None
    code: str | None = None
    related: tuple[Related, ...] = ()
    seen_at: float = field(default_factory=time.time, compare=False)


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


class Document:
    def __init__(self, editor: Editor, uri: str, spelled: Path | None, text: str, version: int) -> None:
        self.editor = editor
        self.uri = uri
        self.spelled = spelled
        try:
            self.path = real_path(spelled) if spelled else None
        except PillionError:
            self.path = None
        self.language = ""
        self.version = version
        self.buffer = Buffer(text)
        self.base: Lines | None = None  # The disk text that the buffer last matched, if known.
        self.diagnostics: list[Diagnostic] = []
        self.focused_at = time.monotonic()

    @property
    def is_dirty(self) -> bool:
        return self.base is None or body(self.buffer.lines) != body(self.base)

    def in_utf16(self, span: Span) -> Span:
        start, end = ((line, to_units(self.buffer.line(line), column, "utf-16")) for line, column in span)
        return start, end

    def move_diagnostics(self, first: int, before: int, after: int) -> None:
        """Follow an edit. What was said about the edited lines no longer describes them."""
        self.diagnostics = [
            diagnostic if span is diagnostic.span else replace(diagnostic, span=span)
            for diagnostic in self.diagnostics
            if (span := after_edit(diagnostic.span, first, before, after))
        ]


@dataclass(frozen=True, slots=True)
class Selection:
    document: Document
    span: Span
    text: str
    made_at: float = field(default_factory=time.time)
