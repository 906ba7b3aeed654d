"""Hunks whose lines another review changes too. The user sees that on the hunk, before answering."""

import asyncio
import bisect
import contextlib
import itertools
from collections.abc import Iterator

from pillion.errors import PillionError
from pillion.tasks import Tasks
from pillion.text.diff import Change, follow_all
from pillion.workspace.diff_worker import changes_between
from pillion.workspace.disk import Disk
from pillion.workspace.notices import Notices
from pillion.workspace.review.model import Action, Hunk, Kind, Review, State, Status
from pillion.workspace.review.reviews import Reviews

_MAX_NAMED = 3


class Overlaps:
    def __init__(self, disk: Disk, reviews: Reviews, notices: Notices) -> None:
        self._disk = disk
        self._reviews = reviews
        self._notices = notices
        # By open review, then by the id of the other review, then by hunk: who that other is.
        self._found: dict[Review, dict[str, dict[int, str]]] = {}
        self._due: dict[Review, list[Review]] = {}
        self._is_marking = False
        self._working: asyncio.Task[None] | None = None
        self._tasks = Tasks()
        reviews.changed.connect(self._changed)

    def close(self) -> None:
        self._tasks.cancel()

    def _changed(self, review: Review) -> None:
        if self._is_marking or review.kind is Kind.CONFLICT:
            return
        was_open = review in self._found
        if review.status is Status.OPEN:
            self._found.setdefault(review, {})
        else:
            self._found.pop(review, None)
        # A review that closed before another began is part of the text that the other was made from.
        others = [
            other
            for other in self._reviews.of(review.path)
            if other is not review and other in self._found
            if was_open or review.status is Status.OPEN or review.created > other.created
        ]
        if others:
            self._due[review] = list(dict.fromkeys([*self._due.get(review, ()), *others]))
            if not self._working or self._working.done():
                self._working = self._tasks.start(self._work())

    async def _work(self) -> None:
        while self._due:
            review = next(iter(self._due))
            for other in self._due.pop(review):
                with contextlib.suppress(PillionError):
                    await self._compare(review, other)
                await asyncio.sleep(0)

    async def _compare(self, one: Review, other: Review) -> None:
        if one.action is Action.EDIT and not one.anchor.raw and one.status is not Status.OPEN:
            return  # It was read back from the store, without its text.
        pairs = list(_touching(one, other, await changes_between(one.anchor.lines, other.anchor.lines)))
        is_news = pairs and one in self._found and other in self._found and other.id not in self._found[one]
        self._mark(one, other, pairs)
        self._mark(other, one, [(theirs, ours) for ours, theirs in pairs])
        if is_news:
            self._notices.warn(
                f"{other.agent} and {one.agent} change the same lines of {self._disk.name(one.path)}.",
                f"See reviews {other.id} and {one.id} before you answer either.",
            )

    def _mark(self, review: Review, other: Review, pairs: list[tuple[Hunk, Hunk]]) -> None:
        if (found := self._found.get(review)) is None:
            return
        marks = {
            ours.index: f"{other.author(theirs)}{' (accepted)' * (theirs.state is State.ACCEPTED)}"
            for ours, theirs in pairs
        }
        if marks == found.get(other.id, {}):
            return
        found[other.id] = marks
        names: dict[int, list[str]] = {}
        for index, name in itertools.chain.from_iterable(by_hunk.items() for by_hunk in found.values()):
            names.setdefault(index, []).append(name)
        review.overlaps = {index: _remark(list(dict.fromkeys(who))) for index, who in names.items()}
        self._is_marking = True
        try:
            self._reviews.publish(review)
        finally:
            self._is_marking = False


def _remark(names: list[str]) -> str:
    more = f" and {len(names) - _MAX_NAMED} more" * (len(names) > _MAX_NAMED)
    return f"overlaps a change by {' and '.join(names[:_MAX_NAMED])}{more}"


def _standing(review: Review) -> list[Hunk]:
    """The hunks that are, or may yet be, part of the file."""
    stands = review.status in (Status.OPEN, Status.ANSWERED)
    return [hunk for hunk in review.hunks if stands and hunk.changes_lines and hunk.state is not State.REJECTED]


def _touching(one: Review, other: Review, moves: list[Change]) -> Iterator[tuple[Hunk, Hunk]]:
    """`moves` lead from the anchor of `one` to that of `other`."""
    theirs = _standing(other)
    places = [other.extent(hunk) for hunk in theirs]
    their_ends = [place.end for place in places]
    own = _standing(one)
    for ours, (start, end) in zip(own, follow_all(map(one.extent, own), moves), strict=True):
        for at in range(bisect.bisect_left(their_ends, start), len(theirs)):
            place = places[at]
            if place.start > end:
                break
            # As in a merge: neighbours are independent, but two insertions at one point have no right order.
            touches = (place.start < end and start < place.end) or start == end == place.start == place.end
            builds_on_itself = Kind.APPLIED in (one.kind, other.kind) and one.author(ours) == other.author(theirs[at])
            if touches and not builds_on_itself:
                yield ours, theirs[at]
