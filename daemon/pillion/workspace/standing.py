"""How one buffer stands to its file: which changes on disk are its own saves, and which it has not seen."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from pillion.errors import PillionError
from pillion.text.content import Text, body
from pillion.text.diff import Lines
from pillion.workspace.disk import Disk
from pillion.workspace.document import Document

_LONGEST_SAVE = 5.0
_SAVE_NOTICE_DELAY = 1.0


@dataclass(frozen=True, slots=True)
class Unseen:
    """Disk text that the buffer has not shown."""

    base: Lines | None  # What it grew from, if that is known.
    lines: Lines
    source: Text
    is_readable: bool = True  # Whether `lines` is how the editor would decode it.


def is_prefix(lines: Lines, whole: Lines) -> bool:
    """Whether `lines` could be `whole`, half written."""
    last = len(lines) - 1
    return last < len(whole) and whole[last].startswith(lines[last]) and lines[:last] == whole[:last]


class Standing:
    def __init__(self, document: Document, path: Path, disk: Disk, look_again_in: Callable[[float], object]) -> None:
        self._document = document
        self._path = path
        self._disk = disk
        self._look_again_in = look_again_in
        self._odd_lines: Lines = []
        self._at_risk: list[tuple[Unseen, float]] = []
        self._saving_until = 0.0
        self._suspected_save: tuple[Text, float] | None = None
        self.saves = 0
        self.unseen: Unseen | None = None
        self.source = self._loaded = self._read()
        # A buffer that opens unlike the disk, with no base, may be behind it or ahead. It is taken to be ahead,
        # so it keeps its text, and the disk's is guarded at the save.
        self.is_guess = False

        shown = document.buffer.lines
        if self.source and not self.source.is_utf8:
            self._odd_lines = [line for line in shown if not line.isascii()]
        lines = self._as_shown(self.source) if self.source else None
        if lines is not None and body(lines) == body(shown):
            self._set_base(lines)
        elif document.base is not None:
            self._note(self.source)
        elif lines is None:
            self._set_base(shown if os.path.exists(path) else [""])
        else:
            self.is_guess = True
            self._set_base(lines)

    @property
    def base(self) -> Lines:
        assert self._document.base is not None
        return self._document.base

    @property
    def ahead(self) -> Lines | None:
        """The disk's lines, if they have changed in a way that the buffer could show and does not yet."""
        return self.unseen.lines if self.unseen and self.unseen.is_readable else None

    @property
    def is_safe_once_merged(self) -> bool:
        """Whether a save would then keep all that is on disk. An editor saves in the form that it loaded."""
        has_form = not self.source or not self._loaded or self.source.has_form_of(self._loaded)
        return has_form and not self.is_guess

    def look(self) -> bool:
        """Returns whether the file has changed."""
        source = self._read()
        if source is self.source:
            return False
        shown, lines = self._document.buffer.lines, self._as_shown(source) if source else None
        if lines is not None and body(lines) == body(shown):
            self._saved_as(lines)
        elif self._is_being_saved(source, lines):
            return False
        else:
            self._note(source)
        self.source = source
        return True

    def expect_save(self) -> None:
        self._guard()
        self._saving_until = time.monotonic() + _LONGEST_SAVE
        self._look_again_in(_LONGEST_SAVE)

    def saved(self) -> Unseen | None:
        """The editor has saved. Returns the disk text that this replaced, if the buffer never showed it."""
        buffer, source = self._document.buffer, self._read()
        lines = self._as_shown(source) if source else None
        is_ours = lines is not None and buffer.was(lines)
        self._saved_as(lines if lines is not None and is_ours else buffer.lines)
        if not is_ours and lines is not None:  # Something wrote again straight after the save.
            self._note(source)
        self.source, self._loaded, self._saving_until = source, source, 0
        at_risk, self._at_risk = self._at_risk, []
        replaced = [unseen for unseen, at in at_risk if time.monotonic() - at < _LONGEST_SAVE]
        return next((one for one in reversed(replaced) if one.source is not source), None)

    def caught_up(self, lines: Lines) -> None:
        """The buffer has taken in these lines from the disk."""
        self._set_base(lines)
        self._document.buffer.forget_past()
        self.is_guess = self.is_guess and self._document.is_dirty
        self._at_risk = [(unseen, at) for unseen, at in self._at_risk if unseen.lines is not lines]
        self.source = self._read()
        self.unseen = None
        self._note(self.source)

    def _read(self) -> Text | None:
        try:
            return self._disk.read(self._path)
        except PillionError:
            return None

    def _as_shown(self, text: Text) -> Lines | None:
        return (
            text.lines if text.is_utf8 else text.as_shown(self._odd_lines) or text.as_shown(self._document.buffer.lines)
        )

    def _is_being_saved(self, source: Text | None, lines: Lines | None) -> bool:
        now, buffer = time.monotonic(), self._document.buffer
        if now < self._saving_until and (source is None or is_prefix(lines or source.lines, buffer.lines)):
            return True
        if source is None or lines is None or not buffer.was(lines):
            return False
        # Most likely a save that the user has typed on from. If so, the editor is about to say it.
        if not self._suspected_save or self._suspected_save[0] is not source:
            self._suspected_save = (source, now + _SAVE_NOTICE_DELAY)
            self._look_again_in(_SAVE_NOTICE_DELAY)
        return now < self._suspected_save[1]

    def _note(self, source: Text | None) -> None:
        if source is None:
            return
        shown = self._as_shown(source)
        lines = shown or [line.encode(errors="surrogateescape").decode("latin-1") for line in source.lines]
        is_news = body(lines) != body(self.base)
        self.unseen = Unseen(self.base, lines, source, is_readable=shown is not None) if is_news else None

    def _guard(self) -> None:
        """Remember what a save at this moment would replace."""
        unseen = self.unseen
        if self.is_guess and self.source:
            unseen = Unseen(None, unseen.lines if unseen else self.base, self.source)
        if unseen:
            self._at_risk = [*self._at_risk[-2:], (unseen, time.monotonic())]

    def _saved_as(self, lines: Lines) -> None:
        """The disk holds a state of the buffer: the editor saved, or reloaded."""
        self._guard()
        self.saves += body(lines) != body(self.base)
        self.unseen = None
        if self.is_guess:
            self.is_guess, self._document.base = False, None
        self._set_base(lines)

    def _set_base(self, lines: Lines) -> None:
        known, self._document.base = self._document.base, lines
        if known != lines and not self.is_guess:
            self._document.editor.keep_base(self._document)
