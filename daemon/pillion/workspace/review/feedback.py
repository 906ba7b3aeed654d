"""What an agent is told, with its next prompt, of the user's answers to its changes."""

from collections.abc import Callable, Iterable
from pathlib import Path

from pillion.text.content import well_formed
from pillion.workspace.review.model import Hunk, Kind, Review, State
from pillion.workspace.review.reviews import Reviews

_MAX_LENGTH = 9000  # Claude Code cuts a hook's output at 10,000 characters.
_MAX_QUOTED = 12


def take_feedback(reviews: Reviews, session: str, is_allowed: Callable[[Path], bool]) -> str:
    """Describe the answers that a session has not been told of, and mark them as sent.

    An answer about a file that the agent may not see is marked too, but not even the file's name is given.
    """
    to_describe = []
    for review in reviews.with_unsent_feedback():
        hunks = [
            hunk for hunk in review.hunks if hunk.needs_feedback and hunk.source and hunk.source.session == session
        ]
        if not hunks:
            continue
        if not review.is_private and is_allowed(review.path) and is_allowed(review.renamed_from or review.path):
            to_describe += [(review, hunk) for hunk in hunks]
        for hunk in hunks:
            hunk.feedback_sent = True
        reviews.save(review)
    description = describe_verdicts(to_describe)
    if not description:
        return ""
    return f"The user has reviewed your earlier changes. Do not redo what they refused.\n{description}"


def describe_verdicts(hunks: Iterable[tuple[Review, Hunk]]) -> str:
    """Describe each hunk's answer for a model. Those that do not fit are only counted."""
    description = ""
    left_out = 0
    for review, hunk in hunks:
        entry = _describe(review, hunk)
        if len(description) + len(entry) < _MAX_LENGTH:
            description += entry
        else:
            left_out += 1
    if left_out:
        description += f"\n{left_out} more are not listed. Read files again before you rely on them.\n"
    return well_formed(description)


def _describe(review: Review, hunk: Hunk) -> str:
    if hunk.state is State.REJECTED:
        answer = "undid this change" if review.kind is Kind.APPLIED else "refused this change"
    else:
        answer = "kept this change" if hunk.original is None else "rewrote your change to this"
    old, new = review.sides(hunk)
    effect = review.effect(hunk)
    remark = f" ({effect})" if effect and hunk.original is None else ""
    lines = [f"{review.path}, line {hunk.start + 1}: they {answer}{remark}."]
    lines += [f"-{line[:200]}" for line in old[:_MAX_QUOTED]]
    lines += [f"+{line[:200]}" for line in new[:_MAX_QUOTED]]
    if hunk.reason:
        lines.append(f"They said: {hunk.reason[:1000]}")
    return "\n" + "\n".join(lines) + "\n"
