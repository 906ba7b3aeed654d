"""One buffer in one editor, and what is attached to places in it."""

import time
from dataclasses import dataclass, field
from pathlib import Path

from pillion.errors import PillionError
from pillion.policy.spellings import real_path
from pillion.text.buffer import Buffer, Span, to_units
from pillion.text.content import Text, body
from pillion.text.diff import Lines
from pillion.workspace.editor import Editor
from pillion.workspace.findings import Reported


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
        self.base_digest = ""  # Of the file that `base` stands for, if that is known.
        self.is_base_guessed = False
        self.loaded: Text | None = None  # The file as the editor last read or wrote it, undecoded.
        self.reported_encoding: str | None = None  # What a plugin says that the next save will use.
        self.encoding: str | None = None  # The last reported one that the file was seen to be in.
        self.reported = Reported()
        self.focused_at = time.monotonic()

    @property
    def is_dirty(self) -> bool:
        return self.base is None or body(self.buffer.lines) != body(self.base)

    def in_utf16(self, span: Span) -> Span:
        start, end = ((line, to_units(self.buffer.line(line), column, "utf-16")) for line, column in span)
        return start, end


@dataclass(frozen=True, slots=True)
class Selection:
    document: Document
    span: Span
    text: str
    made_at: float = field(default_factory=time.time)
