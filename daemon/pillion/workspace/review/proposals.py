"""Changes that wait for the user's answer, from the question until the agent's write."""

import asyncio
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from pillion.errors import PillionError
from pillion.policy.paths.identity import real_path
from pillion.tasks import Signal, Tasks
from pillion.text.cells import by_cell
from pillion.text.content import UTF8, Text, body
from pillion.text.diff import Change, Lines, follow_all
from pillion.text.display import count
from pillion.text.encodings import check_fits, extends_ascii, in_encoding_of, new_non_ascii
from pillion.text.merge import merge
from pillion.text.notebook import is_notebook
from pillion.workspace.buffers.document import Document
from pillion.workspace.diff_worker import changes_between, lines_of, yield_if_large
from pillion.workspace.disk import Disk
from pillion.workspace.notices import Notices
from pillion.workspace.review.model import Action, Kind, Review, State, Status, hunks_making
from pillion.workspace.review.reviews import Reviews
from pillion.workspace.review.write_verifier import ExpectedWrite, WriteVerifier


@dataclass(eq=False, slots=True)
class Author:
    name: str
    # Answers that the author has not managed to write in this turn, by file.
    unwritten: dict[Path, Review] = field(default_factory=dict)
    refused: set[Path] = field(default_factory=set)  # Files for which it was last told to write nothing.


@dataclass(frozen=True, slots=True)
class WriteOptions:
    """How a change that Pillion writes itself is handled."""

    asks: bool = True
    executable: bool = False
    on_question: Callable[[Review], object] = lambda _: None
    on_answer: Callable[[Review], object] = lambda _: None
    before_write: Callable[[Text | None, Text | None], object] = lambda *_: None


@dataclass(frozen=True, slots=True)
class ReviewOutcome:
    """The file as it is, and with the accepted hunks. None is no file."""

    review: Review | None
    before: Text | None
    after: Text | None
    is_whole: bool  # All that was proposed is in `after`.
    has_conflict: bool = False

    @property
    def changes_file(self) -> bool:
        return self.before != self.after


class Proposals:
    def __init__(self, disk: Disk, reviews: Reviews, notices: Notices) -> None:
        self._disk = disk
        self._reviews = reviews
        self._notices = notices
        self._tasks = Tasks()
        self._locks: weakref.WeakValueDictionary[Path, asyncio.Lock] = weakref.WeakValueDictionary()
        self.write_verifier = WriteVerifier(disk, reviews, notices, self._tasks)
        self.asking: Signal[[Review]] = Signal()  # Also when earlier answers carry over, and nobody has to be.
        self.wrote: Signal[[Path]] = Signal()

    def restore(self) -> None:
        for review in self._reviews.restore():
            if review.status is Status.OPEN:
                self._withdraw(review, "Pillion restarted")
            self.write_verifier.watch(review, None)

    def close(self) -> None:
        for review in self._reviews:
            if review.kind is Kind.PROPOSED:
                self._withdraw(review, "the workspace closed")
        self._tasks.cancel()

    def begin_turn(self, author: Author) -> None:
        author.unwritten.clear()
        author.refused.clear()
        self.write_verifier.forget(author)

    def leave(self, author: Author) -> None:
        """It has heard these answers. One that it has not heard may still be overruled in its terminal."""
        for path in author.refused:
            self.write_verifier.forget(author, path)

    async def ask(self, author: Author, named: Path, proposed: Text) -> ReviewOutcome:
        """Review a change that the author will write itself. Cancelling this withdraws it."""
        path = real_path(named)
        self.write_verifier.forget(author, path)
        author.refused.discard(path)
        review = await self._open(author, named, proposed)
        if review is None:
            now = self._disk.read(path)
            return ReviewOutcome(None, now, now, is_whole=True)
        self._check_outside_write(review)
        try:
            if earlier := author.unwritten.pop(path, None):
                await _carry_decisions(earlier, review)
            await self.decide(review, None)
            turn = await self.acquire_write_lock(path)
        except asyncio.CancelledError:
            self.write_verifier.watch(review, author)
            raise
        promise = None
        try:
            verdict = await self._rebase(review, proposed)
            if verdict.changes_file and verdict.after:
                author.unwritten[path] = review
                promise = ExpectedWrite(verdict.after, lambda: author.unwritten.pop(path, None), turn.release)
            else:
                author.refused.add(path)
            return verdict
        finally:
            if promise is None:
                turn.release()
            self.write_verifier.watch(review, author, promise)

    async def write(
        self, author: Author, named: Path, proposed: Text | None, manner: WriteOptions, *, origin: Text | None = None
    ) -> ReviewOutcome:
        """Review a change, and write what was accepted. `proposed` is None to delete the file.

        `origin` is the text that it was made from, if that may no longer be the file's.
        """
        path = real_path(named)
        review = await self._open(author, named, proposed, origin)
        if review is None:
            return ReviewOutcome(None, proposed, proposed, is_whole=True)
        await self.decide(review, manner)
        turn = await self.acquire_write_lock(path)
        try:
            verdict = await self._rebase(review, proposed)
            if verdict.changes_file:
                manner.before_write(verdict.before, verdict.after)
                self._disk.replace(path, verdict.before, verdict.after, executable=manner.executable)
                self.write_verifier.credit(path, author.name)
                self.wrote(path)
        finally:
            turn.release()
        return verdict

    async def _open(
        self, author: Author, named: Path, proposed: Text | None, origin: Text | None = None
    ) -> Review | None:
        path = real_path(named)
        name = self._disk.name(path)
        now = self._disk.decoded(path, origin) if origin else self._disk.read_to_change(path)
        anchor = now or self._disk.empty(path)
        if proposed:
            proposed = in_encoding_of(anchor, proposed, name)
        if now and proposed:
            old, new = await lines_of(now), await lines_of(proposed)
            await yield_if_large(now)
            action, changes = Action.EDIT, await changes_between(old, now.recognise(new))
        else:
            action = Action.CREATE if proposed else Action.DELETE
            changes = [Change(0, len(anchor.lines), (proposed or Text("")).lines)] if now or proposed else []
        if not changes:
            return None
        if proposed:
            check_fits(anchor, (line for change in changes for line in change.lines), name, may_be_bytes=True)
        changes = by_cell(anchor.lines, changes) if is_notebook(path.name) else changes
        review = Review(path, author.name, Kind.PROPOSED, anchor, hunks_making(anchor.lines, changes), action)
        review.is_private = self._reviews.is_private(named)
        await yield_if_large(now, proposed)
        return review

    def _check_outside_write(self, review: Review) -> None:
        """An outside agent is answered with text, which it writes as UTF-8."""
        anchor, name = review.anchor, self._disk.name(review.path)
        if anchor.is_utf8:
            return
        new_lines = (line for hunk in review.hunks for line in hunk.new)
        if not extends_ascii(anchor.encoding) or new_non_ascii(anchor, new_lines):
            encoding = "not UTF-8" if anchor.encoding == UTF8 else f"in {anchor.encoding}"
            raise PillionError(
                f"{name} is {encoding}, and {review.agent} would write this change in another encoding. "
                "Nothing was changed."
            )

    async def decide(self, review: Review, manner: WriteOptions | None) -> None:
        """Store a proposal, and wait for its answers. `manner` is None for an outside agent."""
        for hunk in review.hunks if manner and not manner.asks else ():
            hunk.state = State.ACCEPTED
        if manner is None or manner.asks:
            self.asking(review)
        waiting = len(review.in_state(State.OPEN))
        review.status = Status.OPEN if waiting else Status.ANSWERED
        self._reviews.save(review)
        if not waiting:
            return
        what = f"{count(waiting, 'hunk')} for {self._disk.name(review.path)}"
        detail = f"{review.agent} waits for your answer, there or in a code action."
        self._notices.tell(f"{what}: pillion review.", detail, beside_hunks=f"{review.agent} proposes {what}.")
        if manner is None:
            await self._decided(review, "the agent closed it")
            return
        manner.on_question(review)
        await self._decided(review, None)
        manner.on_answer(review)

    async def _decided(self, review: Review, why_not: str | None) -> None:
        answered = asyncio.Event()

        def notice(changed: Review) -> None:
            if changed is review and review.status is not Status.OPEN:
                answered.set()

        notice(review)
        self._reviews.changed.connect(notice)
        try:
            await answered.wait()
        finally:
            self._reviews.changed.disconnect(notice)
            if review.status is Status.OPEN:
                self._withdraw(review, why_not)
        if review.status is Status.WITHDRAWN:
            raise PillionError(f"review {review.id} was withdrawn, since its workspace closed. Nothing was written.")

    async def acquire_write_lock(self, path: Path) -> asyncio.Lock:
        """Wait until earlier answers for the file are on disk, so that this one can build on them."""
        turn = self._locks.setdefault(path, asyncio.Lock())
        await turn.acquire()
        return turn

    def _withdraw(self, review: Review, why: str | None) -> None:
        """With no `why`, it is the user who ended it, and there is no terminal that still asks."""
        review.status = Status.WITHDRAWN
        try:
            self._reviews.save(review)
        except PillionError:
            self._reviews.publish(review)  # Nobody waits for it, whatever the store says.
        if why is None:
            self._notices.tell(f"Review of {self._disk.name(review.path)} withdrawn.", "Nothing was written.")
            return
        self._notices.warn(
            f"Review of {self._disk.name(review.path)} withdrawn: answer in the terminal.",
            f"Pillion wrote nothing, since {why}. `pillion review show {review.id}` still has it.",
        )

    async def _rebase(self, review: Review, proposed: Text | None) -> ReviewOutcome:
        """Put the accepted hunks on the file as it is now."""
        path, accepted = review.path, review.in_state(State.ACCEPTED)
        now = self._disk.read(path, like=review.anchor)
        if not accepted:
            return ReviewOutcome(review, now, now, is_whole=False)
        is_whole = len(accepted) == len(review.hunks) and all(hunk.original is None for hunk in accepted)
        if review.action is Action.CREATE and proposed:
            new = proposed.changed(await changes_between(proposed.lines, accepted[0].new))
            if review.anchor.encoding != UTF8:
                new = Text(new.raw.removeprefix("\ufeff"), review.anchor.encoding)
            if not (now := self._disk.read(path, like=review.anchor)) or not now.raw:
                return ReviewOutcome(review, now, new, is_whole)
            if clashes := now.lines != new.lines:  # Two files of one name have no common text to merge by.
                await self._open_conflict(review, now, [Change(0, len(now.lines), new.lines)])
            return ReviewOutcome(review, now, now, is_whole and not clashes, clashes)
        if review.action is Action.DELETE and now in (None, review.anchor):
            return ReviewOutcome(review, now, None, is_whole=True)
        if now is None or review.action is Action.DELETE:
            what = "changed" if now else "was deleted"
            raise PillionError(f"{self._disk.name(path)} {what} during review {review.id}, and is untouched.")
        since = await changes_between(review.anchor.lines, now.lines)
        if self._disk.read(path, like=review.anchor) is not now:
            return await self._rebase(review, proposed)
        self._check_same_encoding(review, now)
        merged = merge(review.anchor.lines, since, [hunk.change for hunk in accepted])
        if merged.conflicts:
            await self._open_conflict(review, now, merged.conflicts)
        return ReviewOutcome(
            review, now, now.changed(merged.changes), is_whole and not merged.conflicts, bool(merged.conflicts)
        )

    def _check_same_encoding(self, review: Review, now: Text) -> None:
        """Refuse lines that were made for the file as it was, if it has been converted during the review."""
        if all(line.isascii() for hunk in review.in_state(State.ACCEPTED) for line in hunk.new):
            return
        anchor = review.anchor
        was_converted = now.encoding != anchor.encoding or now.undecoded().is_utf8 != anchor.undecoded().is_utf8
        if was_converted and not now.raw.isascii() and not (anchor.raw.isascii() and anchor.encoding != UTF8):
            name = self._disk.name(review.path)
            raise PillionError(f"the encoding of {name} changed during review {review.id}, and it is untouched.")

    async def _open_conflict(self, review: Review, now: Text, conflicts: list[Change]) -> None:
        lines, theirs = body(now.lines), now.changed(conflicts)
        changes = await changes_between(lines, body(theirs.lines))
        if changes:
            is_undecoded = now.encoding == UTF8 and not now.is_utf8
            self.conflict(review, lines, changes, form=theirs if is_undecoded else None)

    def conflict(
        self,
        review: Review,
        lines: Lines,
        changes: list[Change],
        document: Document | None = None,
        *,
        form: Text | None = None,
    ) -> None:
        """Keep both sides of accepted changes whose lines, on disk or in `document`, are no longer as they were.

        `form` is the file with those changes, if its lines are bytes that no buffer can take.
        """
        anchor = Text("\n".join(lines))
        conflict = Review(
            review.path, review.agent, Kind.CONFLICT, anchor, hunks_making(lines, changes), original_text=form
        )
        conflict.document, conflict.is_private = document, review.is_private
        conflict.file_encoding = (document and document.encoding) or review.anchor.encoding
        self._reviews.save_or_retry(conflict)
        self._notices.warn(
            f"Conflict in {self._disk.name(review.path)}: both sides are kept.",
            f"Lines that you accepted from {review.agent} had changed{' on disk' * (not document)} meanwhile.",
        )


async def _carry_decisions(earlier: Review, review: Review) -> None:
    """Give each hunk the answer that the same change, in the same place, has already had."""
    moves = await changes_between(earlier.anchor.lines, review.anchor.lines)
    answered = dict(zip(follow_all((hunk.change for hunk in earlier.hunks), moves), earlier.hunks, strict=True))
    for hunk in review.hunks:
        same = answered.get((hunk.change.start, hunk.change.end))
        if same and same.old == hunk.old and hunk.new in (same.new, same.original):
            hunk.state, hunk.reason, hunk.new, hunk.original = same.state, same.reason, same.new, same.original
