"""What accepting and rejecting do, for each kind of review."""

import asyncio
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from pillion.errors import PillionError
from pillion.text.content import Text, body, ends_in_newline, well_formed
from pillion.text.encodings import check_fits
from pillion.workspace.disk import Disk
from pillion.workspace.review.conflict_resolver import ConflictResolver
from pillion.workspace.review.model import Action, Hunk, Kind, Review, State, Status
from pillion.workspace.review.model import Choice as Choice
from pillion.workspace.review.reviews import Reviews
from pillion.workspace.review.undo import redo, undo


@dataclass(frozen=True, slots=True)
class Answer:
    review: str
    choice: Choice
    hunk: int | None = None  # None answers all that are open.
    seen: State | None = None  # The hunk's state in the view that answers. If that is out of date, it is late.
    reason: str = ""
    by: str = ""  # The paired device that gave it.


class Answers:
    def __init__(
        self, disk: Disk, conflicts: ConflictResolver, reviews: Reviews, wrote: Callable[[Path], None]
    ) -> None:
        self._disk = disk
        self._conflicts = conflicts
        self._reviews = reviews
        self._wrote = wrote
        self._locks: weakref.WeakValueDictionary[str, asyncio.Lock] = weakref.WeakValueDictionary()

    async def give(self, answer: Answer) -> Review:
        turn = self._locks.setdefault(answer.review, asyncio.Lock())
        async with turn:
            review = self._reviews.find(answer.review)
            hunks = self._chosen(review, answer)
            if review.kind is Kind.APPLIED and answer.choice is Choice.REJECT:
                await undo(self._disk, review, hunks)
                self._record(review, hunks, answer)
                self._moved(review)
                return review
            if review.kind is not Kind.CONFLICT:
                self._record(review, hunks, answer)
                return review
            for hunk in hunks:
                await self._conflicts.resolve(review, hunk, answer.choice)
                self._record(review, [hunk], answer)
                self._conflicts.resolved(review, hunk)
            return review

    async def redo(self, id: str, index: int | None) -> Review:
        """Put undone hunks back on disk, open again."""
        async with self._locks.setdefault(id, asyncio.Lock()):
            review = self._reviews.find(id)
            hunks = [hunk for hunk in review.in_state(State.REJECTED) if index in (None, hunk.index)]
            if review.kind is not Kind.APPLIED or not hunks:
                raise PillionError(f"review {id} has no such undone hunk.")
            if review.is_private and review.status is not Status.OPEN:
                raise PillionError(f"the text of review {id} was never stored.")
            await redo(self._disk, review, hunks)
            for hunk in hunks:
                hunk.state, hunk.reason, hunk.by, hunk.feedback_sent = State.OPEN, "", "", False
            if review.status is Status.SUPERSEDED:  # Its other open hunks are in the newer review.
                for hunk in review.in_state(State.OPEN):
                    hunk.state = State.OPEN if hunk in hunks else State.ACCEPTED
            review.status = Status.OPEN
            self._reviews.save(review)
            self._moved(review)
            return review

    def edit(self, id: str, index: int, text: str) -> Review:
        """Change what a proposed hunk would write. That accepts nothing, so the hunk is open afterwards."""
        review = self._reviews.find(id)
        hunk = review.hunk(index)
        if not review.is_editable:
            raise PillionError("only proposed text can be edited. Answer this hunk, and edit the file itself.")
        if review.status is not Status.OPEN:
            raise PillionError(f"review {id} was already {review.status}, so this edit was not taken.")
        lines = body(Text.decode(well_formed(text).encode(), "the edited hunk").lines) if text else []
        if review.action is Action.CREATE:
            lines = [*lines, ""] if ends_in_newline(hunk.new) or not lines else lines
        lines = review.anchor.recognise(lines)
        check_fits(review.anchor, lines, self._disk.name(review.path))
        if lines != hunk.new:
            original = hunk.new if hunk.original is None else hunk.original
            hunk.new, hunk.original, hunk.state = lines, None if lines == original else original, State.OPEN
            self._reviews.save(review)
        return review

    def _chosen(self, review: Review, answer: Answer) -> list[Hunk]:
        if review.status is Status.WITHDRAWN:
            raise PillionError(f"review {review.id} was withdrawn. Answer in the agent's terminal.")
        if review.status is Status.SUPERSEDED:
            raise PillionError(f"the file has changed again, so review {review.id} has given way to a newer one.")
        if answer.choice is Choice.BOTH and review.kind is not Kind.CONFLICT:
            raise PillionError(f"review {review.id} is not a conflict, so it has no two sides to keep.")
        if answer.hunk is None:
            if review.status is Status.ANSWERED:
                states = " and ".join(sorted({hunk.state for hunk in review.hunks}))
                raise PillionError(f"review {review.id} was already answered ({states}).")
            return review.in_state(State.OPEN)
        hunk = review.hunk(answer.hunk)
        may_change = review.kind is Kind.PROPOSED and review.status is Status.OPEN
        if hunk.state is not State.OPEN and not (may_change and answer.seen in (None, hunk.state)):
            raise PillionError(f"hunk {hunk.index} of review {review.id} was already {hunk.state}.")
        return [hunk]

    def _record(self, review: Review, hunks: list[Hunk], answer: Answer) -> None:
        before = [(hunk.state, hunk.reason, hunk.by) for hunk in hunks]
        for hunk in hunks:
            hunk.state = State.REJECTED if answer.choice is Choice.REJECT else State.ACCEPTED
            hunk.reason, hunk.by = answer.reason, answer.by
        if not review.in_state(State.OPEN):
            review.status = Status.ANSWERED
        try:
            self._reviews.save(review)
        except PillionError:
            review.status = Status.OPEN
            for hunk, (state, reason, by) in zip(hunks, before, strict=True):
                hunk.state, hunk.reason, hunk.by = state, reason, by
            raise

    def _moved(self, review: Review) -> None:
        for path in filter(None, (review.path, review.origin)):
            self._wrote(path)
