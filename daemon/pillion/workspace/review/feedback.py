"""What an agent is told, with its next prompt, of the user's verdicts on its changes."""

from collections.abc import Callable, Iterable
from pathlib import Path

from pillion.text.content import well_formed
from pillion.workspace.review.model import Hunk, Kind, Review, State
from pillion.workspace.review.reviews import Reviews

_MAX_LENGTH = 9000  # Claude Code cuts a hook's output at 10,000 characters.
_MAX_QUOTED = 12


def take_feedback(reviews: Reviews, session: str, is_allowed: Callable[[Path], bool]) -> str:
    """Each verdict is told once. One on a file that the agent may not see is dropped, name and all."""
    news = []
    for review in reviews.with_unsent_feedback():
        hunks = [
            hunk for hunk in review.hunks if hunk.needs_feedback and hunk.source and hunk.source.session == session
        ]
        if hunks and not review.is_private and is_allowed(review.path) and is_allowed(review.origin or review.path):
            news += [(review, hunk) for hunk in hunks]
        for hunk in hunks:
            hunk.feedback_sent = True
        if hunks:
            reviews.save(review)
    told = describe_verdicts(news)
    return told and f"The user has reviewed your earlier changes. Do not redo what they refused.\n{told}"


def describe_verdicts(hunks: Iterable[tuple[Review, Hunk]]) -> str:
    told, left_out = "", 0
    for text in (_describe(review, hunk) for review, hunk in hunks):
        fits = len(told) + len(text) < _MAX_LENGTH
        told, left_out = told + text * fits, left_out + (not fits)
    more = f"\n{left_out} more are not listed. Read files again before you rely on them.\n" * bool(left_out)
    return well_formed(told + more)


def _describe(review: Review, hunk: Hunk) -> str:
    if hunk.state is State.REJECTED:
        verdict = "undid this change" if review.kind is Kind.APPLIED else "refused this change"
    else:
        verdict = "kept this change" if hunk.original is None else "rewrote your change to this"
    old, new = review.sides(hunk)
    remark = f" ({review.effect(hunk)})" if review.effect(hunk) and hunk.original is None else ""
    lines = [f"{review.path}, line {hunk.start + 1}: they {verdict}{remark}."]
    lines += [f"{sign}{line[:200]}" for sign, side in (("-", old), ("+", new)) for line in side[:_MAX_QUOTED]]
    return "\n" + "\n".join([*lines, *[f"They said: {hunk.reason[:1000]}"] * bool(hunk.reason)]) + "\n"
