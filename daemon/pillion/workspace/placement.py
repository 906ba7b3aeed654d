"""Where hunks are in a buffer that has been typed in since."""

import bisect
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from pillion.text.diff import Change, Lines, follow
from pillion.text.merge import Merge, merge
from pillion.workspace.differ import changes_between
from pillion.workspace.document import Document
from pillion.workspace.review import Hunk, Kind, Review, State
from pillion.workspace.reviews import Reviews


@dataclass(frozen=True, slots=True)
class Placed:
    review: Review
    hunk: Hunk
    start: int
    end: int  # Equal to `start` where the hunk covers no line of the buffer.

    def lines(self, document: Document) -> tuple[int, int]:
        """The first and last line that stand for the hunk. One between two lines takes the line above."""
        limit = max(len(document.buffer) - 1 - (not document.buffer.line(len(document.buffer) - 1)), 0)
        last = min(max(self.end - 1, 0), limit)
        return min(self.start, last), last


def place_unopened(reviews: Reviews, path: Path | None) -> list[Placed]:
    """The open hunks of a file that is in no buffer."""
    return [
        Placed(review, hunk, hunk.start, review.extent(hunk).end)
        for review in reviews.of(path)
        for hunk in review.in_state(State.OPEN)
    ]


async def place(reviews: Reviews, document: Document) -> list[Placed]:
    """The hunks to show in a document, from the top."""
    placed = []
    for review in reviews.of(document.path):
        typing = await changes_between(review.anchor.lines, review.anchor.recognise(document.buffer.lines))
        shown = [hunk for hunk in review.hunks if hunk.state is State.OPEN or review.kind is Kind.PROPOSED]
        moved = follow_all(map(review.extent, shown), typing)
        placed += [Placed(review, hunk, *lines) for hunk, lines in zip(shown, moved, strict=True)]
    return sorted(placed, key=lambda one: one.start)


def follow_all(ranges: Iterable[Change], changes: Sequence[Change]) -> Iterator[tuple[int, int]]:
    """`follow` for many ranges, without going through every change for each."""
    starts, ends = [change.start for change in changes], [change.end for change in changes]
    shifts = [0, *itertools.accumulate(change.growth for change in changes)]
    for one in ranges:
        above = bisect.bisect_right(ends, one.start)
        start, end = follow(one.start, one.end, changes[above : bisect.bisect_left(starts, one.end)])
        yield start + shifts[above], end + shifts[above]


def merge_each(base: Lines, ours: Sequence[Change], theirs: Iterable[Change]) -> Iterator[Merge]:
    """`merge` for each of their changes alone, without going through all of ours for each."""
    starts, ends = [change.start for change in ours], [change.end for change in ours]
    shifts = [0, *itertools.accumulate(change.growth for change in ours)]
    for one in theirs:
        above = bisect.bisect_left(ends, one.start)
        near = merge(base, ours[above : bisect.bisect_right(starts, one.end)], [one])
        parts = near.changes, near.conflicts, near.shared
        yield Merge(*([change.moved(shifts[above]) for change in part] for part in parts))
