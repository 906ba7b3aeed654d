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
    def __init__(self, root: Path, table: ReviewTable, is_private: Callable[[Path], bool]) -> None:
        self._root = root
        self._table = table
        self.is_private = is_private
        self._open: dict[str, Review] = {}
        self._by_path: dict[Path, dict[str, Review]] = {}
        self._texts_stored: set[str] = set()
        self._tasks = Tasks()
        self.awaiting_retry: list[Review] = []  # Waiting for the store to take them.
        self.save_failed: Signal[[Review, PillionError]] = Signal()
        self.changed: Signal[[Review]] = Signal()
        self.renamed: Signal[[Path]] = Signal()  # With the path that the reviews had before.

    def close(self) -> None:
        self._tasks.cancel()

    def __iter__(self) -> Iterator[Review]:
        return iter(list(self._open.values()))

    def of(self, path: Path | None) -> list[Review]:
        return list(self._by_path.get(path, {}).values()) if path else []

    def follow_rename(self, path: Path) -> None:
        """Give a file's open reviews its new name, if only the letter case or Unicode form of that has changed."""
        if not (reviews := self.of(path)) or respelled(path) == path:
            return
        del self._by_path[path]
        for review in reviews:
            review.respell()  # The store keeps the old spelling until the next save, and loading corrects it.
            self.publish(review)
        self.renamed(path)

    def with_unsent_feedback(self) -> list[Review]:
        """Those with an answer that an agent has not heard of."""
        return [self.find(str(id)) for id in self._table.untold(self._root)]

    def stored_bytes(self) -> int:
        return self._table.stored_bytes()

    def has(self, id: str) -> bool:
        return id in self._open or root_of_review(self._table, id) == self._root

    def find(self, id: str) -> Review:
        """An open review, or a closed one from the store."""
        if review := self._open.get(id):
            return review
        if not self.has(id) or not (row := self._table.get(int(id))):
            raise no_such_review(id)
        return stored.decode(row.id, row.body, row.texts)

    def history(self, count: int) -> list[Review]:
        loaded = filter(None, map(_loaded, self._table.latest(self._root, count, with_texts=False)))
        return [self._open.get(review.id, review) for review in loaded]

    def restore(self) -> list[Review]:
        """Take up what an earlier daemon left. Returns the proposals, which need an agent to go on."""
        proposals = []
        for row in self._table.live(self._root):
            if not (review := _loaded(row)):
                continue
            if row.texts:
                self._texts_stored.add(review.id)
            if review.kind is Kind.PROPOSED:
                proposals.append(review)
            elif review.is_private and not review.obstacle:
                review.status = Status.WITHDRAWN
                self.save(review)
            else:
                self.publish(review)
        return proposals

    def save(self, review: Review) -> None:
        self.save_all([review])

    def save_all(self, reviews: Sequence[Review]) -> None:
        before = [(review.id, review.id in self._texts_stored) for review in reviews]
        try:
            with self._table.together():
                for review in reviews:
                    self._store(review)
        except PillionError:
            for review, (id, had_texts) in zip(reviews, before, strict=True):  # A failed commit frees their ids.
                self._texts_stored.discard(review.id)
                self._texts_stored.update([id] * had_texts)
                review.id = id
            raise
        for review in reviews:
            self.publish(review)

    def save_or_retry(self, review: Review) -> bool:
        """Save a review that has the only copy of some text, or else hold it until it can be. Says if it was saved."""
        try:
            self.save(review)
        except PillionError as error:
            if review not in self.awaiting_retry:
                self.awaiting_retry.append(review)
                self.save_failed(review, error)
            self._tasks.later(_RETRY_EVERY, lambda: self.save_or_retry(review))
            return False
        self.awaiting_retry = [one for one in self.awaiting_retry if one is not review]
        return True

    def _store(self, review: Review) -> None:
        review.is_private = review.is_private or (not review.is_captured and self.is_private(review.path))
        live = review.status is Status.OPEN or review.is_watched
        # A proposal's anchor is of use after a restart only to find rejected hunks on disk. An undo can be undone.
        has_rejected = bool(review.in_state(State.REJECTED))
        wanted = (
            (live and has_rejected)
            if review.kind is Kind.PROPOSED
            else live or (has_rejected and review.kind is Kind.APPLIED)
        )
        texts = (stored.encode_texts(review) if review.id not in self._texts_stored else {}) if wanted else None
        id, untold = int(review.id) if review.id else None, any(hunk.needs_feedback for hunk in review.hunks)
        untold &= review.kind is Kind.APPLIED or review.status is not Status.OPEN
        review.id = str(
            self._table.put(self._root, id, stored.encode_body(review), live=live, untold=untold, texts=texts)
        )
        (self._texts_stored.add if wanted and live else self._texts_stored.discard)(review.id)

    def publish(self, review: Review) -> None:
        here = self._by_path.setdefault(review.path, {})
        if review.status is Status.OPEN:
            self._open[review.id] = here[review.id] = review
        else:
            self._open.pop(review.id, None)
            here.pop(review.id, None)
        if not here:
            del self._by_path[review.path]
        self.changed(review)


def _loaded(row: ReviewRow) -> Review | None:
    try:
        return stored.decode(row.id, row.body, row.texts)
    except (ValueError, LookupError, TypeError):
        log.warning("review %d is damaged in the database, and is left out", row.id)
        return None


def root_of_review(table: ReviewTable, id: str) -> Path | None:
    row = table.get(int(id)) if id.isascii() and id.isdigit() and len(id) < 18 else None
    return row.root if row else None


def no_such_review(id: str) -> PillionError:
    return PillionError(f"there is no review {id}. `pillion review list` shows the open ones.")
