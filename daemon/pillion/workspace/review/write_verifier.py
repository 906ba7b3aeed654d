"""Checking what an outside agent really writes against what the user answered."""

import asyncio
import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from pillion.errors import PillionError
from pillion.tasks import Signal, Tasks, wait_for_event
from pillion.text.content import Text, well_formed
from pillion.text.diff import Change, inverse
from pillion.text.merge import merge
from pillion.workspace.diff_worker import changes_between
from pillion.workspace.disk import Disk
from pillion.workspace.notices import Notices
from pillion.workspace.review.model import Action, Hunk, Kind, Review, State, hunks_undone_by
from pillion.workspace.review.reviews import Reviews

WRITE_TIMEOUT = 5.0
_MAX_WATCH_SECONDS = 3600.0
_MAX_CREDITS = 1000
_BLOCK = 4096


@dataclass(slots=True)
class ExpectedWrite:
    """The text that an agent was told to write."""

    text: Text
    on_kept: Callable[[], object]
    on_over: Callable[[], object]


@dataclass(eq=False, slots=True)
class _Watch:
    review: Review
    author: object
    rejected: list[Change]
    promise: ExpectedWrite | None
    stirred: asyncio.Event = field(default_factory=asyncio.Event)
    is_last_look: bool = False


def _is_half_written(now: Text, promised: Text) -> bool:
    """An agent that writes in place empties the file first, and fills it a block at a time."""
    data = now.encode()
    return len(data) % _BLOCK == 0 and now != promised and promised.encode().startswith(data)


class WriteVerifier:
    def __init__(self, disk: Disk, reviews: Reviews, notices: Notices, tasks: Tasks) -> None:
        self._disk = disk
        self._reviews = reviews
        self._notices = notices
        self._tasks = tasks
        self._watches: list[_Watch] = []
        self._credits: dict[int, str] = {}  # By a text's hash, since the mirror may read that text only later.
        self.paths_changed: Signal[[]] = Signal()

    @property
    def paths(self) -> set[Path]:
        return {watch.review.path for watch in self._watches}

    def watch(self, review: Review, author: object, promise: ExpectedWrite | None = None) -> None:
        """Follow a closed proposal's file, for the promised write and for hunks that were rejected."""
        if promise:
            wanted = [(hunk.old, hunk.new) for hunk in review.in_state(State.ACCEPTED)]
            for other in self._of(review.path):  # The user has changed their mind about these.
                lines = other.review.anchor.lines
                other.rejected = [c for c in other.rejected if (lines[c.start : c.end], c.lines) not in wanted]
        rejected = [] if review.is_private and not review.anchor.raw else review.in_state(State.REJECTED)
        watch = _Watch(review, author, [hunk.change for hunk in rejected], promise)
        self._watches.append(watch)
        self._tasks.start(self._follow(watch))
        self.paths_changed()

    def look(self, path: Path) -> None:
        for watch in self._of(path):
            watch.stirred.set()

    def forget(self, author: object, path: Path | None = None) -> None:
        """The author has moved on, so whatever it was going to write is on disk by now."""
        for watch in self._watches:
            if watch.author is author and path in (None, watch.review.path):
                watch.is_last_look = True
                watch.stirred.set()

    def credit(self, path: Path, author: str) -> None:
        if text := self._read(path):
            self._credit(text, author)

    def author_of(self, text: Text | None) -> str:
        if text is None:
            return "disk"
        # The mirror may also be the first to see a promised write.
        promised = (w.review.agent for w in self._watches if w.promise and well_formed(w.promise.text.raw) == text.raw)
        return self._credits.get(hash(text)) or next(promised, "disk")

    def _credit(self, text: Text, author: str) -> None:
        self._credits[hash(text)] = author
        if len(self._credits) > _MAX_CREDITS:
            del self._credits[next(iter(self._credits))]

    def _of(self, path: Path) -> list[_Watch]:
        return [watch for watch in self._watches if watch.review.path == path]

    def _read(self, path: Path, anchor: Text | None = None) -> Text | None:
        try:
            file = self._disk.read_undecoded(path)
            # An outside agent writes UTF-8, whatever the file was in before.
            is_as_written = file is not None and file.is_utf8 and not file.raw.isascii()
            return self._disk.read(path, like=file if is_as_written else anchor)
        except PillionError:
            return None

    async def _follow(self, watch: _Watch) -> None:
        review, promise = watch.review, watch.promise
        promised = promise.text if promise else None
        try:
            if watch.rejected and not promise:
                self._set_watched(review, True)
            if promise:
                try:
                    is_kept = await self._await_write(watch, promise)
                finally:
                    promise.on_over()
                if not is_kept:
                    self._set_watched(review, True)
                    await self._await_stray_write(watch, promise, promised)
            elif watch.rejected:
                await self._await_stray_write(watch, None, None)
            self._set_watched(review, False)
        finally:
            self._watches.remove(watch)
            self.paths_changed()

    def _set_watched(self, review: Review, is_watched: bool) -> None:
        review.is_watched = is_watched
        with contextlib.suppress(PillionError):  # On a full disk the watch goes on, though it cannot outlive us.
            self._reviews.save(review)

    async def _await_write(self, watch: _Watch, promise: ExpectedWrite) -> bool:
        review = watch.review
        deadline = asyncio.get_running_loop().time() + WRITE_TIMEOUT
        seen = None
        while True:
            watch.stirred.clear()
            now = self._read(review.path, review.anchor)
            if now and now is not seen and await self._is_kept(review, promise, now):
                promise.on_kept()
                return True
            seen = now
            left = deadline - asyncio.get_running_loop().time()
            if watch.is_last_look or left <= 0:
                break
            await wait_for_event(watch.stirred, left)
        if not watch.is_last_look:
            self._notices.warn(
                f"{review.agent} has not written {self._disk.name(review.path)}.",
                "Your answers are kept, and hold if it proposes the same hunks again in this turn.",
            )
        return False

    async def _is_kept(self, review: Review, promise: ExpectedWrite, now: Text) -> bool:
        if _is_half_written(now, promise.text):
            return False
        if now.raw != well_formed(promise.text.raw):
            since = await changes_between(review.anchor.lines, now.lines)
            merged = merge(review.anchor.lines, since, [hunk.change for hunk in review.in_state(State.ACCEPTED)])
            if merged.missing:  # It is someone else's change, and the agent may still write on top of it.
                promise.text = now.changed(merged.changes)
                return False
        self._credit(now, review.agent)
        extra = await changes_between(promise.text.lines, now.lines)
        hunks = hunks_undone_by(now.lines, inverse(promise.text.lines, extra))
        if form := promise.text if promise.text.changed(extra) != now else None:
            hunks.append(Hunk(len(hunks) + 1, 0, [], [], is_line_ending_change=True))
        if hunks:
            self._reopen(
                Review(review.path, review.agent, Kind.APPLIED, now, hunks, original_text=form),
                "more than you accepted",
            )
        return True

    async def _await_stray_write(self, watch: _Watch, promise: ExpectedWrite | None, promised: Text | None) -> None:
        """Look out for rejected hunks, and for a promised text that comes late and undoes newer work."""
        review, clock = watch.review, asyncio.get_running_loop().time
        seen, deadline = None, clock() + _MAX_WATCH_SECONDS
        while True:
            watch.stirred.clear()
            now = self._read(review.path, review.anchor)
            if now and now is not seen and not (promised and _is_half_written(now, promised)):
                if promise and promised and now.raw == well_formed(promised.raw):
                    await self._is_kept(review, promise, now)
                    promise.on_kept()
                    return
                since = await changes_between(review.anchor.lines, now.lines)
                if promise:
                    accepted = [hunk.change for hunk in review.in_state(State.ACCEPTED)]
                    promise.text = now.changed(merge(review.anchor.lines, since, accepted).changes)
                undo = merge(review.anchor.lines, since, watch.rejected).shared
                if review.action is Action.CREATE:
                    undo = (
                        [Change(0, len(now.lines), [""])] if watch.rejected and now.lines == review.hunks[0].new else []
                    )
                if undo:
                    self._credit(now, review.agent)
                    hunks = hunks_undone_by(now.lines, undo)
                    applied = Review(review.path, review.agent, Kind.APPLIED, now, hunks, review.action)
                    self._reopen(applied, "a hunk that you rejected")
                    return
            seen = now
            if watch.is_last_look or clock() > deadline or not await wait_for_event(watch.stirred, deadline - clock()):
                return

    def _reopen(self, applied: Review, what: str) -> None:
        if not self._reviews.save_or_retry(applied):
            return
        self._notices.warn(
            f"{self._disk.name(applied.path)} got {what}.",
            f"{applied.agent} wrote it. Reject it in review {applied.id} to restore the file.",
        )
