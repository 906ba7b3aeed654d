"""A review as styled lines, for the full screen and for `review show` alike."""

from collections.abc import Iterator
from typing import Any

from pillion.output import Styled
from pillion.text.display import Piece, changed_words, count, printable

Line = list[Styled]
Report = dict[str, Any]

_STATES = {"open": "yellow", "accepted": "green", "rejected": "red"}
_KINDS = {
    "proposed": "proposed by {agent}",
    "applied": "written by {agent}: accept keeps, reject undoes",
    "conflict": "conflict: - is yours, + is from {agent}",
}


def title(review: Report) -> Line:
    about = _KINDS[review["kind"]].format(agent=review["agent"])
    closed = "" if review["status"] == "open" else f", {review['status']}"
    return [("bold", review["name"]), ("", f"  {about}"), ("dim", f"  review {review['id']}{closed}")]


def tally(review: Report) -> str:
    states = [hunk["state"] for hunk in review["hunks"]]
    counts = ", ".join(f"{states.count(state)} {state}" for state in _STATES if state in states)
    return f"{count(len(states), 'hunk')}: {counts}"


def hunk_lines(review: Report, hunk: Report) -> Iterator[Line]:
    notes = "".join(f"  {note}" for note in (hunk["remark"], hunk["reason"] and f"“{hunk['reason']}”") if note)
    notes += f"  on {hunk['by']}" if hunk.get("by") else ""
    where = f"hunk {hunk['index']} of {len(review['hunks'])}, line {hunk['line']}  "
    yield [("cyan", where), (_STATES[hunk["state"]], hunk["state"]), ("", notes)]
    if review["kind"] == "applied" and hunk["turn"]:
        yield [("dim", f"{hunk['agent']}, turn {hunk['turn']}: {hunk['prompt']}")]
    first = hunk["line"]
    removed, added = changed_words(hunk["old"], hunk["new"])
    is_applied = review["kind"] == "applied"
    for offset, line in enumerate(hunk["above"], start=-len(hunk["above"])):
        yield _line(first + offset, " ", "", [(line, False)])
    for offset, pieces in enumerate(removed):
        yield _line(None if is_applied else first + offset, "-", "red", pieces)
    for offset, pieces in enumerate(added):
        yield _line(first + offset if is_applied else None, "+", "green", pieces)
    for offset, line in enumerate(hunk["below"], start=len(added if is_applied else removed)):
        yield _line(first + offset, " ", "", [(line, False)])


def _line(number: int | None, sign: str, colour: str, pieces: list[Piece]) -> Line:
    words = [(f"{colour} reverse" if changed else colour, printable(text)) for text, changed in pieces]
    return [("dim", f"{number or '':>5} "), (colour, f"{sign} "), *words]
