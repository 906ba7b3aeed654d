"""Reading a file in the encoding that its editors have reported.

A report says what the editor's next save will write, which need not be what the file holds. So a `Document` has three
facts: `reported_encoding` is the last report, `encoding` is the last one that the file was seen to be in, and `loaded`
is the file as the editor last read or wrote it. Files are decoded with `encoding` alone.
"""

import contextlib
from collections.abc import Iterable

from pillion.text.content import UTF8, Text, body
from pillion.text.diff import Lines
from pillion.text.encodings import SeenText, could_show, is_utf8_instead
from pillion.workspace.buffers.document import Document


def encoding_for(documents: Iterable[Document], file: Text) -> str:
    """The encoding to read the file in. It is UTF-8 unless the buffers that know it agree on another."""
    encodings = {_encoding_for(document, file) for document in documents if document.encoding}
    return encodings.pop() if len(encodings) == 1 else UTF8


def decoded_for(document: Document, file: Text) -> Text | None:
    """The file in a buffer's own encoding, or None if it is not in that. The text is for showing, not for writing."""
    encoding = _encoding_for(document, file)
    if encoding != document.encoding:
        return None
    return file.shown_as(encoding)


def _encoding_for(document: Document, file: Text) -> str:
    """A report is about the file that the editor loaded. It does not cover one that has since been made UTF-8."""
    encoding = document.encoding or UTF8
    loaded = document.loaded
    if encoding == UTF8 or not is_utf8_instead(file, encoding):
        return encoding
    editor_misreads_utf8 = loaded is not None and is_utf8_instead(loaded, encoding)
    return encoding if editor_misreads_utf8 else UTF8


class BufferDecoder:
    """Turns a file into the lines that one buffer's editor would show. They are for merging, never for writing."""

    def __init__(self, document: Document) -> None:
        self._document = document
        self._seen = SeenText()
        self._last_attempt: tuple[str, Text | None, int] | None = None

    def lines_of(self, file: Text) -> Lines | None:
        """The file's lines as the editor would show them, or None if we cannot be sure of that."""
        if (lines := self.decode(file)) is not None:
            return lines
        if file.is_utf8 and body(file.lines) == body(self._document.buffer.lines):
            return file.lines
        return None if file.is_binary else self._seen.read(file.lines)

    def decode(self, file: Text) -> Lines | None:
        """The file's lines in the buffer's own encoding, or None if it is not in that."""
        document = self._document
        encoding = document.encoding or UTF8
        if _encoding_for(document, file) != encoding:
            return None
        if document.encoding is None and document.loaded and not document.loaded.is_utf8:
            return None  # The editor has read the file in some other encoding, and has not said which.
        return self._decode_as(file, encoding)

    def learn(self, file: Text, shown: Lines) -> bool:
        """Note how the editor shows a file that we cannot decode. Returns whether `shown` could be that file."""
        if file.is_utf8 or file.is_binary or self.decode(file) is not None:
            return False
        if not could_show(body(file.lines), body(shown)):
            return False
        self._seen.learn(body(file.lines), body(shown))
        return True

    def note_save(self, file: Text | None) -> None:
        """The editor has written the file, normally in the encoding that it reported.

        Neovim's `:write ++enc=utf-8` converts the file, and leaves the buffer's own encoding as it was.
        """
        document = self._document
        reported = document.reported_encoding
        was_converted = reported != document.encoding
        document.encoding = reported
        if file is None or reported is None or reported == UTF8 or self._is_buffer_state(file, reported):
            document.loaded = file
        elif self._is_buffer_state(file, UTF8):
            document.encoding = UTF8
            document.loaded = file
        elif not is_utf8_instead(file, reported):
            document.loaded = file
        elif was_converted:
            # Something has written UTF-8 straight after the save, which says nothing of how the editor reads it.
            document.loaded = None

    def take_report(self, file: Text | None) -> bool:
        """Start to use a newly reported encoding, once the file is in it. Returns whether the encoding has changed.

        A user who gives a buffer another encoding has not converted its file. That happens at the next save.
        """
        document = self._document
        reported = document.reported_encoding
        attempt = (reported or "", file, document.buffer.revision)
        if reported is None or reported == document.encoding or attempt == self._last_attempt:
            return False
        self._last_attempt = attempt
        if file is not None and not self._is_in(file, reported):
            return False
        if reported != UTF8 or document.encoding is not None:
            document.loaded = file
        has_changed = (document.encoding or UTF8) != reported
        document.encoding = reported
        self._last_attempt = None
        if has_changed and document.base is not None and not document.is_base_guessed:
            document.editor.keep_base(document)
        return has_changed

    def _is_in(self, file: Text, encoding: str) -> bool:
        document = self._document
        lines = self._decode_as(file, encoding)
        if lines is None:
            return False
        if body(lines) in (body(document.buffer.lines), body(document.base or [])):
            return True
        # The user may have typed before the first report came. It holds if the file has no other reading.
        return document.encoding is None and (encoding == UTF8 or not file.shown_as(UTF8))

    def _is_buffer_state(self, file: Text, encoding: str) -> bool:
        lines = self._decode_as(file, encoding)
        return lines is not None and self._document.buffer.was(lines)

    def _decode_as(self, file: Text, encoding: str) -> Lines | None:
        text = file.shown_as(encoding)
        if text is None:
            return None
        if encoding == UTF8:
            return text.lines
        # Programs disagree about a few codes. In Shift-JIS, Neovim shows a yen sign where Python reads a backslash.
        # So a line with the same bytes as one that the editor has shown is that line.
        editors_lines = {}
        for line in (*(self._document.base or ()), *self._document.buffer.lines):
            if not line.isascii():
                with contextlib.suppress(UnicodeError):
                    editors_lines[line.encode(encoding).decode(encoding)] = line
        return [editors_lines.get(line, line) for line in text.lines]
