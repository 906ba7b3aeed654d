"""Carrying disk changes into one buffer without losing what was typed there."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from pillion.errors import PillionError
from pillion.tasks import Tasks, happens
from pillion.text.content import Text, body, ends_in_newline
from pillion.text.diff import Change, Lines, apply
from pillion.text.merge import Merge, merge
from pillion.workspace.differ import changes_between
from pillion.workspace.disk import Disk
from pillion.workspace.document import Document
from pillion.workspace.flight import Flight, Mishap
from pillion.workspace.notices import Notices

_SYNC_DELAY = 0.4  # Editors hold back their changes for a moment before they send them.
_LONGEST_SAVE = 5.0
_SAVE_NOTICE_DELAY = 1.0
_REFILL_DELAY = 0.5


@dataclass(frozen=True, slots=True)
class Clash:
    """Lines from the disk that the user's text, `lines`, has no room for."""

    path: Path
    source: Text | None
    lines: Lines
    conflicts: list[Change]
    saved_over: bool = False


@dataclass(frozen=True, slots=True)
class _Unseen:
    """Disk text that the buffer has not shown, and the base that it grew from, if that is known."""

    base: Lines | None
    lines: Lines
    source: Text | None


async def merge_texts(base: Lines, ours: Lines, theirs: Lines) -> Merge:
    return merge(base, await changes_between(base, ours), await changes_between(base, theirs))


class Mirror:
    def __init__(
        self,
        document: Document,
        disk: Disk,
        notices: Notices,
        on_clash: Callable[[Clash], None],
        on_progress: Callable[[], None],
    ) -> None:
        assert document.path
        self._document = document
        self._path = document.path
        self._disk = disk
        self._notices = notices
        self._on_clash = on_clash
        self._on_progress = on_progress
        self._tasks = Tasks()
        self._editing = asyncio.Lock()
        self._stirred = asyncio.Event()
        self._source: Text | None = None
        self._suspected_save: Text | None = None
        self._odd_lines: Lines = []
        self._unseen: _Unseen | None = None
        self._overwritten: tuple[_Unseen, float] | None = None
        self._mishap: Mishap | None = None
        self._saving_until = 0.0
        self._moved_at = 0.0
        self._saves = 0
        self._asked_for = False
        self.flight: Flight | None = None
        self.is_stalled = False  # The disk is ahead, and only the user can let the edit through.
        self._start()

    def close(self) -> None:
        self._tasks.cancel()

    @property
    def ahead(self) -> Lines | None:
        """The disk's lines, if they have changed in a way that the buffer does not show yet."""
        return self._unseen.lines if self._unseen and self._unseen.base is not None else None

    def look(self) -> None:
        """See whether the file has changed."""
        if time.monotonic() < self._saving_until:
            return
        source, lines = self._read()
        if source is self._source:
            return
        buffer = self._document.buffer
        if lines is None:
            self._report_unreadable()
        elif body(lines) == body(buffer.lines):
            self._saved_as(lines)
        elif source is not self._suspected_save and buffer.was(lines):
            # Most likely a save that the user has typed on from. If so, the editor is about to say it.
            self._suspected_save = source
            self._hold(_SAVE_NOTICE_DELAY)
            return
        else:
            unchanged = body(lines) == body(self._base)
            self._unseen = None if unchanged else _Unseen(self._base, lines, source)
        self._source, self._moved_at = source, time.monotonic()
        self._stirred.set()

    def before_save(self) -> None:
        self.look()
        self._hold(_LONGEST_SAVE)  # A file half written is nobody's change.

    def after_save(self) -> None:
        self._saving_until = 0
        self._source, lines = self._read()
        if lines is not None and self._document.buffer.was(lines):
            self._saved_as(lines)
        else:  # Something wrote again straight after the save.
            self._saved_as(self._document.buffer.lines)
            self._unseen = None if lines is None else _Unseen(self._base, lines, self._source)
        if self._overwritten and time.monotonic() - self._overwritten[1] < _LONGEST_SAVE:
            self._tasks.start(self._rescue(self._overwritten[0], body(self._base)))
        self._overwritten = None
        self._stirred.set()

    def after_edit(self) -> None:
        self._moved_at = time.monotonic()
        if self.flight and not self.flight.is_watched:
            self.flight = None
        if self.flight and (mishap := self.flight.observe(body(self._document.buffer.lines))):
            self._mishap = mishap
        if self.flight or self.ahead:
            self._stirred.set()

    def load_now(self) -> None:
        """The user asks for the disk's changes."""
        self._asked_for = True
        self.look()
        self._stirred.set()

    async def put(self, changes: list[Change], revision: int) -> None:
        """Make an edit that the user chose, to the buffer as it was at `revision`."""
        name = self._disk.name(self._path)
        if self._editing.locked() or self._document.buffer.revision != revision:
            raise PillionError(f"{name} was changing just then, and nothing was done. Answer again.")
        async with self._editing:
            if not await self._send(changes, None, lambda: None, patience=5.0):
                raise PillionError(f"the editor did not take the edit to {name}. Answer again.")

    @property
    def _base(self) -> Lines:
        assert self._document.base is not None
        return self._document.base

    def _hold(self, seconds: float) -> None:
        self._saving_until = time.monotonic() + seconds
        self._tasks.later(seconds + 0.01, self.look)

    def _start(self) -> None:
        shown = self._document.buffer.lines
        self._source, lines = self._read()
        if self._source and not self._source.is_utf8:
            self._odd_lines = [line for line in shown if not line.isascii()]
        if lines is None:
            if self._document.base is None:
                self._set_base(shown if self._path.exists() else [""])
        elif body(lines) == body(shown):
            self._set_base(lines)
        elif self._document.base is None:
            # Nobody knows which side changed, so the buffer keeps its text and the disk's is guarded at the save.
            self._set_base(lines)
            self._unseen = _Unseen(None, lines, self._source)
        elif body(lines) != body(self._base):
            self._unseen = _Unseen(self._base, lines, self._source)
        self._stirred.set()
        self._tasks.start(self._follow())

    def _read(self) -> tuple[Text | None, Lines | None]:
        try:
            text = self._disk.read(self._path)
        except PillionError:
            return None, None
        if text is None or text.is_utf8:
            return text, text.lines if text else None
        return text, text.as_shown(self._odd_lines) or text.as_shown(self._document.buffer.lines)

    def _report_unreadable(self) -> None:
        name = self._disk.name(self._path)
        if self._path.exists():
            self._notices.warn(f"{name} changed on disk: reload it.", "It is not text that Pillion can merge.")
        else:
            self._notices.warn(f"{name} was deleted on disk.", "Your buffer is untouched.")

    def _set_base(self, lines: Lines) -> None:
        known = self._document.base
        self._document.base = lines
        if known != lines:
            self._document.editor.keep_base(self._document)

    def _saved_as(self, lines: Lines) -> None:
        """The disk holds a state of the buffer: the editor saved, or reloaded."""
        if self._unseen:
            self._overwritten = (self._unseen, time.monotonic())
        self._unseen = None
        self._saves += body(lines) != body(self._base)
        self._set_base(lines)

    async def _rescue(self, unseen: _Unseen, saved: Lines) -> None:
        theirs = body(unseen.lines)
        if unseen.base is None:
            lost = [change for change in await changes_between(saved, theirs) if change.lines]
        else:
            lost = (await merge_texts(body(unseen.base), saved, theirs)).missing
        if lost:
            self._on_clash(Clash(self._path, unseen.source, saved, lost, saved_over=True))

    async def _follow(self) -> None:
        while True:
            await self._stirred.wait()
            if self.ahead == [""]:
                await asyncio.sleep(_REFILL_DELAY)  # `command > file` empties a file before it fills it.
                self.look()
            while self.ahead and (left := self._moved_at + self._document.editor.typing_pause - time.monotonic()) > 0:
                await asyncio.sleep(left)
            self._stirred.clear()
            stalled = False
            if self.ahead is not None or self._mishap:
                async with self._editing:
                    try:
                        stalled = not await self._carry()
                    except PillionError as error:
                        self._notices.warn(f"Cannot update {self._disk.name(self._path)}.", str(error), once=True)
            if stalled != self.is_stalled and not self._stirred.is_set():
                self.is_stalled = stalled
                self._on_progress()

    async def _carry(self) -> bool:
        """Bring the buffer up to the disk, as far as the texts of this moment go."""
        buffer, editor = self._document.buffer, self._document.editor
        revision, base, source, mishap = buffer.revision, self._base, self._source, self._mishap
        theirs = self.ahead or base
        shown = ours = body(buffer.lines)
        if mishap:
            ours = apply(shown, (await merge_texts(mishap.after, shown, mishap.before)).changes)
        merged = await merge_texts(body(base), ours, body(theirs))
        target = apply(ours, merged.changes)
        changes = merged.changes if ours is shown else await changes_between(shown, target)
        if (revision, base, source) != (buffer.revision, self._base, self._source):
            self._stirred.set()
            return False
        final_newline = ends_in_newline(theirs)
        moves_newline = final_newline not in (ends_in_newline(base), ends_in_newline(buffer.lines))
        saves = self._saves

        def arrive() -> None:
            self._mishap = None
            if self._saves == saves and theirs is not base:
                self._caught_up(theirs)
                editor.merged(self._document, edited=bool(changes), conflicts=bool(merged.conflicts))
                if merged.conflicts:
                    self._on_clash(Clash(self._path, source, ours, merged.conflicts))

        if not changes and not moves_newline:
            arrive()
            return True
        if editor.prompts_on_edit and not self._asked_for:
            return False
        self._asked_for = False
        return await self._send(changes, final_newline if moves_newline else None, arrive, patience=None)

    def _caught_up(self, lines: Lines) -> None:
        self._set_base(lines)
        self._document.buffer.forget_past()
        self._source, now = self._read()
        self._unseen = None if now is None or body(now) == body(lines) else _Unseen(lines, now, self._source)
        self._stirred.set()

    async def _send(
        self, changes: list[Change], final_newline: bool | None, on_landing: Callable[[], None], patience: float | None
    ) -> bool:
        buffer = self._document.buffer
        revision = buffer.revision
        flight = self.flight = Flight(body(buffer.lines), changes, on_landing)
        taken = await self._document.editor.apply(self._document, changes, final_newline)
        if not changes:
            flight.observe(flight.target)
        # Sending again before the editor has spoken could make the edit twice.
        while taken and buffer.revision == revision and not flight.landed.is_set() and not self._asked_for:
            self._stirred.clear()
            if not await happens(self._stirred, patience):
                break
        if taken:
            await happens(flight.landed, _SYNC_DELAY)
        flight.wind_down(refused=not taken)
        if taken or buffer.revision != revision:
            self._stirred.set()
        return flight.landed.is_set()
