"""Carrying out an answer to a conflict.

An open conflict may hold the only copy of some lines, so it must not close until the lines that the user chose are in a
buffer or on disk, and will stay there. Three things could take them away again:

- A disk change that the buffer has yet to take in. So the buffer catches up first.
- An editor's reload of a buffer that it thinks unmodified. So a clean buffer gets the lines by way of the disk.
- A save of the buffer that the conflict arose in, if the answer was carried out elsewhere. That buffer's base says that
  it has dealt with the lines, so its save would drop them in silence. A restart forgets which buffer that was, and the
  buffer may not be back yet. So the hunk is marked, and a buffer that turns out to lack its lines gets a new conflict.
"""

from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path

from pillion.errors import PillionError
from pillion.tasks import Tasks
from pillion.text.content import UTF8, body
from pillion.text.diff import Change, Lines, apply
from pillion.text.encodings import check_fits
from pillion.text.merge import merge
from pillion.workspace.buffers.buffer_sync import BufferSync, MergeConflict, merge_texts
from pillion.workspace.buffers.document import Document
from pillion.workspace.buffers.documents import Documents
from pillion.workspace.buffers.overwrites import put_back
from pillion.workspace.diff_worker import changes_between
from pillion.workspace.disk import Disk
from pillion.workspace.notices import Notices
from pillion.workspace.review.conflicts import open_conflict
from pillion.workspace.review.model import Choice, Hunk, Kind, Review, State
from pillion.workspace.review.reviews import Reviews

_ANSWERS_REMEMBERED = 200  # For buffers that have yet to come back.


class ConflictResolver:
    """Puts the side of a conflict that the user has chosen into a buffer or the file."""

    def __init__(
        self, disk: Disk, documents: Documents, reviews: Reviews, notices: Notices, wrote: Callable[[Path], None]
    ) -> None:
        self._disk = disk
        self._documents = documents
        self._reviews = reviews
        self._notices = notices
        self._wrote = wrote
        self._tasks = Tasks()
        documents.added.connect(self._check_buffer)
        documents.edited.connect(self._notice_reload)

    def close(self) -> None:
        self._tasks.cancel()

    async def resolve(self, review: Review, hunk: Hunk, choice: Choice) -> None:
        """Put the chosen lines in place, or raise. The user's unsaved lines go to disk only if no buffer is open."""
        if review.original_text:
            if choice is not Choice.REJECT:
                changes_to = partial(self._changes, review, hunk, choice, None)
                await put_back(self._disk, review.path, review.original_text, changes_to)
                self._wrote(review.path)
            return
        self._documents.check_file(review.path)
        if sync := self._buffer_for(review, hunk)[1]:
            await sync.catch_up()
        document, sync = self._buffer_for(review, hunk)  # The buffer may have closed during the wait.
        is_certainly_own = document is not None and document is review.document
        if document and sync:
            await self._resolve_in_buffer(review, hunk, choice, document, sync)
        else:
            await self._resolve_on_disk(review, hunk, choice, None)
        hunk.seen_by = None if is_certainly_own or choice is Choice.REJECT else []

    def resolved(self, review: Review, hunk: Hunk) -> None:
        """Now that the answer is stored, check the buffers that may have missed it."""
        if hunk.seen_by is not None:
            self._awaiting[review.id, hunk.index] = (review, hunk)
            if len(self._awaiting) > _ANSWERS_REMEMBERED:
                del self._awaiting[next(iter(self._awaiting))]
            for document in self._documents.of(review.path):
                self._check_buffer(document)

    def _buffer_for(self, review: Review, hunk: Hunk) -> tuple[Document | None, BufferSync | None]:
        document = min(self._documents.of(review.path), key=lambda other: _distance(other, review, hunk), default=None)
        return document, self._documents.sync_of(document) if document else None

    async def _resolve_in_buffer(
        self, review: Review, hunk: Hunk, choice: Choice, document: Document, sync: BufferSync
    ) -> None:
        revision = document.buffer.revision
        lines = body(document.buffer.lines)
        changes = await self._changes(review, hunk, choice, document, lines)
        adds_only_theirs = choice is Choice.ACCEPT or (
            choice is Choice.BOTH and all(change.lines == hunk.new for change in changes)
        )
        if not document.is_dirty and adds_only_theirs:
            file = self._disk.read(review.path)
            if file and (file.is_utf8 or file.encoding != UTF8):  # Otherwise only the editor can encode the lines.
                await self._resolve_on_disk(review, hunk, choice, document)
                return
        if sync.unmerged_lines and document.base is not None:
            result = apply(lines, changes)
            pending = await merge_texts(body(document.base), result, body(sync.unmerged_lines))
            if not _chosen_lines(hunk, choice).intersection(result).issubset(apply(result, pending.changes)):
                raise PillionError(
                    f"{self._disk.name(review.path)} has changed on disk, and its buffer does not show that yet. "
                    "Load the changes there, then answer again."
                )
        if changes:
            await sync.apply_edit(changes, revision)

    async def _resolve_on_disk(self, review: Review, hunk: Hunk, choice: Choice, document: Document | None) -> None:
        file = self._disk.read_known_as(review.path, review.file_encoding)
        if file is None:
            if choice is not Choice.REJECT:
                raise PillionError(f"{self._disk.name(review.path)} no longer exists. Reject to dismiss this.")
            return
        if choice is not Choice.REJECT:
            check_fits(file, hunk.new, self._disk.name(review.path))
        changes = await self._changes(review, hunk, choice, document, body(file.lines))
        check_fits(file, [line for change in changes for line in change.lines], self._disk.name(review.path))
        after = file.changed(changes)
        if after != file:
            self._disk.replace(review.path, file, after)
            self._wrote(review.path)

    async def _changes(
        self, review: Review, hunk: Hunk, choice: Choice, document: Document | None, lines: Lines
    ) -> list[Change]:
        """What carries out the choice in `lines`, the text of a buffer or of the file."""
        merged = merge(review.base_text.lines, await changes_between(review.base_text.lines, lines), [hunk.change])
        # If the lines are neither side's, only in the conflict's own buffer are they known to be the user's next draft.
        is_own_buffer = _is_own_buffer(document, review, hunk)
        are_users_lines_gone = bool(merged.conflicts) and not is_own_buffer and not set(lines).issuperset(hunk.old)
        if choice is Choice.REJECT:
            if are_users_lines_gone:
                headline = f"Your side of the conflict is no longer in {self._disk.name(review.path)}."
                self._notices.warn(headline, f"`pillion review show {review.id}` has it.", once=True)
            return merged.shared  # The agent's lines have taken the place of the user's, by a reload.
        if choice is Choice.BOTH:
            changes = [Change(undo.start, undo.start, undo.lines) for undo in merged.shared]
            if are_users_lines_gone:
                changes += [Change(overlap.start, overlap.start, hunk.old) for overlap in merged.conflicts]
            return changes + [Change(change.end, change.end, hunk.new) for change in merged.missing]
        for overlap in merged.conflicts:
            self._keep_replaced(review, hunk, lines[overlap.start : overlap.end], must_ask=not is_own_buffer)
        return merged.missing

    def _keep_replaced(self, review: Review, hunk: Hunk, replaced: Lines, *, must_ask: bool) -> None:
        """Accepting would overwrite other lines than the conflict showed. They must stay recoverable."""
        is_unseen = not set(replaced).issubset([*hunk.old, *hunk.new, *(hunk.replaced or ())])
        hunk.replaced = replaced
        self._reviews.save(review)
        if must_ask and is_unseen:
            raise PillionError(
                f"these lines of {self._disk.name(review.path)} have changed again, so nothing was done. "
                f"Review {review.id} now shows what accepting would replace."
            )

    def _notice_reload(self, document: Document) -> None:
        """A buffer that has been reloaded has lost the user's side, so a conflict then has the only copy of that."""
        for review in self._reviews.of(document.path):
            if review.document is document and not document.is_dirty:
                users_lines = {line for hunk in review.in_state(State.OPEN) for line in hunk.old}
                if not users_lines.issubset(document.buffer.lines):
                    review.document = None

    @cached_property
    def _awaiting(self) -> dict[tuple[str, int], tuple[Review, Hunk]]:
        """The accepted hunks whose own buffer may still lack their lines, by review and index."""
        return {
            (review.id, hunk.index): (review, hunk)
            for review in self._reviews.history(_ANSWERS_REMEMBERED)
            for hunk in review.hunks
            if hunk.seen_by is not None
        }

    def _check_buffer(self, document: Document) -> None:
        """Give a buffer a new conflict if it has missed the answer to its old one."""
        if document.base is None or document.is_base_guessed:
            return  # Its next save is guarded anyway.
        editor = document.editor.name
        for review, hunk in self._awaiting.values():
            if review.path != document.path or hunk.seen_by is None:
                continue
            if not _has_passed_over(document, hunk):
                if editor not in hunk.seen_by:
                    hunk.seen_by.append(editor)
                    self._reviews.save_or_retry(review)
                continue
            # An editor that has had the lines may have changed them since, but then it has not got the old ones back.
            lines = body(document.buffer.lines)
            if editor not in hunk.seen_by or _has_users_side(lines, hunk):
                self._tasks.start(self._reopen(review, hunk, document, lines, body(document.base)))

    async def _reopen(self, review: Review, hunk: Hunk, document: Document, lines: Lines, base: Lines) -> None:
        wanted = _added_lines(hunk)
        lacking = [change for change in await changes_between(lines, base) if not wanted.isdisjoint(change.lines)]
        if not lacking or hunk.seen_by is None or self._is_in_open_conflict(wanted, document):
            return
        conflict = MergeConflict(document, None, lines, lacking)
        open_conflict(self._reviews, self._notices, self._disk, conflict, review.agent, review.made_in)
        if _has_users_side(lines, hunk):
            hunk.seen_by = None
            self._awaiting.pop((review.id, hunk.index), None)
        else:  # This may not be the buffer that the conflict arose in, and that one may yet come.
            hunk.seen_by.append(document.editor.name)
        self._reviews.save_or_retry(review)

    def _is_in_open_conflict(self, lines: set[str], document: Document) -> bool:
        """Whether a conflict that may be this buffer's own holds the lines."""
        others = (
            [other for other in self._documents.of(document.path) if other is not document] if document.path else []
        )
        return any(
            lines.issubset(hunk.new)
            for review in self._reviews.of(document.path)
            if review.kind is Kind.CONFLICT and review.document not in others
            for hunk in review.in_state(State.OPEN)
        )


def _distance(document: Document, review: Review, hunk: Hunk) -> tuple[bool, int, int, bool]:
    """A restart forgets which buffer a conflict arose in. Of several, it is the one most like the user's side."""
    lines = set(document.buffer.lines)
    in_hunk = len(set(hunk.old) - lines) + len(set(hunk.new) & lines)
    return document is not review.document, in_hunk, len(lines ^ set(review.base_text.lines)), not document.is_dirty


def _is_own_buffer(document: Document | None, review: Review, hunk: Hunk) -> bool:
    """Whether this is the buffer that the conflict arose in, as far as can be told."""
    if document is None:
        return False
    if document is review.document:
        return True
    only_theirs = set(hunk.new).difference(review.base_text.lines)
    return _has_passed_over(document, hunk) and only_theirs.isdisjoint(document.buffer.lines)


def _has_users_side(lines: Lines, hunk: Hunk) -> bool:
    return bool(hunk.old) and set(hunk.old).issubset(lines)


def _added_lines(hunk: Hunk) -> set[str]:
    return set(hunk.new) - set(hunk.old)


def _chosen_lines(hunk: Hunk, choice: Choice) -> set[str]:
    if choice is Choice.BOTH:
        return {*hunk.old, *hunk.new}
    return set(hunk.new if choice is Choice.ACCEPT else hunk.old)


def _has_passed_over(document: Document, hunk: Hunk) -> bool:
    """Whether some of the agent's lines are in the buffer's base and not in the buffer, as when a conflict opens."""
    in_base = _added_lines(hunk).intersection(document.base or ())
    return not in_base.issubset(document.buffer.lines)
