"""The Read tool, and the record of what the model has read, on which Write and Edit rely."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import Field, NonNegativeInt, PositiveInt

from pillion.agent.model.reply import Block
from pillion.agent.tools.base import Input, Invocation, Result, Tool, ToolContext
from pillion.agent.tools.cells import Shown, lines_of, shown_cells
from pillion.errors import PillionError
from pillion.limits import MB
from pillion.policy.calls import Call, Effect
from pillion.policy.paths.identity import real_path
from pillion.text.content import Text, body
from pillion.text.display import count
from pillion.text.notebook import Malformed, Notebook, is_notebook

MAX_IMAGE_BYTES = 3 * MB
_MAX_IMAGES = 5
_MAX_LINES = 2000
_MAX_LINE_LENGTH = 2000
_MAX_CHARACTERS = 55_000
_MAX_FILES_KNOWN = 200
_MEDIA_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".pdf")
_SIGNATURES = {
    b"\x89PNG": "image/png",
    b"\xff\xd8\xff": "image/jpeg",
    b"GIF8": "image/gif",
    b"RIFF": "image/webp",
    b"%PDF": "application/pdf",
}


@dataclass(frozen=True, slots=True)
class Known:
    """A file's text as the model last read or wrote it."""

    text: Text
    seen: frozenset[int] | None  # The indexes of the lines that were shown in full, or None if all were.
    cells: tuple[Shown, ...] | None = None  # A notebook's cells, in order.


class Reader:
    """Reads files for the model, and remembers what it has seen of the most recent ones."""

    def __init__(self, tool_context: ToolContext) -> None:
        self._view = tool_context.view
        self._known: dict[Path, Known] = {}
        self.unsent: set[Path] = set()  # Read, but the model has not had the result yet.

    def known(self, path: Path) -> Known | None:
        return self._known.get(real_path(path))

    def note(self, path: Path, known: Known | None) -> None:
        """Record what the model now knows of a file. None forgets the file."""
        real = real_path(path)
        self._known.pop(real, None)  # The dictionary's order is that of last use.
        if known:
            self._known[real] = known
        if len(self._known) > _MAX_FILES_KNOWN:
            oldest = next(iter(self._known))
            del self._known[oldest]

    def forget(self) -> None:
        self._known.clear()

    def fade(self) -> None:
        """Mark every line as unseen, since compaction may have removed what the model read.

        An Edit still works, because it quotes the text that it replaces. A Write must read the file again first.
        """
        self._known = {path: Known(known.text, frozenset()) for path, known in self._known.items()}

    async def text(self, path: Path, offset: int | None, limit: int | None) -> Result:
        """Read numbered lines of a text file or a notebook. They count as seen only once the result is kept."""
        reading = await self._view.files.read(path)
        if not reading:
            self.note(path, None)
            raise PillionError(f"{path} does not exist.")
        lines = body(reading.text.lines) if reading.text.raw else []
        images: Sequence[str] = ()
        notebook = None
        notes = []
        if reading.is_unsaved:
            notes.append("This is the text in the user's editor. It has unsaved changes.")
        if is_notebook(path.name):
            try:
                notebook = Notebook("\n".join(lines))
                rows = list(lines_of(notebook))
                lines = [line for line, _ in rows]
                images = [image for _, image in rows]
            except Malformed as error:
                notes.append(f"This is not a valid notebook, so it is shown as text: {error}.")

        first = max((offset or 1) - 1, 0)
        shown = _numbered_lines(lines, first, limit or _MAX_LINES)
        end = first + len(shown)
        media = _image_blocks(images[first:end])
        if len(media) > _MAX_IMAGES:
            notes.append(f"Only the first {_MAX_IMAGES} images are attached. Use offset for later ones.")
        if len(shown) < len(lines) or not lines:
            notes.append(f"The file has {count(len(lines), 'line')}.")
        self._view.record("text", str(reading.path), count(len(shown), "line"))

        def record_as_seen() -> None:
            seen = {index for index in range(first, end) if len(lines[index]) <= _MAX_LINE_LENGTH}
            earlier = self.known(path)
            was_fully_seen = False
            if earlier and earlier.text == reading.text:
                was_fully_seen = earlier.seen is None
                seen.update(range(len(lines)) if earlier.seen is None else earlier.seen)
            cells = shown_cells(notebook, seen) if notebook else None
            if not was_fully_seen or (earlier and earlier.cells != cells):
                self.unsent.add(reading.path)
            is_fully_seen = len(seen) == len(lines)
            self.note(path, Known(reading.text, None if is_fully_seen else frozenset(seen), cells))

        summary = count(len(shown), "line")
        if reading.is_unsaved:
            summary += ", unsaved"
        text = "\n".join([*shown, *(f"({note})" for note in notes)])
        return Result(text, summary, media=tuple(media[:_MAX_IMAGES]), paths=(reading.path,), on_kept=record_as_seen)

    def media(self, path: Path) -> Result:
        """Read an image or a PDF."""
        is_pdf = path.suffix.lower() == ".pdf"
        data = self._view.files.read_bytes(path, 20 * MB if is_pdf else MAX_IMAGE_BYTES)
        if not (block := media_block(data)):
            raise PillionError(f"{path} is not the image or PDF that its name says.")
        kind = block["source"]["media_type"]
        self._view.record("file", str(path), kind)
        return Result(str(path), kind, media=(block,), paths=(real_path(path),))


def media_block(data: bytes) -> Block | None:
    """A content block for an image or a PDF, or None if the first bytes of `data` show that it is neither."""
    for signature, media_type in _SIGNATURES.items():
        if data.startswith(signature):
            source = {"type": "base64", "media_type": media_type, "data": base64.b64encode(data).decode()}
            return {"type": "image" if media_type.startswith("image") else "document", "source": source}
    return None


def _numbered_lines(lines: Sequence[str], first: int, limit: int) -> list[str]:
    """Up to `limit` lines from the index `first`, each after its number, for as long as they fit in one result."""
    shown = []
    room = _MAX_CHARACTERS
    for number, line in enumerate(lines[first : first + limit], start=first + 1):
        numbered = f"{number}\t{line[:_MAX_LINE_LENGTH]}"
        if len(line) > _MAX_LINE_LENGTH:
            numbered += " [line cut]"
        room -= len(numbered) + 1
        if room < 0:
            break
        shown.append(numbered)
    return shown


def _image_blocks(images: Sequence[str]) -> list[Block]:
    """Content blocks for a notebook's base64 images, skipping any that is empty, invalid or too large."""
    blocks = []
    for encoded in images:
        try:
            data = base64.b64decode(encoded)
        except ValueError:
            continue
        if len(data) <= MAX_IMAGE_BYTES and (block := media_block(data)):
            blocks.append(block)
    return blocks


class _Input(Input):
    file_path: str
    offset: NonNegativeInt | None = Field(None, description="The first line, from 1")
    limit: PositiveInt | None = Field(None, description="How many lines")


class Read(Tool[_Input]):
    """Reads a text file, a notebook, an image or a PDF."""

    name = "Read"
    description = (
        "Read a text file with the user's unsaved edits, an image or a PDF. "
        f"Text comes as up to {_MAX_LINES} lines, each after its number and a tab."
    )
    input = _Input
    is_read_only = True

    def __init__(self, tool_context: ToolContext, reader: Reader) -> None:
        super().__init__(tool_context)
        self._reader = reader

    def call(self, arguments: _Input) -> Call:
        return Call(self.name, Effect.READS, self.tool_context.path(arguments.file_path))

    def subject(self, arguments: _Input) -> str:
        return self.tool_context.view.files.name(self.tool_context.path(arguments.file_path))

    async def run(self, arguments: _Input, use: Invocation) -> Result:
        path = self.tool_context.path(arguments.file_path)
        if path.suffix.lower() in _MEDIA_SUFFIXES:
            return self._reader.media(path)
        return await self._reader.text(path, arguments.offset, arguments.limit)
