"""One buffer in one editor, what is attached to places in it, and what a workspace needs from that editor."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from pillion.errors import PillionError
from pillion.policy.paths.identity import spellings
from pillion.policy.paths.path_policy import Denial, PathPolicy
from pillion.policy.paths.projects import Projects
from pillion.text.buffer import Buffer, Span, to_units
from pillion.text.content import Text, body
from pillion.text.diff import Change, Lines
from pillion.workspace.diagnostics.model import ReportedDiagnostics
from pillion.workspace.notices import Notice

# Each result that `spellings` has given for one buffer, with the files that it was then a worktree's copy of.
Names = dict[tuple[Path, ...], list[Path]]


class Document:
    """An open buffer.

    `spelled` is the editor's name for its file, and `path` is the disk's. A link can be pointed elsewhere while the
    buffer still holds the old file's text, so the buffer remembers every name that it has had, and the gate judges all.
    """

    def __init__(self, editor: "Editor", uri: str, spelled: Path | None, text: str, version: int) -> None:
        self.editor = editor
        self.uri = uri
        self.spelled = spelled
        self.names: Names = {}
        self.path = self.resolve()
        self.language = ""
        self.version = version
        self.buffer = Buffer(text)
        self.base: Lines | None = None  # The disk text that the buffer last matched, if known.
        self.base_digest = ""  # Of the file that `base` stands for, if that is known.
        self.is_base_guessed = False
        self.loaded: Text | None = None  # The file as the editor last read or wrote it, undecoded.
        self.reported_encoding: str | None = None  # What a plugin says that the next save will use.
        self.encoding: str | None = None  # The last reported one that the file was seen to be in.
        self.reported = ReportedDiagnostics()
        self.focused_at = time.monotonic()

    @property
    def is_dirty(self) -> bool:
        return self.base is None or body(self.buffer.lines) != body(self.base)

    def resolve(self) -> Path | None:
        """Note where the editor's name leads now. Call it whenever the buffer may have taken text from the disk."""
        return self.remember(self.spelled) if self.spelled else None

    def remember(self, name: Path) -> Path | None:
        """Note that the buffer may hold text of the file at `name`. Returns that file's real path, if it has one."""
        try:
            names = tuple(spellings(name))
        except PillionError:
            return None
        if names not in self.names:
            self.names[names] = Projects(names[-1].parent, ()).originals(names)
        return names[-1]

    def denial(self, judge: PathPolicy) -> Denial | None:
        """Why Read rules keep this buffer from an agent, if they do."""
        path_now = self.resolve()
        if path_now is None and self.spelled and (denial := judge.denial(self.spelled)):
            return denial  # It says why the name cannot be resolved.
        return first_denial(judge.denial_of(names, originals) for names, originals in self.names.items())

    def withheld(self, judge: PathPolicy) -> Denial | None:
        """Why this buffer stays out of the context that agents get unasked, if it does."""
        path_now = self.resolve()
        if path_now is None and (denial := judge.withheld(self.spelled)):
            return denial
        return first_denial(judge.withheld_of(names, originals) for names, originals in self.names.items())

    def in_utf16(self, span: Span) -> Span:
        start, end = ((line, to_units(self.buffer.line(line), column, "utf-16")) for line, column in span)
        return start, end


def first_denial(verdicts: Iterable[Denial | None]) -> Denial | None:
    return next(filter(None, verdicts), None)


@dataclass(frozen=True, slots=True)
class Selection:
    """What the user has selected in a buffer. A bare cursor has no text."""

    document: Document
    span: Span
    text: str
    made_at: float = field(default_factory=time.time)


class Editor(Protocol):
    """What a workspace needs from the editor that holds a buffer. The language server implements it."""

    @property
    def name(self) -> str: ...

    @property
    def prompts_on_edit(self) -> bool:
        """Whether an edit after a disk change would stop the user with a question."""

    @property
    def typing_pause(self) -> float:
        """How long typing must have paused before an edit can be sent without disturbing the user."""

    async def apply(
        self, document: Document, changes: Sequence[Change], final_newline: bool | None, *, makes_safe: bool
    ) -> bool:
        """Ask for an edit to the document as it is now. False means refused; True proves nothing.

        With `makes_safe`, the buffer will then hold all that is on disk.
        """

    async def reveal(self, path: Path, span: Span | None, *, take_focus: bool) -> bool: ...

    async def save(self, document: Document) -> bool: ...

    def tell(self, notice: Notice) -> None: ...

    def merged(self, document: Document, *, edited: bool, conflicts: bool) -> None:
        """The buffer has caught up with the disk, though the editor may still think it out of date."""

    def keep_base(self, document: Document) -> None:
        """Hold the document's base somewhere that outlives the daemon."""
