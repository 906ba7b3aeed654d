"""Files as a model reads and changes them through our tools: unsaved text included, and through reviews."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from pillion import limits
from pillion.errors import PillionError
from pillion.text.cells import by_cell
from pillion.text.content import UTF8, Text, body
from pillion.text.diff import Change, apply
from pillion.text.encodings import check_fits, new_non_ascii
from pillion.text.merge import merge
from pillion.text.notebook import is_notebook
from pillion.workspace.buffers.buffer_sync import merge_texts
from pillion.workspace.buffers.document import Document
from pillion.workspace.diff_worker import changes_between
from pillion.workspace.review.model import Kind, Review, State, hunks_making
from pillion.workspace.review.proposals import Author, ReviewOutcome, WriteOptions

if TYPE_CHECKING:
    from pillion.workspace.workspace import Workspace


@dataclass(frozen=True, slots=True)
class ReadResult:
    path: Path
    text: Text
    is_unsaved: bool


@dataclass(frozen=True, slots=True)
class EditResult:
    review: Review | None
    known: Text | None  # What the agent read, plus what was accepted. None if that cannot be said.
    is_in_buffer: bool = False
    has_conflict: bool = False


class FileEditing:
    """`permit` is the gate: it gives a path's real name, or raises."""

    def __init__(self, workspace: "Workspace", author: Author, permit: Callable[[Path, str], Path]) -> None:
        self._workspace = workspace
        self._disk = workspace.disk
        self._author = author
        self._permit = permit

    def name(self, path: Path) -> str:
        return self._disk.name(path)

    def is_private(self, path: Path) -> bool:
        return self._workspace.reviews.is_private(path)

    def unsaved_in(self, folder: Path) -> list[Path]:
        """Withheld files too, so pass these through the gate before an agent hears of them."""
        return [
            one.path for one in self._workspace.documents if one.path and folder in one.path.parents and one.is_dirty
        ]

    async def read(self, path: Path) -> ReadResult | None:
        real = self._permit(path, "text")
        if document := self._dirty(real):
            return ReadResult(real, Text("\n".join(await self._with_disk_changes(document))), is_unsaved=True)
        return ReadResult(real, text, is_unsaved=False) if (text := self._disk.read(real)) else None

    def on_disk(self, path: Path) -> Text | None:
        return self._disk.read(self._permit(path, "text"))

    def read_bytes(self, path: Path, limit: int) -> bytes:
        real = self._permit(path, "file")
        if not os.path.isfile(real):
            raise PillionError(f"{path} is not a file.")
        if real.stat().st_size > limit:
            raise PillionError(f"{path} is larger than {limit / limits.MB:g} MB, the limit for such a file.")
        return real.read_bytes()

    async def propose(
        self, path: Path, read: Text | None, new: Text, posed: Callable[[Review], object], recheck: Callable[[], object]
    ) -> EditResult:
        """A change that the user is always asked about. `recheck` may raise to call it off once they have answered."""
        return await self.change(path, read, new, WriteOptions(on_question=posed, on_answer=lambda _: recheck()))

    async def change(self, path: Path, read: Text | None, new: Text, manner: WriteOptions) -> EditResult:
        """Make the change from `read` to `new`, and no other. `read` is None for a new file."""
        real = self._permit(path, "edit")
        on_disk, shown = self._disk.read_to_change(real), await self.read(path)
        if read is None:
            if shown:
                raise PillionError(f"{self.name(real)} exists. Read it before you change it.")
            return await self._write(path, Text(""), new, manner)
        if shown is None:
            raise PillionError(f"{self.name(real)} has been deleted since you read it.")
        changes = await changes_between(read.lines, read.recognise(new.lines))
        self._check_fits(real, on_disk, read, changes)
        in_view = merge(read.lines, await changes_between(read.lines, shown.text.lines), changes)
        if in_view.conflicts:
            line = in_view.conflicts[0].start + 1
            raise PillionError(f"line {line} of {self.name(real)} has changed since you read it. Read it again.")
        rebased = merge(read.lines, await changes_between(read.lines, on_disk.lines), changes) if on_disk else None
        if on_disk and rebased and not rebased.conflicts:
            written = on_disk.changed(rebased.changes)
            if not shown.is_unsaved or await _mirrors_to(on_disk, written, shown.text, in_view.changes):
                return await self._write(path, read, written, manner, on_disk)
        return await self._put_in_buffer(path, read, shown, in_view.changes, manner)

    async def merge_in(self, path: Path, base: Text | None, new: Text | None, manner: WriteOptions) -> ReviewOutcome:
        """Bring over a change that was made to a copy of the file. None is no file."""
        now = self._disk.read_to_change(self._permit(path, "edit"))
        if now == new:
            return ReviewOutcome(None, now, now, is_whole=True)
        if (now is None) != (base is None):
            raise PillionError(f"it has been {'created' if now else 'deleted'} in the main tree meanwhile.")
        verdict = await self._workspace.proposals.write(self._author, path, new, manner, origin=base)
        if verdict.review is None:
            raise PillionError("only its line endings or encoding differ, which a review cannot show.")
        return verdict

    async def restore(self, path: Path, before: Text | None, after: Text | None) -> None:
        """Take back a change from `before` to `after`, unless that would overwrite what was done since."""
        now = self._disk.read_undecoded(path)
        self._disk.check_writable(path)
        if now == before:
            return
        if now != after:
            now = self._disk.read(path)
            if now and before and after:
                before, after = before.read_as(now.encoding), after.read_as(now.encoding)
            merged = await merge_texts(after.lines, now.lines, before.lines) if now and before and after else None
            if now is None or merged is None or merged.conflicts:
                raise PillionError("it has been changed there since")
            if after and after.is_utf8 != now.is_utf8 and new_non_ascii(now, now.changed(merged.changes).lines):
                raise PillionError("its encoding has changed since")
            before = now.changed(merged.changes)
        self._disk.swap(path, now, before, None)
        self._workspace.wrote(path)

    def _check_fits(self, real: Path, on_disk: Text | None, read: Text, changes: list[Change]) -> None:
        """Refuse a change that the file could not hold, even if it would go only to the buffer for now."""
        file = on_disk or self._disk.empty(real)
        lines = [line for change in changes for line in change.lines]
        if file.encoding == UTF8 and not file.is_utf8:
            lines = new_non_ascii(read, lines)  # Unsaved text is the editor's to encode.
        check_fits(file, lines, self.name(real))

    def _dirty(self, real: Path) -> Document | None:
        document = self._workspace.documents.latest(real)
        return document if document and document.is_dirty else None

    async def _with_disk_changes(self, document: Document) -> list[str]:
        """The buffer as it will be once the mirror has caught up."""
        lines, mirror = document.buffer.lines, self._workspace.documents.mirror(document)
        if mirror:
            mirror.look()
        if not mirror or not (ahead := mirror.ahead) or document.base is None:
            return lines
        return apply(lines, (await merge_texts(body(document.base), body(lines), body(ahead))).changes)

    async def _write(
        self, path: Path, read: Text, new: Text, manner: WriteOptions, origin: Text | None = None
    ) -> EditResult:
        verdict = await self._workspace.proposals.write(self._author, path, new, manner, origin=origin)
        if verdict.review is None:
            return EditResult(None, None)
        known = await with_accepted(read, verdict.review) if verdict.after else None
        return EditResult(verdict.review, known, has_conflict=verdict.has_conflict)

    async def _put_in_buffer(
        self, path: Path, read: Text, shown: ReadResult, changes: list[Change], manner: WriteOptions
    ) -> EditResult:
        if not changes:
            return EditResult(None, None)
        if not all(Text(line).is_utf8 for change in changes for line in change.lines):
            raise PillionError(f"{self.name(shown.path)} has unsaved changes that you have not read. Read it again.")
        lines = shown.text.lines
        changes = by_cell(lines, changes) if is_notebook(path.name) else changes
        review = Review(shown.path, self._author.name, Kind.PROPOSED, shown.text, hunks_making(lines, changes))
        review.is_private = self.is_private(path)
        await self._workspace.proposals.decide(review, manner)
        has_conflict = False
        if accepted := [hunk.change for hunk in review.in_state(State.ACCEPTED)]:
            turn = await self._workspace.proposals.acquire_write_lock(shown.path)
            try:
                has_conflict = await self._merge_into_buffer(review, apply(lines, accepted))
            finally:
                turn.release()
        return EditResult(review, await with_accepted(read, review), is_in_buffer=True, has_conflict=has_conflict)

    async def _merge_into_buffer(self, review: Review, wanted: list[str]) -> bool:
        """Returns whether that has opened a conflict."""
        document = self._workspace.documents.latest(review.path)
        if not document or not (mirror := self._workspace.documents.mirror(document)):
            raise PillionError(f"the buffer was closed, so nothing changed. Review {review.id} has the edit.")
        await mirror.settled()
        revision, now = document.buffer.revision, list(body(document.buffer.lines))
        merged = await merge_texts(body(review.anchor.lines), now, body(wanted))
        if merged.changes:
            await mirror.put(merged.changes, revision)
        if merged.conflicts:
            self._workspace.proposals.conflict(review, now, merged.conflicts, document)
        return bool(merged.conflicts)


async def _mirrors_to(disk: Text, written: Text, buffer: Text, wanted: list[Change]) -> bool:
    """Whether writing this would bring the buffer to just what the agent meant."""
    lines = body(buffer.lines)
    merged = await merge_texts(body(disk.lines), lines, body(written.lines))
    return not merged.conflicts and apply(lines, merged.changes) == body(apply(buffer.lines, wanted))


async def with_accepted(read: Text, review: Review) -> Text | None:
    """What an agent knows of a file that it has read, once it has heard the verdict."""
    anchor, accepted = review.anchor.lines, [hunk.change for hunk in review.in_state(State.ACCEPTED)]
    merged = merge(anchor, await changes_between(anchor, read.lines), accepted)
    return None if merged.conflicts else read.changed(merged.changes)
