"""Turning captured changes into applied reviews.

Each file has one open review, of all that agents have done to it since the user last kept it. So a second change to a
file makes a review that reaches back to before the first, and supersedes the first one's review. If the earlier text
cannot be worked out, the two reviews stay open side by side.
"""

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
from pillion.workspace.review.model import Action, Hunk, Kind, Origin, Review, Source, State, Status, hunks_undone_by
from pillion.workspace.review.reviews import Reviews

_EMPTY = Text("")
_ACTION_LABELS = {Action.REPLACE: "changed", Action.CREATE: "new file", Action.DELETE: "deleted"}


@dataclass(frozen=True, slots=True)
class _Side:
    """A file before or after a change. Where there is no file, None stands in place of a side."""

    text: Text | None  # None if its bytes are not known.
    mode: int
    unknown: str = ""  # Why its bytes are not known.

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
    """Makes the reviews of captured changes, and closes the hunks that a commit or the user's editing settles."""

    def __init__(self, disk: Disk, reviews: Reviews) -> None:
        self._disk = disk
        self._reviews = reviews

    def of(self, path: Path) -> list[Review]:
        """The file's open reviews that capture made."""
        return [review for review in self._reviews.of(path) if review.is_captured]

    async def add(
        self, found: Found, source: Source, origin: Origin, *, has_room: bool, renamed_from: Path | None = None
    ) -> list[Review]:
        """Make the reviews for a change. The caller must save them, and the superseded one that comes with them."""
        before = _Side.of(found.before)
        after = _Side.of(found.after)
        if before and not has_room:
            before = _Side(None, before.mode, "the store of reviews is full")
        if renamed_from and after:
            return [self._rename_review(found.path, renamed_from, after.mode, source, origin)]
        if not found.respelled_from or not after:
            return await self._add_change(found.path, before, after, source, origin)
        self._reviews.follow_rename(found.respelled_from)
        reviews = []
        is_new_file = any(review.action is Action.CREATE for review in self.of(found.path))
        if not is_new_file:
            reviews.append(self._rename_review(found.path, found.respelled_from, after.mode, source, origin))
        if before != after:
            reviews += await self._add_change(found.path, before, after, source, origin)
        return reviews

    async def settle_covered(self, review: Review, text: Text | None, *, by_commit: bool) -> None:
        """Accept the hunks that a commit holds, or else reject those that the user has undone by hand.

        `text` is the file in that commit or on disk, or None if there is no file.
        """
        hunks = review.in_state(State.OPEN)
        if review.action is Action.EDIT and text:
            covered = await _covered_hunks(review, hunks, text, by_commit=by_commit)
        elif by_commit:
            covered = hunks if _is_wholly_committed(review, text) else []
        else:
            covered = hunks if _is_wholly_undone(review, text) else []
        covered = [hunk for hunk in covered if hunk.state is State.OPEN]  # The user may have answered during the diff.
        if covered and review.status is Status.OPEN:
            for hunk in covered:
                hunk.settle(State.ACCEPTED if by_commit else State.REJECTED)
            review.close_if_answered()
            self._reviews.save(review)

    def _rename_review(self, path: Path, old_path: Path, mode: int, source: Source, origin: Origin) -> Review:
        hunk = Hunk(1, 0, [], [], source=source, note=f"renamed from {self._disk.name(old_path)}")
        review = _captured_review(path, [hunk], Action.RENAME, None, _Side(None, mode), origin)
        review.renamed_from = old_path
        return review

    async def _add_change(
        self, path: Path, before: _Side | None, after: _Side | None, source: Source, origin: Origin
    ) -> list[Review]:
        earlier = None
        last_kept = before
        if open_reviews := self.of(path):
            is_known, without_open_hunks = await _without_open_hunks(open_reviews[-1], before)
            if is_known:
                earlier = open_reviews[-1]
                last_kept = without_open_hunks
        review = await _review_of_change(path, last_kept, after, source, origin)
        reviews = []
        if earlier:
            if review and review.action is Action.EDIT and before and before.text:
                await _credit_earlier_hunks(review, earlier, before.text)
            earlier.supersede()
            reviews.append(earlier)
        if review:
            reviews.append(review)
        return reviews


def renames(changes: list[Found], is_under_review: Callable[[Path], object]) -> Iterator[tuple[Found, Path | None]]:
    """Each change, with the file's old path if it is a rename. The deletion of that old path is then left out.

    A file that is under review moves as a deletion and a creation, which add to the reviews that are there.
    """
    deleted = {
        found.path: found.before
        for found in changes
        if found.before and not found.after and not is_under_review(found.path)
    }
    deleted_by_content = {(before.packed, before.mode): path for path, before in deleted.items() if before.data}
    moved: set[Path] = set()
    for found in changes:
        if found.after and not found.before:
            old_path = found.moved_from or deleted_by_content.get((found.after.packed, found.after.mode))
            if old_path and old_path in deleted and old_path not in moved:
                moved |= {old_path, found.path}
                yield found, old_path
    for found in changes:
        if found.path not in moved:
            yield found, None


async def _covered_hunks(review: Review, hunks: list[Hunk], text: Text, *, by_commit: bool) -> list[Hunk]:
    """Those of an edit's hunks that a commit's `text` holds, or else those that have been undone in `text`."""
    changes_since = await changes_between(review.base_text.lines, text.lines)
    line_hunks = [hunk for hunk in hunks if hunk.changes_lines]
    undo_merges = merge_each(review.base_text.lines, changes_since, (hunk.undo for hunk in line_hunks))
    merged_hunks = zip(line_hunks, undo_merges, strict=True)
    if not by_commit:
        return [hunk for hunk, merged in merged_hunks if merged.shared]
    covered = [hunk for hunk, merged in merged_hunks if merged.changes]  # A hunk that can be undone is there.
    if text == review.base_text:
        covered += [hunk for hunk in hunks if not hunk.changes_lines]
    return covered


def _is_wholly_committed(review: Review, committed: Text | None) -> bool:
    if review.undo_blocker or review.renamed_from:
        return True  # There is no text to compare, so any commit of the file counts.
    if review.action is Action.DELETE:
        return committed is None
    return committed == review.base_text


def _is_wholly_undone(review: Review, on_disk: Text | None) -> bool:
    if review.action is Action.CREATE and not review.path.exists():
        return True
    return on_disk is not None and on_disk == review.original_text and review.action is not Action.RENAME


async def _without_open_hunks(review: Review, current: _Side | None) -> tuple[bool, _Side | None]:
    """Whether the file without the review's open hunks can be worked out, and that file."""
    hunks = review.in_state(State.OPEN)
    if review.undo_blocker or review.action is Action.RENAME or (current and current.text is None):
        return False, None
    if len(hunks) == len(review.hunks) and _is_as_reviewed(review, current):
        if review.action is Action.CREATE:
            return True, None
        mode_before, mode_after = review.modes
        if current and current.mode != mode_after:
            return True, _Side(review.original_text, current.mode)  # The user has changed the mode since.
        return True, _Side(review.original_text, mode_before)
    if review.action is not Action.EDIT or not current or not current.text:
        return False, None
    if not all(hunk.changes_lines for hunk in hunks):
        return False, None
    changes_since = await changes_between(review.base_text.lines, current.text.lines)
    merged = merge(review.base_text.lines, changes_since, [hunk.undo for hunk in hunks])
    return not merged.conflicts, _Side(current.text.changed(merged.changes), current.mode)


def _is_as_reviewed(review: Review, current: _Side | None) -> bool:
    if current is None:
        return review.action is Action.DELETE
    return current.text == review.base_text


async def _review_of_change(
    path: Path, before: _Side | None, after: _Side | None, source: Source, origin: Origin
) -> Review | None:
    """The review of the change from `before` to `after`, or None if they are known to be the same."""
    if before == after and (before is None or before.text is not None):
        return None
    if before and after and before.text and after.text and before.is_text and after.is_text:
        changes = await changes_between(before.text.lines, after.text.lines)
        hunks = hunks_undone_by(after.text.lines, inverse(before.text.lines, changes))
        if not after.text.has_form_of(before.text) or (not changes and before.text != after.text):
            hunks.append(Hunk(len(hunks) + 1, 0, [], [], is_line_ending_change=True))
        if before.mode != after.mode:
            note = f"mode {before.mode:o} to {after.mode:o}"
            hunks.append(Hunk(len(hunks) + 1, 0, [], [], is_mode_change=True, note=note))
        for hunk in hunks:
            hunk.source = source
        return _captured_review(path, hunks, Action.EDIT, before, after, origin)
    if before and after:
        action = Action.REPLACE
    elif after:
        action = Action.CREATE
    else:
        action = Action.DELETE
    sides = [side for side in (before, after) if side]
    if all(side.is_text for side in sides):
        hunk = Hunk(1, 0, _text_or_empty(before).lines, _text_or_empty(after).lines, source=source)
        return _captured_review(path, [hunk], action, before, after, origin)
    undo_blocker = next((side.unknown for side in sides if side.text is None), "")
    label = _ACTION_LABELS[action]
    note = f"{label}; cannot be undone: {undo_blocker}" if undo_blocker else f"{label}, binary; can be undone"
    review = _captured_review(path, [Hunk(1, 0, [], [], source=source, note=note)], action, before, after, origin)
    review.undo_blocker = undo_blocker
    return review


def _text_or_empty(side: _Side | None) -> Text:
    return side.text if side and side.text else _EMPTY


def _captured_review(
    path: Path, hunks: list[Hunk], action: Action, before: _Side | None, after: _Side | None, origin: Origin
) -> Review:
    assert hunks[0].source
    return Review(
        path,
        hunks[0].source.agent,
        Kind.APPLIED,
        _text_or_empty(after),
        hunks,
        action,
        original_text=before.text if before else None,
        is_captured=True,
        modes=(before.mode if before else 0, after.mode if after else 0),
        made_in=origin,
    )


async def _credit_earlier_hunks(review: Review, earlier: Review, before: Text) -> None:
    """Credit the hunks that `review` takes over from `earlier`. `before` is the file before the latest change.

    A hunk that the latest change did not touch still belongs to whoever wrote it. One that it did touch names the other
    agents whose changes it includes.
    """
    latest_changes = inverse(before.lines, await changes_between(before.lines, review.base_text.lines))
    moves = await changes_between(earlier.base_text.lines, review.base_text.lines)
    earlier_hunks = [hunk for hunk in earlier.in_state(State.OPEN) if hunk.changes_lines]
    earlier_places = list(follow_all((hunk.undo for hunk in earlier_hunks), moves))
    latest_places = [(change.start, change.end) for change in latest_changes]
    for hunk in review.hunks:
        absorbed = earlier_hunks[_touching(hunk, earlier_places)] if hunk.changes_lines else []
        if absorbed and not latest_places[_touching(hunk, latest_places)]:
            hunk.source = absorbed[0].source
        hunk.includes = " and ".join(_other_authors(hunk, absorbed))
    review.agent = ", ".join(dict.fromkeys(hunk.source.agent for hunk in review.hunks if hunk.source))


def _other_authors(hunk: Hunk, absorbed: list[Hunk]) -> list[str]:
    """The agents, other than the hunk's own, that have a share in the `absorbed` hunks."""
    if hunk.source is None:
        return []
    names = []
    for earlier in absorbed:
        if earlier.source:
            names += [earlier.source.agent, *earlier.includes.split(" and ")]
    return [name for name in dict.fromkeys(names) if name and name != hunk.source.agent]


def _touching(hunk: Hunk, places: list[tuple[int, int]]) -> slice:
    """Which of `places`, which are line ranges in order, meet the hunk's lines."""
    first = bisect.bisect_left(places, hunk.start, key=lambda place: place[1])
    end = bisect.bisect_right(places, hunk.undo.end, key=lambda place: place[0])
    return slice(first, end)
