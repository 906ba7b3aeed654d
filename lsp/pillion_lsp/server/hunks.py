"""Hunks in plain LSP: a diagnostic, a hover, lenses and code actions for each."""

from collections.abc import Iterator, Sequence

from lsprotocol import types

from pillion.text.display import changed_words, count, fenced, printable
from pillion.workspace.review.answers import Choice
from pillion.workspace.review.model import Hunk, Kind, Review, State
from pillion.workspace.review.placement import PlacedHunk
from pillion_lsp.protocol import messages

SOURCE = "pillion"
DISK_SOURCE = "pillion-disk"
_DECIDED_SOURCE = "pillion-decided"
SOURCES = frozenset((SOURCE, DISK_SOURCE, _DECIDED_SOURCE))
_LINES_IN_DIAGNOSTIC = 20
_LINES_IN_HOVER = 200
_MAX_LINE_LENGTH = 400

_VERBS = {Kind.PROPOSED: "proposes", Kind.APPLIED: "wrote", Kind.CONFLICT: "conflicts with your lines"}
_MEANINGS = {
    Kind.PROPOSED: ("", ""),
    Kind.APPLIED: (": keep it", ": undo it"),
    Kind.CONFLICT: (": take theirs", ": keep mine"),
}


def heading(review: Review, hunk: Hunk) -> str:
    notes = [f"{hunk.index} of {len(review.hunks)}", review.remark(hunk)]
    notes.append("" if hunk.state is State.OPEN else hunk.state)
    return f"{review.author(hunk)} {_VERBS[review.kind]} ({', '.join(filter(None, [*notes, _prompt(review, hunk)]))})"


def _prompt(review: Review, hunk: Hunk) -> str:
    prompt = hunk.source.prompt if hunk.source and review.kind is Kind.APPLIED else ""
    return prompt and f"for “{prompt[:30]}{'…' * (len(prompt) > 30)}”"


def diagnostic(review: Review, hunk: Hunk, where: types.Range) -> types.Diagnostic:
    """The buffer shows one side of the hunk, so the message shows the other."""
    if hunk.state is not State.OPEN:
        return types.Diagnostic(where, heading(review, hunk), types.DiagnosticSeverity.Hint, source=_DECIDED_SOURCE)
    old, new = review.sides(hunk)
    shows_old = bool(old) if review.kind is Kind.APPLIED else not new
    lines = _signed("-", old, _LINES_IN_DIAGNOSTIC) if shows_old else _signed("+", new, _LINES_IN_DIAGNOSTIC)
    severity = types.DiagnosticSeverity.Information
    if review.kind is not Kind.PROPOSED:
        severity = types.DiagnosticSeverity.Warning
    return types.Diagnostic(where, "\n".join([heading(review, hunk), *lines]), severity, source=SOURCE)


def for_plugin(placed: PlacedHunk) -> dict[str, object]:
    """Enough to draw a hunk. Long ones are cut, and `pillion/text` has the rest."""
    review, hunk = placed.review, placed.hunk
    old, new = review.sides(hunk)
    shown = [
        [printable(line[:_MAX_LINE_LENGTH]) + "…" * (len(line) > _MAX_LINE_LENGTH) for line in side[:_LINES_IN_HOVER]]
        for side in (old, new)
    ]
    pieces = changed_words(*shown)
    return {
        "review": review.id,
        "index": hunk.index,
        "count": len(review.hunks),
        "agent": review.author(hunk),
        "kind": review.kind,
        "state": hunk.state,
        "remark": ", ".join(filter(None, (review.remark(hunk), _prompt(review, hunk)))),
        "editable": review.is_editable,
        "start": placed.start,
        "end": placed.start if not (new if review.kind is Kind.APPLIED else old) else placed.end,
        "old": pieces[0],
        "new": pieces[1],
        "oldCount": len(old),
        "newCount": len(new),
    }


def hover(review: Review, hunk: Hunk) -> str:
    old, new = review.sides(hunk)
    text = "\n".join([heading(review, hunk), *_signed("-", old, _LINES_IN_HOVER), *_signed("+", new, _LINES_IN_HOVER)])
    return fenced(text, "diff")


def hunk_commands(review: Review, hunk: Hunk) -> Iterator[types.Command]:
    def command(title: str, choice: Choice) -> types.Command:
        return types.Command(title, messages.ANSWER_COMMAND, arguments=[review.id, choice, hunk.index, hunk.state])

    which = f"hunk {hunk.index} of {len(review.hunks)}"
    accepting, rejecting = _MEANINGS[review.kind] if hunk.state is State.OPEN else (f" (now {hunk.state})",) * 2
    if hunk.state is not State.ACCEPTED:
        yield command(f"Accept {which}{accepting}", Choice.ACCEPT)
    if hunk.state is not State.REJECTED:
        yield command(f"Reject {which}{rejecting}", Choice.REJECT)
    if review.kind is Kind.CONFLICT:
        yield command("Keep both", Choice.BOTH)


def review_commands(reviews: Sequence[Review]) -> Iterator[types.Command]:
    """A conflict gets none of these, since one key should not replace the user's lines unseen."""
    for review in reviews:
        if review.kind is not Kind.CONFLICT:
            waiting = review.in_state(State.OPEN)
            shared = sum(hunk.index in review.overlaps for hunk in waiting)
            left = f"({count(len(waiting), 'hunk')} from {review.agent}{f', {shared} overlapping' * bool(shared)})"
            for verb, choice in (("Accept", Choice.ACCEPT), ("Reject", Choice.REJECT)):
                yield types.Command(f"{verb} all {left}", messages.ANSWER_COMMAND, arguments=[review.id, choice])


def _signed(sign: str, lines: list[str], most: int) -> list[str]:
    shown = [
        f"{sign} {printable(line[:_MAX_LINE_LENGTH])}{'…' * (len(line) > _MAX_LINE_LENGTH)}" for line in lines[:most]
    ]
    if len(lines) > most:
        shown.append(f"… and {count(len(lines) - most, 'more line')}: see `pillion review`")
    return shown
