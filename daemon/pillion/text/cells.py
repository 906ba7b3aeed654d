"""A change to a notebook's JSON, as a change to the source of its cells."""

import bisect
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from pillion.text.content import Text
from pillion.text.diff import Change, Lines, apply
from pillion.text.notebook import Cell, Malformed, Notebook

_MAX_PARSED = 40_000_000  # Characters, over all the hunks of a review. Past it they are shown as JSON.
_OF_A_RUN = ("outputs", "execution_count")

_Key = tuple[int, int, tuple[str, ...], bool]
_described: WeakKeyDictionary[Text, dict[_Key, "CellChange | None"]] = WeakKeyDictionary()


@dataclass(frozen=True, slots=True)
class CellChange:
    old: Lines
    new: Lines
    remark: str


def by_cell(lines: Lines, changes: Sequence[Change]) -> list[Change]:
    """Changes to one cell become one, since its source and its outputs stand or fall together."""
    if len(changes) < 2 or not (notebook := _parsed(lines)):
        return list(changes)
    after = _parsed(apply(lines, changes))
    is_one = bool(after and _compare(notebook, after))  # Among like cells, a diff may part a single one anywhere.
    offsets = list(itertools.accumulate((len(line) + 1 for line in lines), initial=0))
    edges = [edge for cell in notebook.cells for edge in (cell.start, cell.end)]
    made = []
    for _, group in itertools.groupby(changes, lambda change: is_one or bisect.bisect(edges, offsets[change.start])):
        start, end = (some := list(group))[0].start, some[-1].end
        within = [Change(one.start - start, one.end - start, one.lines) for one in some]
        made.append(Change(start, end, apply(lines[start:end], within)))
    return made


def describe(text: Text, change: Change, *, undoes: bool, among: int) -> CellChange | None:
    """None unless cells' source tells the whole story. With `undoes`, `text` is the newer side."""
    if len(text.raw) * among > _MAX_PARSED:
        return None
    known, key = _described.setdefault(text, {}), (change.start, change.end, tuple(change.lines), undoes)
    if key not in known:
        sides = [_parsed(text.lines), _parsed(apply(text.lines, [change]))]
        before, after = reversed(sides) if undoes else sides
        known[key] = _compare(before, after) if before and after and before.rest == after.rest else None
    return known[key]


def as_source(text: str) -> str:
    """The whole notebook without its JSON, if it can be read."""
    notebook = _parsed([text])
    return "\n".join(f"# %% [{cell.kind}]\n{cell.source}\n" for cell in notebook.cells) if notebook else text


def _compare(before: Notebook, after: Notebook) -> CellChange | None:
    same = _shared([cell.fields for cell in before.cells], [cell.fields for cell in after.cells])
    match before.cells[same[0] : len(before.cells) - same[1]], after.cells[same[0] : len(after.cells) - same[1]]:
        case [], [new] if not (new.fields.get("outputs") or new.fields.get("attachments")):
            return CellChange([], new.source.split("\n"), f"new {new.kind} cell {new.index + 1}")
        case [old], []:
            return CellChange(old.source.split("\n"), [], f"deletes cell {old.index + 1}")
        case [old], [new]:
            return _within(old, new)
    return None


def _within(old: Cell, new: Cell) -> CellChange | None:
    changed = {key for key in {*old.fields, *new.fields} if old.fields.get(key) != new.fields.get(key)}
    if changed - {"source", "cell_type", *_OF_A_RUN} or ("outputs" in changed and new.fields.get("outputs")):
        return None
    remarks = [f"cell {old.index + 1}", *[f"becomes {new.kind}"] * ("cell_type" in changed)]
    if "outputs" in changed and old.fields.get("outputs"):
        remarks.append("clears its outputs")
    elif changed == {"execution_count"}:
        remarks.append("changes its run number")
    was, now = old.source.split("\n"), new.source.split("\n")
    first, last = _shared(was, now)
    return CellChange(was[first : len(was) - last], now[first : len(now) - last], ", ".join(remarks))


def _shared(old: Sequence[object], new: Sequence[object]) -> tuple[int, int]:
    """How many items both begin with, and how many of the rest both end with."""
    most = min(len(old), len(new))
    first = next((at for at in range(most) if old[at] != new[at]), most)
    return first, next((at for at in range(most - first) if old[-1 - at] != new[-1 - at]), most - first)


def _parsed(lines: Lines) -> Notebook | None:
    try:
        return Notebook("\n".join(lines))
    except Malformed:
        return None
