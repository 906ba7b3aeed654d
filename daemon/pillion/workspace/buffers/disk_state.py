"""How one buffer relates to its file: which writes were its own saves, and which text on disk it has not shown.

The state is the base, which is the disk text that the buffer last matched or merged, and `unmerged`, which is any
newer text on disk. Each time that the file is found to have changed, one of three things is true:

- The file equals the buffer, so the editor has saved or reloaded. The file becomes the base.
- The file may be a save that is still in progress. Nothing changes until the editor confirms it, or time runs out.
- Someone else has written the file. Its text is `unmerged` until `caught_up` makes it the base.

Whenever a save may be about to replace unmerged text, that text is marked as at risk. `saved` then returns it, so that
it can be offered back to the user.
"""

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
    """A version of the file that the buffer has not shown."""

    base: Lines | None  # The text that this version was changed from, if that is known.
    lines: Lines
    source: Text
    is_readable: bool = True  # Whether `lines` is how the editor would decode it.
    base_file: Text | None = None  # The file that `base` was read from, if that is known.
    saved_file: Text | None = None  # The bytes that a save has replaced it with.


def is_prefix(lines: Lines, whole: Lines) -> bool:
    """Whether `lines` could be `whole`, half written."""
    last = len(lines) - 1
    return last < len(whole) and whole[last].startswith(lines[last]) and lines[:last] == whole[:last]


def _digest(file: Text | None) -> str:
    """Identifies a version of a file that is not UTF-8. A base cannot, since we may be unable to decode the file."""
    if file is None:
        return ""
    if file.shown_as(UTF8):
        return UTF8
    return hashlib.sha256(file.encode()).hexdigest()


class DiskSyncState:
    """Tracks one buffer's base, and the text on disk that is newer. `source` is the file as last read, undecoded."""

    def __init__(self, document: Document, path: Path, disk: Disk, look_again_in: Callable[[float], object]) -> None:
        self._document = document
        self._path = path
        self._disk = disk
        self._look_again_in = look_again_in
        self._decoder = BufferDecoder(document)
        self._base_file: Text | None = None  # The file that the base stands for, if that is known.
        self._at_risk: list[tuple[UnmergedDiskText, float]] = []  # With the time at which each was marked.
        self._saving_until = 0.0
        self._suspected_save: tuple[Text, float] | None = None
        self.saves = 0  # Counts the saves and reloads that have moved the base.
        self.unmerged: UnmergedDiskText | None = None
        self.source = self._read()
        if document.base is None:  # The buffer is new, or has moved to another file.
            document.loaded = None
            document.is_base_guessed = False
        is_resumed = document.loaded is not None
        if self._could_be_base(self.source):
            document.loaded = document.loaded or self.source
        self._decoder.take_report(self.source)
        self._choose_base()
        if is_resumed and document.is_dirty and self._base_file and not self.unmerged and self.is_safe_once_merged:
            # The editor has restarted its plugin, which has forgotten that the file was merged.
            document.editor.merged(document, edited=False, conflicts=False)

    def _could_be_base(self, file: Text | None) -> bool:
        return self._document.base is None or self._document.base_digest in ("", _digest(file))

    def _choose_base(self) -> None:
        """Decide what a buffer that has just opened is based on."""
        source = self.source
        shown = self._document.buffer.lines
        base = self._document.base
        if source and self._could_be_base(source):
            self._decoder.learn(source, shown if base is None else base)
        lines = self._decoder.lines_of(source) if source else None
        if lines is not None and body(lines) == body(shown):
            self.is_guess = False
            self._set_base(lines, source)
        elif base is not None:  # The base was remembered across a restart.
            if source and source.is_binary and lines is None and self._could_be_base(source):
                self._base_file = source
            self._note_unmerged(source)
            if not self.unmerged:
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
        """Whether the buffer opened with other text than its file, and with no remembered base.

        The buffer may then be behind the disk or ahead of it. We assume that it is ahead and leave its text alone, and
        the next save treats the whole file as at risk.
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
    def unmerged_lines(self) -> Lines | None:
        """The disk's lines, if they have changed in a way that the buffer could show and does not yet."""
        return self.unmerged.lines if self.unmerged and self.unmerged.is_readable else None

    @property
    def is_safe_once_merged(self) -> bool:
        """Whether a save after a merge would keep all that is on disk.

        An editor saves with the line endings and byte order mark that it loaded, so a change to those would be lost.
        """
        source = self.source
        loaded = self._document.loaded
        if source and loaded:
            encoding = self._document.encoding or UTF8
            if not (source.shown_as(encoding) or source).has_form_of(loaded.shown_as(encoding) or loaded):
                return False
        return not self.is_guess

    def check_file(self) -> bool:
        """Read the file again. Returns whether the file, or the way that we decode it, has changed."""
        document = self._document
        source = self._read()
        if self.is_guess and not document.is_dirty:  # The buffer has come to show all that the file held.
            self.is_guess = False
            document.editor.keep_base(document)
        was_undecoded = document.encoding is None
        if self._decoder.take_report(source):
            if self.is_guess or (was_undecoded and self._is_base_wrong()):
                self.source = source
                self.unmerged = None
                document.base = None
                self._choose_base()
                document.editor.keep_base(document)
                return False
            if source is None:
                return False
        elif source is self.source:
            return False
        shown = document.buffer.lines
        lines = self._decoder.lines_of(source) if source else None
        if lines is not None and body(lines) == body(shown):
            self._rebase_on_save(lines, source)
            self._document.buffer.forget_past()  # No older state can be a save that we have yet to hear of.
        elif self._is_being_saved(source, lines):
            return False
        else:
            if source and (lines is None or is_prefix(lines, shown)):
                self._mark_unmerged_at_risk()  # For all we can tell, this is the buffer's own save, or the start of it.
            self._note_unmerged(source)
        self.source = source
        return True

    def expect_save(self) -> None:
        """Note that the editor is about to save."""
        self._mark_unmerged_at_risk()
        self._saving_until = time.monotonic() + _MAX_SAVE_SECONDS
        self._look_again_in(_MAX_SAVE_SECONDS)

    def saved(self) -> UnmergedDiskText | None:
        """Note that the editor has saved. Returns any disk text that this replaced unseen."""
        buffer = self._document.buffer
        source = self._read()
        self._decoder.note_save(source)
        lines = self._decoder.lines_of(source) if source else None
        is_ours = lines is not None and buffer.was(lines)
        if source and lines is None:
            is_ours = self._decoder.learn(source, buffer.lines) or source.is_binary
        if is_ours:
            self._rebase_on_save(buffer.lines if lines is None else lines, source)
        else:  # Something wrote again straight after the save.
            self._rebase_on_save(buffer.lines, None)
            self._note_unmerged(source)
        self.source = source
        self._saving_until = 0
        at_risk, self._at_risk = self._at_risk, []
        for unmerged, at in reversed(at_risk):
            if time.monotonic() - at < _MAX_SAVE_SECONDS and not _is_own_write(unmerged, source):
                return replace(unmerged, saved_file=source)
        return None

    def caught_up(self, lines: Lines) -> None:
        """Make these lines from the disk the base, now that the buffer has taken them in."""
        self._set_base(lines, self._file_with(lines))
        self._document.buffer.forget_past()
        self.is_guess = self.is_guess and self._document.is_dirty
        # Without a known base, only the latest change was merged. The rest of that text is still at risk.
        self._at_risk = [(risk, at) for risk, at in self._at_risk if risk.lines is not lines or risk.base is None]
        # The file is not read again here. The editor may be writing it, which only the next check allows for.
        self.unmerged = None
        self._note_unmerged(self.source)

    def _file_with(self, lines: Lines) -> Text | None:
        for unmerged in (self.unmerged, *(unmerged for unmerged, _ in self._at_risk)):
            if unmerged and unmerged.lines is lines:
                return unmerged.source
        return None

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
        """Whether the file may be the editor's own save, which it has yet to confirm."""
        now = time.monotonic()
        buffer = self._document.buffer
        if source is None:
            return now < self._saving_until
        if lines is None:
            # Only the editor can say whether this is its own write. If it is not, the save must not lose it.
            self._put_at_risk(self._as_undecodable(source))
        if now < self._saving_until and (lines is None or is_prefix(lines, buffer.lines)):
            return True
        could_be_own_save = self._document.is_dirty if lines is None else buffer.was(lines)
        if not could_be_own_save:
            return False
        # Most likely the user has saved and typed on. If so, the editor is about to report the save.
        if not self._suspected_save or self._suspected_save[0] is not source:
            self._suspected_save = (source, now + _SAVE_NOTICE_DELAY)
            self._look_again_in(_SAVE_NOTICE_DELAY)
        return now < self._suspected_save[1]

    def _note_unmerged(self, source: Text | None) -> None:
        if source is None:
            return
        lines = self._decoder.lines_of(source)
        if lines is None:
            self.unmerged = None if source == self._base_file else self._as_undecodable(source)
        elif body(lines) == body(self.base):
            self.unmerged = None
        else:
            self.unmerged = UnmergedDiskText(self.base, lines, source)

    def _as_undecodable(self, source: Text) -> UnmergedDiskText:
        base_file = None if self.is_guess else self._base_file
        return UnmergedDiskText(self.base, source.lines, source, is_readable=False, base_file=base_file)

    def _mark_unmerged_at_risk(self) -> None:
        """Remember what a save at this moment would replace."""
        unmerged = self.unmerged
        if self.is_guess and self.source:
            lines = self.unmerged_lines or self._decoder.lines_of(self.source)
            unmerged = (
                self._as_undecodable(self.source) if lines is None else UnmergedDiskText(None, lines, self.source)
            )
        if unmerged:
            self._put_at_risk(unmerged)

    def _put_at_risk(self, unmerged: UnmergedDiskText) -> None:
        """A version is kept once, however often it is seen, so that it does not crowd out the others."""
        now = time.monotonic()
        for index, (known, _) in enumerate(self._at_risk):
            if known.source is unmerged.source:
                self._at_risk[index] = (unmerged, now)
                return
        self._at_risk = [*self._at_risk[-3:], (unmerged, now)]

    def _rebase_on_save(self, lines: Lines, file: Text | None) -> None:
        """Move the base, because the disk holds a state of the buffer: the editor has saved or reloaded."""
        self._mark_unmerged_at_risk()
        if body(lines) != body(self.base):
            self.saves += 1
        self.unmerged = None
        if self.is_guess:
            self.is_guess = False
            self._document.base = None  # So that the editor is sent the base, even if its lines stay the same.
        self._set_base(lines, file)

    def _set_base(self, lines: Lines, file: Text | None) -> None:
        document = self._document
        known = document.base, document.base_digest
        document.base = lines
        document.base_digest = _digest(file)
        self._base_file = file
        if known != (lines, document.base_digest) and not self.is_guess:
            document.editor.keep_base(document)


def _is_own_write(unmerged: UnmergedDiskText, saved: Text | None) -> bool:
    """Whether this is the saved file itself, or a part of it that was read while the editor was writing."""
    if unmerged.source is saved:
        return True
    if saved is None:
        return False
    data = unmerged.source.encode()
    return len(data) % _WRITE_BLOCK == 0 and saved.encode().startswith(data)
