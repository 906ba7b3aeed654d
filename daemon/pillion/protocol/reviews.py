"""Reviews and their hunks, as the `reviews/` methods return them.

A review comes with the text of its hunks (`ReviewWithText`) or without (`ReviewReport`).
"""

from typing import Literal, NotRequired, TypedDict

ReviewKind = Literal["proposed", "applied", "conflict"]
ReviewStatus = Literal["open", "answered", "withdrawn", "superseded"]
ReviewAction = Literal["edit", "create", "delete", "rename", "replace"]
HunkState = Literal["open", "accepted", "rejected"]
ReviewChoice = Literal["accept", "reject", "both"]


class WordPiece(TypedDict):
    """A stretch of one line. A line's pieces join up to the whole line."""

    text: str
    changed: bool


class ChangedWords(TypedDict):
    """Each of a hunk's old and new lines, split where its words differ from the other side's."""

    old: list[list[WordPiece]]
    new: list[list[WordPiece]]


class HunkReport(TypedDict):
    """One hunk, without its lines."""

    index: int  # Hunks and lines are both numbered from 1.
    state: HunkState
    line: int
    reason: str  # What the user said when answering.
    by: str  # The device or remote client that answered, if one did.
    agent: str
    prompt: str  # The prompt that led to the change, if it is known.
    turn: str
    remark: str  # Such as "new file" or "edited by you".
    words: NotRequired[ChangedWords]  # Only if `reviews/show` was asked for them, and some word is marked.


class HunkWithText(HunkReport):
    """One hunk, with its lines and a few lines on either side."""

    old: list[str]
    new: list[str]
    above: list[str]
    below: list[str]
    editable: bool


class ReviewHeader(TypedDict):
    """The fields of a review other than its hunks."""

    id: str
    path: str
    name: str
    agent: str
    kind: ReviewKind
    status: ReviewStatus
    action: ReviewAction
    undoable: bool
    digest: NotRequired[str]  # For a device: a hash of what accepting would write, to send back with an answer.
    withheld: NotRequired[bool]  # For a device: the review involves a denied or secret file, so it has no hunks.


class ReviewReport(ReviewHeader):
    """A review as `reviews/list` and `reviews/redo` return it."""

    hunks: list[HunkReport]


class ReviewWithText(ReviewHeader):
    """A review as `reviews/show`, `reviews/next` and `reviews/edit` return it."""

    hunks: list[HunkWithText]


class AnsweredReview(ReviewReport):
    """The result of `reviews/answer`."""

    was: NotRequired[HunkState | None]  # The hunk's earlier state, if the answer named one. A device is not sent it.
