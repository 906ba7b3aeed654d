"""One applied review for each file: all that agents have done to it since the user last kept it."""

import bisect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from pillion import limits
from pillion.text.content import Text
from pillion.text.diff import follow_all, inverse
from pillion.text.merge import merge, merge_each
from pillion.workspace.diff_worker import changes_between
from pillion.workspace.disk import Disk
from pillion.workspace.history.baseline import Found, Version
from pillion.workspace.review.model import Action, Hunk, Kind, Review, Source, State, Status, hunks_undone_by
from pillion.workspace.review.reviews import Reviews

_NOTHING = Text("")


@dataclass(frozen=True, slots=True)
class _Side:
    text: Text | None  # None if its bytes are not known.
    mode: int
    unknown: str = ""

    @classmethod
    def of(cls, version: Version | None) -> "_Side | None":
        if version is None:
            return None
        data = version.data
        return cls(None if data is None else Text.of(data), version.mode, version.unknown)

    @property
    def is_text(self) -> bool:
        return self.text is not None and "\0" not in self.text.raw[: limits.BINARY_PROBE_BYTES]


class AppliedReviews:
    def __init__(self, disk: Disk, reviews: Reviews) -> None:
        self._disk = disk
        self._reviews = reviews

    def of(self, path: Path) -> list[Review]:
        return [review for review in self._reviews.of(path) if review.is_captured]

    async def add(
        self, found: Found, source: Source, *, has_room: bool, renamed_from: Path | None = None
    ) -> list[Review]:
        """The reviews to save: the new one, and the one that it takes over from."""
        before, after = _Side.of(found.before), _Side.of(found.after)
        if before and not has_room:
            before = _Side(None, before.mode, "the store of reviews is full")
        if renamed_from and after:
            return [self._rename(found.path, renamed_from, after.mode, source)]
        if not found.respelled_from or not after:
            return await self._add_change(found, before, after, source)
        self._reviews.follow_rename(found.respelled_from)
        is_new_file = any(review.action is Action.CREATE for review in self.of(found.path))
        renames = [] if is_new_file else [self._rename(found.path, found.respelled_from, after.mode, source)]
        return renames if before == after else renames + await self._add_change(found, before, after, source)

    def _rename(self, path: Path, origin: Path, mode: int, source: Source) -> Review:
        hunk = Hunk(1, 0, [], [], source=source, note=f"renamed from {self._disk.name(origin)}")
        return _review(path, [hunk], Action.RENAME, None, _Side(None, mode), origin=origin)

    async def _add_change(
        self, found: Found, before: _Side | None, after: _Side | None, source: Source
    ) -> list[Review]:
        kept, earlier = before, next(reversed(self.of(found.path)), None)
        if earlier:
            can_add, kept = await _last_kept(earlier, before)
            kept, earlier = (kept, earlier) if can_add else (before, None)
        review = await _compare(found.path, kept, after, source)
        if earlier and review and review.action is Action.EDIT and before and before.text:
            await _credit_earlier_hunks(review, earlier, before.text)
        if earlier and earlier.status is Status.OPEN:
            earlier.status = Status.SUPERSEDED
        return [one for one in (earlier, review) if one]

    async def settle_covered(self, review: Review, now: Text | None, *, by_commit: bool) -> None:
        """Close the hunks that a commit holds, or that the user has undone by hand. `now` is that text."""
        hunks = review.in_state(State.OPEN)
        if review.action is Action.EDIT and now:
            since = await changes_between(review.anchor.lines, now.lines)
            of_lines = [hunk for hunk in hunks if hunk.changes_lines]
            merges = zip(of_lines, merge_each(review.anchor.lines, since, (one.undo for one in of_lines)), strict=True)
            covered = [hunk for hunk, merged in merges if (merged.changes if by_commit else merged.shared)]
            covered += [hunk for hunk in hunks if not hunk.changes_lines] * (by_commit and now == review.anchor)
        elif by_commit:
            covered = hunks * (
                bool(review.obstacle or review.origin)
                or now == (None if review.action is Action.DELETE else review.anchor)
            )
        else:
            is_gone = review.action is Action.CREATE and not review.path.exists()
            covered = hunks * (
                is_gone or (now is not None and now == review.original_text and review.action is not Action.RENAME)
            )
        covered = [hunk for hunk in covered if hunk.state is State.OPEN]
        if covered and review.status is Status.OPEN:
            for hunk in covered:
                hunk.state = State.ACCEPTED if by_commit else State.REJECTED
            review.status = Status.OPEN if review.in_state(State.OPEN) else Status.ANSWERED
            self._reviews.save(review)


def renames(changes: list[Found], is_under_review: Callable[[Path], object]) -> Iterator[tuple[Found, Path | None]]:
    """The changes, with each deletion folded into the file's arrival elsewhere.

    A file that is under review moves as a deletion and a creation, which add to what is there.
    """
    gone = {one.path: one.before for one in changes if one.before and not one.after and not is_under_review(one.path)}
    by_content = {(before.packed, before.mode): path for path, before in gone.items() if before.data}
    moved: set[Path] = set()
    for one in changes:
        if one.after and not one.before:
            origin = one.moved_from or by_content.get((one.after.packed, one.after.mode))
            if origin and origin in gone and origin not in moved:
                moved |= {origin, one.path}
                yield one, origin
    yield from ((one, None) for one in changes if one.path not in moved)


async def _last_kept(review: Review, now: _Side | None) -> tuple[bool, _Side | None]:
    """The file without the review's open hunks, if that can be said."""
    hunks = review.in_state(State.OPEN)
    if review.obstacle or review.action is Action.RENAME or (now and now.text is None):
        return False, None
    if len(hunks) == len(review.hunks) and (now.text == review.anchor if now else review.action is Action.DELETE):
        mode = review.modes[0] if not now or now.mode == review.modes[1] else now.mode
        return True, None if review.action is Action.CREATE else _Side(review.original_text, mode)
    if review.action is not Action.EDIT or not now or not now.text or any(not hunk.changes_lines for hunk in hunks):
        return False, None
    since = await changes_between(review.anchor.lines, now.text.lines)
    merged = merge(review.anchor.lines, since, [hunk.undo for hunk in hunks])
    return not merged.conflicts, _Side(now.text.changed(merged.changes), now.mode)


async def _compare(path: Path, before: _Side | None, after: _Side | None, source: Source) -> Review | None:
    if before == after and (before is None or before.text is not None):
        return None
    if before and after and before.text and after.text and before.is_text and after.is_text:
        changes = await changes_between(before.text.lines, after.text.lines)
        hunks = hunks_undone_by(after.text.lines, inverse(before.text.lines, changes))
        if not after.text.has_form_of(before.text) or (not changes and before.text != after.text):
            hunks.append(Hunk(len(hunks) + 1, 0, [], [], is_line_ending_change=True))
        if before.mode != after.mode:
            hunks.append(
                Hunk(len(hunks) + 1, 0, [], [], is_mode_change=True, note=f"mode {before.mode:o} to {after.mode:o}")
            )
        for hunk in hunks:
            hunk.source = source
        return _review(path, hunks, Action.EDIT, before, after)
    action = Action.REPLACE if before and after else Action.CREATE if after else Action.DELETE
    sides = [side for side in (before, after) if side]
    if all(side.is_text for side in sides):
        old, new = ((side.text if side and side.text else _NOTHING).lines for side in (before, after))
        return _review(path, [Hunk(1, 0, old, new, source=source)], action, before, after)
    obstacle = next((side.unknown for side in sides if side.text is None), "")
    what = {Action.REPLACE: "changed", Action.CREATE: "new file", Action.DELETE: "deleted"}[action]
    note = f"{what}; cannot be undone: {obstacle}" if obstacle else f"{what}, binary; can be undone"
    review = _review(path, [Hunk(1, 0, [], [], source=source, note=note)], action, before, after)
    review.obstacle = obstacle
    return review


def _review(
    path: Path, hunks: list[Hunk], action: Action, before: _Side | None, after: _Side | None, origin: Path | None = None
) -> Review:
    assert hunks[0].source
    anchor, modes = (after and after.text) or _NOTHING, (before.mode if before else 0, after.mode if after else 0)
    review = Review(path, hunks[0].source.agent, Kind.APPLIED, anchor, hunks, action, before.text if before else None)
    review.is_captured, review.modes, review.origin = True, modes, origin
    return review


async def _credit_earlier_hunks(review: Review, earlier: Review, before: Text) -> None:
    """A hunk that this change did not touch still belongs to whoever wrote it."""
    fresh = inverse(before.lines, await changes_between(before.lines, review.anchor.lines))
    moves = await changes_between(earlier.anchor.lines, review.anchor.lines)
    standing = [one for one in earlier.in_state(State.OPEN) if one.changes_lines]
    places = list(follow_all((one.undo for one in standing), moves))
    changed = [(change.start, change.end) for change in fresh]
    for hunk in review.hunks:
        under = standing[_touching(hunk, places)] if hunk.changes_lines else []
        if under and not changed[_touching(hunk, changed)]:
            hunk.source = under[0].source
        names = [name for one in under if one.source for name in (one.source.agent, *one.includes.split(" and "))]
        others = [name for name in dict.fromkeys(names) if name and hunk.source and name != hunk.source.agent]
        hunk.includes = " and ".join(others)
    review.agent = ", ".join(dict.fromkeys(hunk.source.agent for hunk in review.hunks if hunk.source))


def _touching(hunk: Hunk, places: list[tuple[int, int]]) -> slice:
    """Which of `places`, which are in order, meet the hunk's lines."""
    first = bisect.bisect_left(places, hunk.start, key=lambda place: place[1])
    return slice(first, bisect.bisect_right(places, hunk.undo.end, key=lambda place: place[0]))
