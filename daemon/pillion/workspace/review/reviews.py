"""A workspace's reviews. Each change to one is stored before anyone is shown it."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from pillion.errors import PillionError
from pillion.policy.paths.identity import respelled
from pillion.store.tables import ReviewRow, ReviewTable
from pillion.tasks import Signal, Tasks, log
from pillion.workspace.review import stored
from pillion.workspace.review.model import Kind, Review, State, Status

_RETRY_EVERY = 1.0


class Reviews:
    """Holds the open reviews in memory, and reads closed ones from the store. Iterating gives the open ones."""

    def __init__(self, root: Path, table: ReviewTable, is_private: Callable[[Path], bool]) -> None:
        self._root = root
        self._table = table
        self.is_private = is_private
        self._open: dict[str, Review] = {}
        self._by_path: dict[Path, dict[str, Review]] = {}
        self._texts_stored: set[str] = set()  # The ids of live reviews whose texts need not be written again.
        self._tasks = Tasks()
        self.awaiting_retry: list[Review] = []  # Reviews that `save_or_retry` has not managed to store yet.
        self.save_failed: Signal[[Review, PillionError]] = Signal()  # Once for each review that joins that list.
        self.changed: Signal[[Review]] = Signal()
        self.renamed: Signal[[Path]] = Signal()  # With the path that the reviews had before.

    def close(self) -> None:
        self._tasks.cancel()

    def __iter__(self) -> Iterator[Review]:
        return iter(list(self._open.values()))

    def of(self, path: Path | None) -> list[Review]:
        """The open reviews of a file."""
        if path is None:
            return []
        return list(self._by_path.get(path, {}).values())

    def follow_rename(self, path: Path) -> None:
        """Give a file's open reviews its new name, if only the name's letter case or Unicode form has changed."""
        reviews = self.of(path)
        if not reviews or respelled(path) == path:
            return
        del self._by_path[path]
        for review in reviews:
            review.respell()  # The store keeps the old spelling until the next save, and loading corrects it.
            self.publish(review)
        self.renamed(path)

    def with_unsent_feedback(self) -> list[Review]:
        """The reviews, open or closed, with an answer that an agent has not been told of."""
        return [self.find(str(id)) for id in self._table.untold(self._root)]

    def stored_bytes(self) -> int:
        return self._table.stored_bytes()

    def has(self, id: str) -> bool:
        """Whether the review, open or closed, belongs to this workspace."""
        return id in self._open or root_of_review(self._table, id) == self._root

    def find(self, id: str) -> Review:
        """An open review, or a closed one from the store."""
        if review := self._open.get(id):
            return review
        row = self._table.get(int(id)) if self.has(id) else None
        if not row:
            raise no_such_review(id)
        return stored.decode(row.id, row.body, row.texts)

    def history(self, count: int) -> list[Review]:
        """The latest reviews, oldest first. Closed ones come without their whole-file texts."""
        reviews = []
        for row in self._table.latest(self._root, count, with_texts=False):
            if review := _load(row):
                reviews.append(self._open.get(review.id, review))
        return reviews

    def restore(self) -> list[Review]:
        """Take up the reviews that an earlier daemon left.

        Proposals are returned and not published, since their agents are no longer waiting.
        """
        proposals = []
        for row in self._table.live(self._root):
            review = _load(row)
            if review is None:
                continue
            if row.texts:
                self._texts_stored.add(review.id)
            if review.kind is Kind.PROPOSED:
                proposals.append(review)
            elif review.is_private and not review.undo_blocker:
                review.withdraw()  # Its text was only in the earlier daemon's memory.
                self.save(review)
            else:
                self.publish(review)
        return proposals

    def save(self, review: Review) -> None:
        self.save_all([review])

    def save_all(self, reviews: Sequence[Review]) -> None:
        """Store the reviews in one transaction, and then publish them. A new review gets its id here."""
        before = [(review.id, review.id in self._texts_stored) for review in reviews]
        try:
            with self._table.together():
                for review in reviews:
                    self._store(review)
        except PillionError:
            # The store will hand out the ids from a failed transaction again, so the reviews must not keep them.
            for review, (id, had_texts) in zip(reviews, before, strict=True):
                self._texts_stored.discard(review.id)
                if had_texts:
                    self._texts_stored.add(id)
                review.id = id
            raise
        for review in reviews:
            self.publish(review)

    def save_or_retry(self, review: Review) -> bool:
        """Save a review that has the only copy of some text, and return whether that worked.

        If it did not, the review is kept in memory, and saving is tried again until it works.
        """
        try:
            self.save(review)
        except PillionError as error:
            if review not in self.awaiting_retry:
                self.awaiting_retry.append(review)
                self.save_failed(review, error)
            self._tasks.later(_RETRY_EVERY, lambda: self.save_or_retry(review))
            return False
        self.awaiting_retry = [other for other in self.awaiting_retry if other is not review]
        return True

    def publish(self, review: Review) -> None:
        """List the review as open or closed, and tell the listeners. This does not store it."""
        of_file = self._by_path.setdefault(review.path, {})
        if review.status is Status.OPEN:
            self._open[review.id] = review
            of_file[review.id] = review
        else:
            self._open.pop(review.id, None)
            of_file.pop(review.id, None)
        if not of_file:
            del self._by_path[review.path]
        self.changed(review)

    def _store(self, review: Review) -> None:
        # Capture never reads a private file, so its reviews hold no private text.
        if not review.is_private and not review.is_captured:
            review.is_private = self.is_private(review.path)
        is_live = review.status is Status.OPEN or review.is_watched
        needs_texts = _needs_texts(review, is_live=is_live)
        if not needs_texts:
            texts = None  # This drops those that are stored.
        elif review.id in self._texts_stored:
            texts = {}
        else:
            texts = stored.encode_texts(review)
        id = int(review.id) if review.id else None
        body = stored.encode_body(review)
        id = self._table.put(self._root, id, body, live=is_live, untold=_has_feedback_due(review), texts=texts)
        review.id = str(id)
        if needs_texts and is_live:
            self._texts_stored.add(review.id)
        else:
            self._texts_stored.discard(review.id)


def _needs_texts(review: Review, *, is_live: bool) -> bool:
    """Whether a review that is read back from the store would have any use for its whole-file texts."""
    has_rejected = bool(review.in_state(State.REJECTED))
    if review.kind is Kind.PROPOSED:
        return is_live and has_rejected  # Only to find rejected hunks on disk.
    if review.kind is Kind.APPLIED:
        return is_live or has_rejected  # An undone hunk can be redone after the review has closed.
    return is_live


def _has_feedback_due(review: Review) -> bool:
    """Whether an agent is to be told of an answer. The answers to an open proposal may still change."""
    are_answers_final = review.kind is Kind.APPLIED or review.status is not Status.OPEN
    return are_answers_final and any(hunk.needs_feedback for hunk in review.hunks)


def _load(row: ReviewRow) -> Review | None:
    try:
        return stored.decode(row.id, row.body, row.texts)
    except (ValueError, LookupError, TypeError):
        log.warning("review %d is damaged in the database, and is left out", row.id)
        return None


def root_of_review(table: ReviewTable, id: str) -> Path | None:
    """The root of the workspace that a review belongs to. `id` may be anything that a user has typed."""
    fits_sqlite_integer = id.isascii() and id.isdigit() and len(id) < 18
    if not fits_sqlite_integer:
        return None
    row = table.get(int(id))
    return row.root if row else None


def no_such_review(id: str) -> PillionError:
    return PillionError(f"there is no review {id}. `pillion review list` shows the open ones.")
