"""Reading a file in the encoding that its editors have reported."""

from collections.abc import Iterable

from pillion.text.content import UTF8, Text
from pillion.workspace.document import Document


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
    encoding, loaded = document.encoding or UTF8, document.loaded
    if encoding == UTF8 or not file.is_utf8 or (loaded and loaded.is_utf8):
        return encoding
    shown = file.shown_as(encoding)
    return encoding if shown and shown.raw == file.raw else UTF8
