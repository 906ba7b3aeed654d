"""Diagnostics, and how far they can be trusted to describe the text as it is now."""

import enum
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from pillion.text.buffer import Span, after_edit

_RECHECK_TIMEOUT = 3.0
_MAX_EDITS_FOLLOWED = 2000


class Severity(enum.IntEnum):
    ERROR = 1
    WARNING = 2
    INFO = 3
    HINT = 4


class Freshness(enum.StrEnum):
    """In order of what matters most to say, when sources differ."""

    PENDING = "pending"  # A check of the current text is under way.
    CHECKED = "checked"  # These describe the current text. None means that it is clean.
    PARTIAL = "partial"  # These cover some of the text, or an earlier one.
    UNCHECKED = "not checked"


@dataclass(frozen=True, slots=True)
class RelatedInformation:
    path: Path
    line: int
    message: str
    real: Path | None = None  # Where `path` led when this was reported, if a link led it elsewhere.

    @property
    def paths(self) -> tuple[Path, ...]:
        """The files that the message may quote."""
        return (self.path, self.real) if self.real else (self.path,)


@dataclass(frozen=True, slots=True)
class Diagnostic:
    span: Span  # In UTF-16 units, as agents count.
    message: str
    severity: Severity = Severity.ERROR
    source: str | None = None
    code: str | None = None
    related: tuple[RelatedInformation, ...] = ()
    seen_at: float | None = field(default=None, compare=False)  # Set for one that was glimpsed by itself.


@dataclass(frozen=True, eq=False)
class Batch:
    """Diagnostics that never change, so that what is derived from them can be kept."""

    items: tuple[Diagnostic, ...] = ()

    @cached_property
    def has_related(self) -> bool:
        return any(item.related for item in self.items)


@dataclass(frozen=True, slots=True)
class FileDiagnostics:
    batch: Batch = field(default_factory=Batch)
    freshness: Freshness = Freshness.UNCHECKED
    version: int | None = None  # Of the text that they describe, as its editor or checker counts.
    at: float | None = None

    @classmethod
    def joined(cls, parts: Sequence["FileDiagnostics"]) -> "FileDiagnostics":
        if len(parts) < 2:
            return parts[0] if parts else cls()
        best = min(parts, key=lambda part: list(Freshness).index(part.freshness))
        return replace(best, batch=Batch(tuple(dict.fromkeys(item for part in parts for item in part.batch.items))))


class ReportedDiagnostics:
    """What an editor has said about one file. Edits are noted, and followed only when someone asks."""

    def __init__(self) -> None:
        self._findings = FileDiagnostics()
        self._edits: list[tuple[int, int, int]] = []
        self._edited_at: float | None = None

    @property
    def is_whole(self) -> bool:
        """Whether the editor reports all of the file's diagnostics."""
        return self._findings.freshness is Freshness.CHECKED

    def replace(self, items: Sequence[Diagnostic], version: int | None) -> None:
        self._findings = FileDiagnostics(Batch(tuple(items)), Freshness.CHECKED, version, time.time())
        self._edits, self._edited_at = [], None

    def glimpse(self, within: Span, items: Sequence[Diagnostic], version: int) -> None:
        """Take what the editor says about one part of the file, in place of what it said before."""
        elsewhere = [
            known
            for known in self.now().batch.items
            if known not in items and not (within[0] < known.span[1] and known.span[0] < within[1])
        ]
        found = sorted([*elsewhere, *(replace(item, seen_at=time.time()) for item in items)], key=lambda one: one.span)
        self._findings = (
            FileDiagnostics(Batch(tuple(found)), Freshness.PARTIAL, version, time.time())
            if found
            else FileDiagnostics()
        )

    def edited(self, first: int, before: int, after: int) -> None:
        self._edited_at = time.monotonic()
        if self._findings.batch.items and (before != after or self._edits[-1:] != [(first, before, after)]):
            self._edits.append((first, before, after))
            if len(self._edits) > _MAX_EDITS_FOLLOWED:
                self._findings, self._edits = replace(self._findings, batch=Batch()), []

    def now(self) -> FileDiagnostics:
        """What was said about lines that have been edited since is left out."""
        items = self._findings.batch.items
        for edit in self._edits:
            moved = ((item, after_edit(item.span, *edit)) for item in items)
            items = tuple(item if span is item.span else replace(item, span=span) for item, span in moved if span)
        if self._edits:
            self._findings, self._edits = replace(self._findings, batch=Batch(items)), []
        if not self.is_whole or self._edited_at is None:
            return self._findings
        is_recent = time.monotonic() - self._edited_at < _RECHECK_TIMEOUT
        return replace(self._findings, freshness=Freshness.PENDING if is_recent else Freshness.PARTIAL)
