"""Carrying disk changes into one buffer without losing what was typed there."""

import asyncio
import contextlib
import os
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from pillion.errors import PillionError
from pillion.tasks import Tasks, wait_for_event
from pillion.text.content import Text, body, ends_in_newline
from pillion.text.diff import Change, Lines, apply
from pillion.text.merge import Merge, merge
from pillion.workspace.buffers.disk_state import DiskSyncState, UnmergedDiskText, is_prefix
from pillion.workspace.buffers.document import Document
from pillion.workspace.buffers.overwrites import find_overwrite
from pillion.workspace.buffers.pending_edit import MisappliedEdit, PendingEdit
from pillion.workspace.diff_worker import changes_between
from pillion.workspace.disk import Disk
from pillion.workspace.notices import Notices

_SYNC_DELAY = 0.4  # Editors hold back their changes for a moment before they send them.
_REFILL_DELAY = 0.7
_CATCH_UP_TIMEOUT = 2.0
_VERSIONS_REMEMBERED = 4
_MAX_MISSES = 5


@dataclass(frozen=True, slots=True)
class MergeConflict:
    """Lines from the disk that the user's text, `lines`, has no room for."""

    document: Document
    source: Text | None
    lines: Lines
    conflicts: list[Change]
    saved_over: bool = False
    earlier: Lines | None = None  # What the disk held before `source`.
    form: Text | None = None  # The replaced file, if the lines are the file's own and not the buffer's.


async def merge_texts(base: Lines, ours: Lines, theirs: Lines) -> Merge:
    return merge(base, await changes_between(base, ours), await changes_between(base, theirs))


class BufferSync:
    def __init__(
        self,
        document: Document,
        disk: Disk,
        notices: Notices,
        on_clash: Callable[[MergeConflict], None],
        on_progress: Callable[[], None],
    ) -> None:
        assert document.path
        self._document = document
        self._path = document.path
        self._name = disk.name(document.path)
        self._notices = notices
        self._on_clash = on_clash
        self._on_progress = on_progress
        self._tasks = Tasks()
        self._rescues = Tasks()  # These outlive the buffer, since `:wq` closes it straight after the save.
        self._standing = DiskSyncState(
            document, self._path, disk, lambda wait: self._tasks.later(wait + 0.01, self.look)
        )
        self._editing = asyncio.Lock()
        self._stirred = asyncio.Event()
        self._at_rest = asyncio.Event()  # Nothing more can be carried into the buffer for now.
        self._mishap: MisappliedEdit | None = None
        self._versions: deque[UnmergedDiskText] = deque(
            maxlen=_VERSIONS_REMEMBERED
        )  # What the disk has held since the base.
        self._changed_at = self._edited_at = 0.0
        self._misses = 0
        self._asked_for = False
        self.flight: PendingEdit | None = None
        self.is_stalled = False  # The disk is ahead, and only the user can let the edit through.
        self._stirred.set()
        self._tasks.start(self._follow())

    def close(self) -> None:
        self._tasks.cancel()

    @property
    def ahead(self) -> Lines | None:
        return self._standing.ahead

    def look(self) -> None:
        """See whether the file has changed."""
        unseen = self._standing.unseen
        if not self._standing.look():
            return
        if unseen and unseen.is_readable:
            self._versions.append(unseen)
        self._changed_at, self._misses = time.monotonic(), 0
        self._stirred.set()
        if not os.path.exists(self._path):
            self._notices.warn(f"{self._name} was deleted on disk.", "Your buffer is untouched.")
        elif not self._standing.source or (self._standing.unseen and not self.ahead):
            self._ask_to_reload()

    def before_save(self) -> None:
        # The editor has told of its earlier saves by now. So if the disk is like an earlier state of the buffer,
        # someone else has written that, and this save is about to replace it.
        self._document.buffer.forget_past()
        self.look()
        self._standing.expect_save()

    def after_save(self) -> None:
        if replaced := self._standing.saved():
            self._rescues.start(self._rescue(replaced, body(self._standing.base)))
        self._stirred.set()

    def after_edit(self) -> None:
        self._edited_at = time.monotonic()
        if self.flight and not self.flight.is_watched:
            self.flight = None
        if self.flight and (mishap := self.flight.observe(body(self._document.buffer.lines))):
            self._mishap = mishap
        if self.flight or self.ahead:
            self._stirred.set()

    def notice_reload(self) -> None:
        """After an edit, see whether the editor has read the file again by itself.

        The file may have changed once more by the time that we hear of it. If the reload were then taken for typing,
        the next save would drop whatever that last change had put back.
        """
        self.look()
        standing = self._standing
        while self._versions and self._versions[0].base is not standing.base:
            self._versions.popleft()
        for version in (standing.unseen, *self._versions):
            if version and version.is_readable and body(version.lines) == body(self._document.buffer.lines):
                self._mishap = None
                self._catch_up_with(version.lines, edited=False, conflicts=False)
                return

    def load_now(self) -> None:
        """The user asks for the disk's changes."""
        self._asked_for = True
        self.look()
        self._stirred.set()

    async def settled(self) -> None:
        """Wait, but not for long, until no other edit is on its way."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(2), self._editing:
                pass

    async def catch_up(self) -> None:
        """Wait, but not for long, until the buffer shows what is on disk now."""
        self.look()
        if self.ahead or self._editing.locked():
            self._at_rest.clear()
            self._stirred.set()
            await wait_for_event(self._at_rest, _CATCH_UP_TIMEOUT)

    async def put(self, changes: list[Change], revision: int) -> None:
        """Make an edit that the user chose, to the buffer as it was at `revision`."""
        if _has_lone_cr(changes):
            raise PillionError(f"an editor cannot be sent these lines of {self._name}. See `pillion review show`.")
        if self._editing.locked() or self._document.buffer.revision != revision:
            raise PillionError(f"{self._name} was changing just then, and nothing was done. Answer again.")
        async with self._editing:
            if not await self._send(changes, None, lambda: None, patience=5.0):
                raise PillionError(f"the editor did not take the edit to {self._name}. Answer again.")

    def _ask_to_reload(self) -> None:
        detail = "It is not text that Pillion can merge."
        if self._document.is_dirty:
            detail += " Reloading drops your unsaved typing. If you save first, a conflict keeps the disk's text."
        self._notices.warn(f"{self._name} changed on disk: reload it.", detail, once=True)

    async def _rescue(self, unseen: UnmergedDiskText, saved: Lines) -> None:
        if not unseen.is_readable:
            found = await find_overwrite(unseen.base_file, unseen.source, unseen.saved_file or Text(""))
            if found.lost:
                clash = MergeConflict(self._document, unseen.source, found.saved, found.lost, True, form=found.replaced)
                self._on_clash(clash)
            return
        theirs = body(unseen.lines)
        if unseen.base is None:
            lost = [change for change in await changes_between(saved, theirs) if change.lines]
        else:
            lost = (await merge_texts(body(unseen.base), saved, theirs)).missing
        if lost:
            self._on_clash(MergeConflict(self._document, unseen.source, saved, lost, saved_over=True))

    def _time_to_wait(self) -> float:
        if not (ahead := self.ahead):
            return 0
        ready_at = max(self._changed_at, self._edited_at) + self._document.editor.typing_pause
        if is_prefix(ahead, self._standing.base):  # `command > file` empties a file, and then fills it.
            ready_at = max(ready_at, self._changed_at + _REFILL_DELAY)
        return ready_at - time.monotonic()

    async def _follow(self) -> None:
        while True:
            await self._stirred.wait()
            while (wait := self._time_to_wait()) > 0:
                self._stirred.clear()
                await wait_for_event(self._stirred, wait)
            self._stirred.clear()
            stalled = False
            if self.ahead or self._mishap:
                async with self._editing:
                    try:
                        stalled = not await self._carry()
                    except PillionError as error:
                        self._notices.warn(f"Cannot update {self._name}.", str(error), once=True)
            if not self._stirred.is_set():
                self._at_rest.set()
            if stalled != self.is_stalled and not self._stirred.is_set():
                self.is_stalled = stalled
                self._on_progress()

    async def _carry(self) -> bool:
        """Bring the buffer up to the disk, as far as the texts of this moment go."""
        buffer, editor, standing = self._document.buffer, self._document.editor, self._standing
        revision, base, source, mishap = buffer.revision, standing.base, standing.source, self._mishap
        theirs = self.ahead or base
        shown = ours = body(buffer.lines)
        if mishap:
            ours = apply(shown, (await merge_texts(mishap.after, shown, mishap.before)).changes)
        merged = await merge_texts(body(base), ours, body(theirs))
        changes = merged.changes if ours is shown else await changes_between(shown, apply(ours, merged.changes))
        if (revision, base, source) != (buffer.revision, standing.base, standing.source):
            self._stirred.set()
            return False
        final_newline = ends_in_newline(theirs)
        moves_newline = final_newline not in (ends_in_newline(base), ends_in_newline(buffer.lines))
        saves = standing.saves

        def arrive() -> None:
            self._mishap = None
            if theirs is base:
                return
            if standing.saves != saves:
                # The base moved on while the edit was on its way. If the edit stayed, it would count as typing, and the
                # next save would drop the lines that it removed. What it brought is on disk, or in a conflict.
                self._mishap = MisappliedEdit(ours, apply(shown, changes))
                self._stirred.set()
                return
            if merged.conflicts:  # First: the new base outlives a crash, and says that these lines were seen.
                self._on_clash(MergeConflict(self._document, source, ours, merged.conflicts, earlier=base))
            self._catch_up_with(theirs, edited=bool(changes), conflicts=bool(merged.conflicts))

        if not changes and not moves_newline:
            arrive()
            return True
        if _has_lone_cr(changes):
            self._ask_to_reload()
            return True
        if (editor.prompts_on_edit or self._misses >= _MAX_MISSES) and not self._asked_for:
            return False
        self._asked_for = False
        return await self._send(changes, final_newline if moves_newline else None, arrive, patience=None)

    def _catch_up_with(self, lines: Lines, *, edited: bool, conflicts: bool) -> None:
        """The buffer has taken in this version of the file."""
        self._standing.caught_up(lines)
        self._stirred.set()
        if self._standing.is_safe_once_merged and not self._standing.unseen:
            self._document.editor.merged(self._document, edited=edited, conflicts=conflicts)

    async def _send(
        self, changes: list[Change], final_newline: bool | None, on_landing: Callable[[], None], patience: float | None
    ) -> bool:
        buffer = self._document.buffer
        revision = buffer.revision
        flight = self.flight = PendingEdit(body(buffer.lines), changes, on_landing)
        makes_safe = patience is None and bool(self.ahead) and self._standing.is_safe_once_merged
        taken = await self._document.editor.apply(self._document, changes, final_newline, makes_safe=makes_safe)
        if not changes:
            flight.observe(flight.target)
        # Sending again before the editor has spoken could make the edit twice.
        while taken and buffer.revision == revision and not flight.landed.is_set() and not self._asked_for:
            self._stirred.clear()
            if not await wait_for_event(self._stirred, patience):
                break
        if taken and not await wait_for_event(flight.landed, _SYNC_DELAY):
            self._misses += 1  # An editor that alters our edits must not be fed them for ever.
        flight.wind_down(refused=not taken)
        if taken or buffer.revision != revision:
            self._stirred.set()
        return flight.landed.is_set()


def _has_lone_cr(changes: list[Change]) -> bool:
    """Editors keep a lone CR that they read from a file, and make a line break of one in an edit."""
    return any("\r" in line for change in changes for line in change.lines)
