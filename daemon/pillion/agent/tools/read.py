"""Read, and the record of what the model has read."""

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
    text: Text
    seen: frozenset[int] | None  # The lines that were shown, or None for all.
    cells: tuple[Shown, ...] | None = None  # Of a notebook, in order.


class Reader:
    def __init__(self, place: ToolContext) -> None:
        self._view = place.view
        self._known: dict[Path, Known] = {}
        self.unsent: set[Path] = set()  # Read, but the model has not had the result yet.

    def known(self, path: Path) -> Known | None:
        return self._known.get(real_path(path))

    def note(self, path: Path, known: Known | None) -> None:
        self._known.pop(real := real_path(path), None)
        if known:
            self._known[real] = known
        if len(self._known) > _MAX_FILES_KNOWN:
            del self._known[next(iter(self._known))]

    def forget(self) -> None:
        self._known.clear()

    def fade(self) -> None:
        """The model may have lost what it read. An Edit quotes its text, but a Write must now read first."""
        self._known = {path: Known(known.text, frozenset()) for path, known in self._known.items()}

    async def text(self, path: Path, offset: int | None, limit: int | None) -> Result:
        if not (reading := await self._view.files.read(path)):
            self.note(path, None)
            raise PillionError(f"{path} does not exist.")
        lines = body(reading.text.lines) if reading.text.raw else []
        images: Sequence[str] = ()
        notebook = None
        notes = ["This is the text in the user's editor. It has unsaved changes."] * reading.is_unsaved
        if is_notebook(path.name):
            try:
                rows = list(lines_of(notebook := Notebook("\n".join(lines))))
                lines, images = [line for line, _ in rows], [image for _, image in rows]
            except Malformed as error:
                notes.append(f"This is not a valid notebook, so it is shown as text: {error}.")
        first = max((offset or 1) - 1, 0)
        shown: list[str] = []
        room = _MAX_CHARACTERS
        for number, line in enumerate(lines[first : first + (limit or _MAX_LINES)], start=first + 1):
            numbered = f"{number}\t{line[:_MAX_LINE_LENGTH]}{' [line cut]' * (len(line) > _MAX_LINE_LENGTH)}"
            if (room := room - len(numbered) - 1) < 0:
                break
            shown.append(numbered)
        media = [block for image in images[first : first + len(shown)] if image and (block := _image(image))]
        if len(media) > _MAX_IMAGES:
            notes.append(f"Only the first {_MAX_IMAGES} images are attached. Use offset for later ones.")
        if len(shown) < len(lines) or not lines:
            notes.append(f"The file has {count(len(lines), 'line')}.")
        self._view.record("text", str(reading.path), count(len(shown), "line"))

        def keep() -> None:
            seen = {n for n in range(first, first + len(shown)) if len(lines[n]) <= _MAX_LINE_LENGTH}
            if (earlier := self.known(path)) and earlier.text == reading.text:
                seen.update(range(len(lines)) if earlier.seen is None else earlier.seen)
            if not earlier or earlier.text != reading.text or earlier.seen is not None:
                self.unsent.add(reading.path)
            cells = shown_cells(notebook, seen) if notebook else None
            if earlier and earlier.cells != cells:
                self.unsent.add(reading.path)
            self.note(path, Known(reading.text, None if len(seen) == len(lines) else frozenset(seen), cells))

        summary = count(len(shown), "line") + ", unsaved" * reading.is_unsaved
        text = "\n".join([*shown, *(f"({note})" for note in notes)])
        return Result(text, summary, media=tuple(media[:_MAX_IMAGES]), paths=(reading.path,), on_kept=keep)

    def media(self, path: Path) -> Result:
        is_pdf = path.suffix.lower() == ".pdf"
        data = self._view.files.read_bytes(path, 20 * MB if is_pdf else MAX_IMAGE_BYTES)
        if not (block := media_block(data)):
            raise PillionError(f"{path} is not the image or PDF that its name says.")
        kind = block["source"]["media_type"]
        self._view.record("file", str(path), kind)
        return Result(str(path), kind, media=(block,), paths=(real_path(path),))


def media_block(data: bytes) -> Block | None:
    """An image or a PDF, known by its first bytes."""
    if not (kind := next((kind for signature, kind in _SIGNATURES.items() if data.startswith(signature)), None)):
        return None
    source = {"type": "base64", "media_type": kind, "data": base64.b64encode(data).decode()}
    return {"type": "image" if kind.startswith("image") else "document", "source": source}


def _image(encoded: str) -> Block | None:
    try:
        data = base64.b64decode(encoded)
    except ValueError:
        return None
    return media_block(data) if len(data) <= MAX_IMAGE_BYTES else None


class _Input(Input):
    file_path: str
    offset: NonNegativeInt | None = Field(None, description="The first line, from 1")
    limit: PositiveInt | None = Field(None, description="How many lines")


class Read(Tool[_Input]):
    name = "Read"
    description = (
        "Read a text file with the user's unsaved edits, an image or a PDF. "
        f"Text comes as up to {_MAX_LINES} lines, each after its number and a tab."
    )
    input = _Input
    is_read_only = True

    def __init__(self, place: ToolContext, reader: Reader) -> None:
        super().__init__(place)
        self._reader = reader

    def call(self, arguments: _Input) -> Call:
        return Call(self.name, Effect.READS, self.place.path(arguments.file_path))

    def subject(self, arguments: _Input) -> str:
        return self.place.view.files.name(self.place.path(arguments.file_path))

    async def run(self, arguments: _Input, use: Invocation) -> Result:
        path = self.place.path(arguments.file_path)
        if path.suffix.lower() in _MEDIA_SUFFIXES:
            return self._reader.media(path)
        return await self._reader.text(path, arguments.offset, arguments.limit)
