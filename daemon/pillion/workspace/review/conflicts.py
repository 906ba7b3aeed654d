"""Turning a clash between a buffer and the disk into a review."""

import bisect
from dataclasses import replace

from pillion.text.content import UTF8, Text
from pillion.text.diff import follow_all, quick_diff
from pillion.workspace.buffers.buffer_sync import MergeConflict
from pillion.workspace.disk import Disk
from pillion.workspace.notices import Notices
from pillion.workspace.review.model import Kind, Review, State, Status, hunks_making
from pillion.workspace.review.reviews import Reviews


def open_conflict(reviews: Reviews, notices: Notices, disk: Disk, clash: MergeConflict, author: str) -> None:
    path = clash.document.path
    assert path
    if clash.source:
        clash = replace(clash, source=disk.decoded(path, clash.source))
    outdated = [review for review in reviews.of(path) if _supersedes(clash, review)]
    review = Review(
        path, author, Kind.CONFLICT, Text("\n".join(clash.lines)), hunks_making(clash.lines, clash.conflicts)
    )
    review.document, review.original_text = clash.document, clash.form
    review.file_encoding = clash.document.encoding or UTF8
    if not reviews.save_or_retry(review):
        return
    for earlier in outdated:
        earlier.status = Status.WITHDRAWN
        reviews.save(earlier)
    cause = "Your save replaced text on disk" if clash.saved_over else "Lines that you typed in changed on disk"
    advice = (
        "Answer it before Pillion stops: this file's text is never stored"
        if review.is_private
        else "See `pillion review`"
    )
    notices.warn(f"Conflict in {disk.name(path)}: both sides are kept.", f"{cause}. {advice}.")


def _supersedes(clash: MergeConflict, review: Review) -> bool:
    """Whether the disk has changed again in every place that an earlier conflict is about."""
    if review.document is not clash.document or review.is_private or clash.earlier is None:
        return False
    hunks, typing = review.in_state(State.OPEN), quick_diff(review.anchor.lines, clash.lines)
    # If its lines had left the disk before this change, a save replaced them, and the review has their only copy.
    if typing is None or not set(clash.earlier).issuperset(line for hunk in hunks for line in hunk.new):
        return False
    # Those that are still on disk must be in the new conflict, since the buffer's base counts them as dealt with.
    on_disk = set(clash.source.lines if clash.source else ()).difference(clash.lines)
    still_held = {line for change in clash.conflicts for line in change.lines}
    if any(line in on_disk and line not in still_held for hunk in hunks for line in hunk.new):
        return False
    starts = [new.start for new in clash.conflicts]
    return all(
        (after := bisect.bisect_right(starts, start)) and end <= clash.conflicts[after - 1].end
        for start, end in follow_all((hunk.change for hunk in hunks), typing)
    )
