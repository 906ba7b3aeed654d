"""Where hunks are in a buffer that has been typed in since."""

from dataclasses import dataclass
from pathlib import Path

from pillion.text.diff import follow_all
from pillion.workspace.buffers.decoding import decoded_for
from pillion.workspace.buffers.document import Document
from pillion.workspace.diff_worker import changes_between
from pillion.workspace.review.model import Hunk, Kind, Review, State
from pillion.workspace.review.reviews import Reviews


@dataclass(frozen=True, slots=True)
class PlacedHunk:
    review: Review
    hunk: Hunk
    start: int
    end: int  # Equal to `start` where the hunk covers no line of the buffer.

    def lines(self, document: Document) -> tuple[int, int]:
        """The first and last line that stand for the hunk. One between two lines takes the line above."""
        limit = max(len(document.buffer) - 1 - (not document.buffer.line(len(document.buffer) - 1)), 0)
        last = min(max(self.end - 1, 0), limit)
        return min(self.start, last), last


def place_unopened(reviews: Reviews, path: Path | None) -> list[PlacedHunk]:
    """The open hunks of a file that is in no buffer."""
    return [
        PlacedHunk(review, hunk, hunk.start, review.extent(hunk).end)
        for review in reviews.of(path)
        for hunk in review.in_state(State.OPEN)
    ]


async def place(reviews: Reviews, document: Document) -> list[PlacedHunk]:
    """The hunks to show in a document, from the top."""
    placed = []
    for review in reviews.of(document.path):
        anchor = review.anchor
        if not anchor.is_utf8 and anchor.encoding != document.encoding:
            anchor = decoded_for(document, anchor.undecoded()) or anchor
        typing = await changes_between(anchor.lines, anchor.recognise(document.buffer.lines))
        shown = [hunk for hunk in review.hunks if hunk.state is State.OPEN or review.kind is Kind.PROPOSED]
        moved = follow_all(map(review.extent, shown), typing)
        placed += [PlacedHunk(review, hunk, *lines) for hunk, lines in zip(shown, moved, strict=True)]
    return sorted(placed, key=lambda one: one.start)
