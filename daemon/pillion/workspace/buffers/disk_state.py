"""How one buffer stands to its file: which changes on disk are its own saves, and which it has not seen."""

import hashlib
import os
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from pillion.errors import PillionError
from pillion.text.content import UTF8, Text, body
from pillion.text.diff import Lines
from pillion.workspace.buffers.decoding import BufferDecoder
from pillion.workspace.buffers.document import Document
from pillion.workspace.disk import Disk

_MAX_SAVE_SECONDS = 5.0
_SAVE_NOTICE_DELAY = 1.0
_WRITE_BLOCK = 4096


@dataclass(frozen=True, slots=True)
class UnmergedDiskText:
    """Disk text that the buffer has not shown."""

    base: Lines | None  # What it grew from, if that is known.
    lines: Lines
    source: Text
    is_readable: bool = True  # Whether `lines` is how the editor would decode it.
    base_file: Text | None = None  # The bytes that it grew from, if they are known.
    saved_file: Text | None = None  # The bytes that a save has replaced it with.


def is_prefix(lines: Lines, whole: Lines) -> bool:
    """Whether `lines` could be `whole`, half written."""
    last = len(lines) - 1
    return last < len(whole) and whole[last].startswith(lines[last]) and lines[:last] == whole[:last]


def _digest(file: Text | None) -> str:
    """What tells versions of a file apart where a base cannot, since we may be unable to decode them."""
    if file is None:
        return ""
    if file.shown_as(UTF8):
        return UTF8
    return hashlib.sha256(file.encode()).hexdigest()


class DiskSyncState:
    """It holds the file undecoded, and turns that into lines as the buffer's own editor would."""

    def __init__(self, document: Document, path: Path, disk: Disk, look_again_in: Callable[[float], object]) -> None:
        self._document = document
        self._path = path
        self._disk = disk
        self._look_again_in = look_again_in
        self._decoder = BufferDecoder(document)
        self._base_file: Text | None = None  # The file that the base stands for, if that is known.
        self._at_risk: list[tuple[UnmergedDiskText, float]] = []
        self._saving_until = 0.0
        self._suspected_save: tuple[Text, float] | None = None
        self.saves = 0
        self.unseen: UnmergedDiskText | None = None
        self.source = self._read()
        if document.base is None:  # It is new, or has moved to another file.
            document.loaded, document.is_base_guessed = None, False
        is_resumed = document.loaded is not None
        if self._could_be_base(self.source):
            document.loaded = document.loaded or self.source
        self._decoder.take_report(self.source)
        self._open()
        if is_resumed and document.is_dirty and self._base_file and not self.unseen and self.is_safe_once_merged:
            # The editor has restarted its plugin, which has forgotten that the file was merged.
            document.editor.merged(document, edited=False, conflicts=False)

    def _could_be_base(self, file: Text | None) -> bool:
        return self._document.base is None or self._document.base_digest in ("", _digest(file))

    def _open(self) -> None:
        document, source = self._document, self.source
        shown, base = document.buffer.lines, document.base
        if source and self._could_be_base(source):
            self._decoder.learn(source, shown if base is None else base)
        lines = self._decoder.lines_of(source) if source else None
        if lines is not None and body(lines) == body(shown):
            self.is_guess = False
            self._set_base(lines, source)
        elif base is not None:
            if source and source.is_binary and lines is None and self._could_be_base(source):
                self._base_file = source
            self._note(source)
            if not self.unseen:
                self._base_file = source
        elif source is None:
            self._set_base(shown if os.path.exists(self._path) else [""], None)
        elif lines is None and source.is_binary:
            self._set_base(shown, source)
        else:
            self.is_guess = True
            self._set_base(source.lines if lines is None else lines, source)

    @property
    def is_guess(self) -> bool:
        """Whether the buffer opened unlike the disk, with no base.

        It may then be behind the disk or ahead. It is taken to be ahead, so it keeps its text, and the disk's is
        guarded at the save.
        """
        return self._document.is_base_guessed

    @is_guess.setter
    def is_guess(self, is_guess: bool) -> None:
        self._document.is_base_guessed = is_guess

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
        source, loaded = self.source, self._document.loaded
        if source and loaded:
            encoding = self._document.encoding or UTF8
            if not (source.shown_as(encoding) or source).has_form_of(loaded.shown_as(encoding) or loaded):
                return False
        return not self.is_guess

    def look(self) -> bool:
        """Returns whether the file, or the way that we read it, has changed."""
        document, source = self._document, self._read()
        if self.is_guess and not document.is_dirty:  # The buffer has come to show all that the file held.
            self.is_guess = False
            document.editor.keep_base(document)
        was_undecoded = document.encoding is None
        if self._decoder.take_report(source):
            if self.is_guess or (was_undecoded and self._is_base_wrong()):
                self.source, self.unseen, document.base = source, None, None
                self._open()
                document.editor.keep_base(document)
                return False
            if source is None:
                return False
        elif source is self.source:
            return False
        shown, lines = self._document.buffer.lines, self._decoder.lines_of(source) if source else None
        if lines is not None and body(lines) == body(shown):
            self._saved_as(lines, source)
            self._document.buffer.forget_past()  # No older state can be a save that we have yet to hear of.
        elif self._is_being_saved(source, lines):
            return False
        else:
            if source and (lines is None or is_prefix(lines, shown)):
                self._guard()  # For all we can tell, this is the buffer's own save, or the start of it.
            self._note(source)
        self.source = source
        return True

    def expect_save(self) -> None:
        self._guard()
        self._saving_until = time.monotonic() + _MAX_SAVE_SECONDS
        self._look_again_in(_MAX_SAVE_SECONDS)

    def saved(self) -> UnmergedDiskText | None:
        """The editor has saved. Returns the disk text that this replaced, if the buffer never showed it."""
        buffer, source = self._document.buffer, self._read()
        self._decoder.note_save(source)
        lines = self._decoder.lines_of(source) if source else None
        is_ours = lines is not None and buffer.was(lines)
        if source and lines is None:
            is_ours = self._decoder.learn(source, buffer.lines) or source.is_binary
        self._saved_as(lines if lines is not None and is_ours else buffer.lines, source if is_ours else None)
        if not is_ours:  # Something wrote again straight after the save.
            self._note(source)
        self.source, self._saving_until = source, 0
        at_risk, self._at_risk = self._at_risk, []
        for unseen, at in reversed(at_risk):
            if time.monotonic() - at < _MAX_SAVE_SECONDS and not _is_own_write(unseen, source):
                return replace(unseen, saved_file=source)
        return None

    def caught_up(self, lines: Lines) -> None:
        """The buffer has taken in these lines from the disk."""
        known = [self.unseen, *(unseen for unseen, _ in self._at_risk)]
        self._set_base(lines, next((unseen.source for unseen in known if unseen and unseen.lines is lines), None))
        self._document.buffer.forget_past()
        self.is_guess = self.is_guess and self._document.is_dirty
        # Without a known base, only the latest change was merged, and the rest of that text is still at risk.
        self._at_risk = [(risk, at) for risk, at in self._at_risk if risk.lines is not lines or risk.base is None]
        # The file is not read again here. The editor may be writing it at this moment, and `look` allows for that.
        self.unseen = None
        self._note(self.source)

    def _read(self) -> Text | None:
        try:
            return self._disk.read_undecoded(self._path)
        except PillionError:
            return None

    def _is_base_wrong(self) -> bool:
        """While we could not decode the file, we may have taken unsaved typing for its text."""
        lines = self._decoder.decode(self._base_file) if self._base_file else None
        return lines is not None and body(lines) != body(self.base)

    def _is_being_saved(self, source: Text | None, lines: Lines | None) -> bool:
        now, buffer = time.monotonic(), self._document.buffer
        if source is None:
            return now < self._saving_until
        if lines is None:
            # Only the editor can say whether this is its own write. If it is not, the save must not lose it.
            self._put_at_risk(self._unreadable(source))
        if now < self._saving_until and (lines is None or is_prefix(lines, buffer.lines)):
            return True
        if not (self._document.is_dirty if lines is None else buffer.was(lines)):
            return False
        # Most likely a save that the user has typed on from. If so, the editor is about to say it.
        if not self._suspected_save or self._suspected_save[0] is not source:
            self._suspected_save = (source, now + _SAVE_NOTICE_DELAY)
            self._look_again_in(_SAVE_NOTICE_DELAY)
        return now < self._suspected_save[1]

    def _note(self, source: Text | None) -> None:
        if source is None:
            return
        lines = self._decoder.lines_of(source)
        if lines is None:
            self.unseen = None if source == self._base_file else self._unreadable(source)
        elif body(lines) == body(self.base):
            self.unseen = None
        else:
            self.unseen = UnmergedDiskText(self.base, lines, source)

    def _unreadable(self, source: Text) -> UnmergedDiskText:
        base_file = None if self.is_guess else self._base_file
        return UnmergedDiskText(self.base, source.lines, source, is_readable=False, base_file=base_file)

    def _guard(self) -> None:
        """Remember what a save at this moment would replace."""
        unseen = self.unseen
        if self.is_guess and self.source:
            lines = self.ahead or self._decoder.lines_of(self.source)
            unseen = self._unreadable(self.source) if lines is None else UnmergedDiskText(None, lines, self.source)
        if unseen:
            self._put_at_risk(unseen)

    def _put_at_risk(self, unseen: UnmergedDiskText) -> None:
        """A version is kept once, however often it is seen, so that it does not crowd out the others."""
        now = time.monotonic()
        for index, (known, _) in enumerate(self._at_risk):
            if known.source is unseen.source:
                self._at_risk[index] = (unseen, now)
                return
        self._at_risk = [*self._at_risk[-3:], (unseen, now)]

    def _saved_as(self, lines: Lines, file: Text | None) -> None:
        """The disk holds a state of the buffer: the editor saved, or reloaded."""
        self._guard()
        self.saves += body(lines) != body(self.base)
        self.unseen = None
        if self.is_guess:
            self.is_guess, self._document.base = False, None
        self._set_base(lines, file)

    def _set_base(self, lines: Lines, file: Text | None) -> None:
        document = self._document
        known = document.base, document.base_digest
        document.base, document.base_digest, self._base_file = lines, _digest(file), file
        if known != (lines, document.base_digest) and not self.is_guess:
            document.editor.keep_base(document)


def _is_own_write(unseen: UnmergedDiskText, saved: Text | None) -> bool:
    """Whether this is the saved file itself, or a part of it that was read while the editor was writing."""
    if unseen.source is saved:
        return True
    if saved is None:
        return False
    data = unseen.source.encode()
    return len(data) % _WRITE_BLOCK == 0 and saved.encode().startswith(data)
