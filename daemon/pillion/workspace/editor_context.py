"""What an agent's view gives it of the editor."""

from dataclasses import dataclass
from pathlib import Path

from pillion.text.buffer import Span


@dataclass(frozen=True, slots=True)
class SelectedText:
    path: str  # A real path, or the URI of a buffer with no file.
    span: Span  # In UTF-16 units.
    text: str
    made_at: float


@dataclass(frozen=True, slots=True)
class OpenFile:
    path: str
    language: str
    is_dirty: bool
    is_active: bool


@dataclass(frozen=True, slots=True)
class Mention:
    path: Path
    lines: tuple[int, int] | None  # First and last, from 0, as they are on disk.
    excerpt: SelectedText  # Those lines as the buffer has them, for an agent whose protocol has no mentions.
    annotated: SelectedText | None = None  # Those lines with a note from the user, such as a diagnostic.
