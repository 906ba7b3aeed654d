"""The one review model, of which editor and terminal are views."""

import enum
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from pillion.errors import PillionError
from pillion.policy.paths.identity import folded, respelled
from pillion.text.cells import CellChange, as_source, describe
from pillion.text.content import UTF8, Text, body, well_formed
from pillion.text.diff import Change, Lines, apply
from pillion.text.notebook import is_notebook
from pillion.workspace.buffers.document import Document


class Kind(enum.StrEnum):
    PROPOSED = "proposed"  # Not on disk. An agent waits.
    APPLIED = "applied"  # On disk. Accept keeps, reject undoes.
    CONFLICT = "conflict"  # Accept takes the agent's lines, reject keeps the user's.


class Action(enum.StrEnum):
    EDIT = "edit"
    CREATE = "create"
    DELETE = "delete"
    RENAME = "rename"
    REPLACE = "replace"  # A file that is not text, as a whole.


class State(enum.StrEnum):
    OPEN = "open"
    ACCEPTED = "accepted"
    REJECTED = "rejected"


class Choice(enum.StrEnum):
    ACCEPT = "accept"
    REJECT = "reject"
    BOTH = "both"


class Status(enum.StrEnum):
    OPEN = "open"
    ANSWERED = "answered"
    WITHDRAWN = "withdrawn"
    SUPERSEDED = "superseded"  # A newer review of the file holds its open hunks.


@dataclass(frozen=True, slots=True)
class Source:
    """Who made a change, and why."""

    agent: str
    session: str
    prompt: str = ""
    turn: str = ""
    is_uncertain: bool = False


@dataclass
class Hunk:
    index: int
    start: int
    old: Lines
    new: Lines
    state: State = State.OPEN
    reason: str = ""
    is_line_ending_change: bool = False  # It stands for changed line endings or BOM, which lines do not show.
    original: Lines | None = None  # What the agent proposed, if the user has changed that.
    replaced: Lines | None = None  # What accepting a conflict overwrote, if the user had typed on since.
    is_mode_change: bool = False
    note: str = ""
    source: Source | None = None
    feedback_sent: bool = False
    by: str = ""  # The paired device that answered it.
    includes: str = ""  # Other agents whose unanswered change to these lines this one has swallowed.
    # Set if a conflict's lines were accepted while its buffer may have been away: the editors that have had them since.
    seen_by: list[str] | None = None

    @property
    def changes_lines(self) -> bool:
        return not self.is_line_ending_change and not self.is_mode_change

    @property
    def is_plain_yes(self) -> bool:
        return self.state is State.ACCEPTED and not self.reason and self.original is None

    @property
    def needs_feedback(self) -> bool:
        """Whether its agent has still to hear of the answer. A plain yes is no news."""
        return bool(self.source) and self.state is not State.OPEN and not self.feedback_sent and not self.is_plain_yes

    @property
    def change(self) -> Change:
        return Change(self.start, self.start + len(self.old), self.new)

    @property
    def undo(self) -> Change:
        return Change(self.start, self.start + len(self.new), self.old)


def hunks_making(lines: Lines, changes: Iterable[Change]) -> list[Hunk]:
    return [Hunk(n, c.start, lines[c.start : c.end], c.lines) for n, c in enumerate(changes, start=1)]


def hunks_undone_by(lines: Lines, changes: Iterable[Change]) -> list[Hunk]:
    return [Hunk(n, c.start, c.lines, lines[c.start : c.end]) for n, c in enumerate(changes, start=1)]


@dataclass(slots=True, eq=False)
class Review:
    path: Path
    agent: str
    kind: Kind
    anchor: Text  # The text that hunks are placed in. It has their new lines if applied, else their old ones.
    hunks: list[Hunk]
    action: Action = Action.EDIT
    original_text: Text | None = None  # The file before an applied change, for the bytes that lines do not show.
    status: Status = Status.OPEN
    is_watched: bool = False  # Closed, but its rejected hunks could still reach the disk.
    is_private: bool = False  # Its text never enters the store.
    created: float = field(default_factory=time.time)
    document: Document | None = None  # The buffer that a conflict arose in. Not stored.
    is_captured: bool = False  # An agent wrote it unasked, and its later changes to the file add to it.
    modes: tuple[int, int] = (0, 0)  # Before and after, where known.
    origin: Path | None = None  # Of a rename.
    obstacle: str = ""  # Why it cannot be undone.
    head: str = ""  # The commit that was checked out when it was captured.
    overlaps: dict[int, str] = field(default_factory=dict)  # By hunk: who else changes its lines. Not stored.
    id: str = ""
    file_encoding: str = UTF8  # Of a conflict's file, for when it is settled after its editor has gone.

    @property
    def is_editable(self) -> bool:
        return self.kind is Kind.PROPOSED and self.action is not Action.DELETE and not any(map(self.cell, self.hunks))

    def respell(self) -> None:
        """Take the disk's present spelling of the path, unless the change under review is to that very spelling."""
        if not self.origin or folded(str(self.origin)) != folded(str(self.path)):
            self.path = respelled(self.path)

    def cell(self, hunk: Hunk) -> CellChange | None:
        """What a hunk of a notebook is shown as, in place of its JSON."""
        if not (is_notebook(self.path.name) and self.action is Action.EDIT and hunk.changes_lines) or hunk.replaced:
            return None
        return describe(self.anchor, self.extent(hunk), undoes=self.kind is Kind.APPLIED, among=len(self.hunks))

    def in_state(self, state: State) -> list[Hunk]:
        return [hunk for hunk in self.hunks if hunk.state is state]

    def extent(self, hunk: Hunk) -> Change:
        """The change that would take the anchor to the hunk's other side."""
        return hunk.undo if self.kind is Kind.APPLIED else hunk.change

    def sides(self, hunk: Hunk) -> tuple[Lines, Lines]:
        """The lines to show as removed and as added."""
        if cell := self.cell(hunk):
            return cell.old, cell.new
        if self.action is Action.EDIT or hunk.note:
            return hunk.replaced or hunk.old, hunk.new
        return ([], body(hunk.new)) if self.action is Action.CREATE else (body(hunk.old), [])

    def remark(self, hunk: Hunk) -> str:
        swallowed = hunk.includes and f"includes a change by {hunk.includes}"
        return ", ".join(filter(None, (self.effect(hunk), swallowed, self.overlaps.get(hunk.index))))

    def effect(self, hunk: Hunk) -> str:
        """What the hunk does that its lines do not show."""
        if hunk.note:
            return hunk.note
        if cell := self.cell(hunk):
            return cell.remark
        if hunk.original is not None:
            return "edited by you"
        if hunk.is_line_ending_change:
            return "line endings or BOM changed"
        if self.action is not Action.EDIT:
            return "new file" if self.action is Action.CREATE else "deletes the file"
        at_end = self.kind is not Kind.CONFLICT and self.extent(hunk).end >= len(self.anchor.lines)
        if at_end and (hunk.old[-1:] == [""]) != (hunk.new[-1:] == [""]) and self.anchor.raw:
            return "adds the final newline" if hunk.new[-1:] == [""] else "removes the final newline"
        return ""

    def author(self, hunk: Hunk) -> str:
        return f"{hunk.source.agent}{' (uncertain)' * hunk.source.is_uncertain}" if hunk.source else self.agent

    def hunk(self, index: int) -> Hunk:
        if not 1 <= index <= len(self.hunks):
            raise PillionError(f"review {self.id} has hunks 1 to {len(self.hunks)}, not {index}.")
        return self.hunks[index - 1]

    def texts_of(self, index: int | None) -> tuple[str, str]:
        """Both sides of one hunk, or of the whole file without its rejected hunks."""
        if index is not None:
            old, new = ("".join(f"{line}\n" for line in side) for side in self.sides(self.hunk(index)))
        else:
            is_applied = self.kind is Kind.APPLIED
            shown = [hunk for hunk in self.hunks if is_applied or hunk.state is not State.REJECTED]
            sides = (
                self.anchor.lines,
                apply(self.anchor.lines, [self.extent(one) for one in shown if one.changes_lines]),
            )
            old, new = map("\n".join, sides[::-1] if is_applied else sides)
            if all(map(self.cell, self.hunks)):
                old, new = as_source(old), as_source(new)
        return well_formed(old), well_formed(new)
