"""Unsaved buffers that an editor may open again after it has restarted its language server.

A buffer's base lives in the shim, and a reloaded window starts a new one. Without its base a buffer could be behind
the disk, so its next save would open a conflict. The daemon therefore remembers bases too, in memory alone.
"""

from collections import deque
from dataclasses import dataclass

from pillion.text.content import Text, body
from pillion.text.diff import Lines, quick_diff
from pillion.workspace.document import Document

_MOST_CHARACTERS = 50_000_000
_MOST_BUFFERS = 200


@dataclass(frozen=True, slots=True, eq=False)
class _Unsaved:
    editor: str
    uri: str
    lines: Lines
    base: Lines
    base_digest: str
    encoding: str | None
    loaded: Text | None
    characters: int


class RecentBuffers:
    """One of these serves all of a daemon's editors."""

    def __init__(self) -> None:
        self._open: dict[str, list[Document]] = {}
        self._closed: deque[_Unsaved] = deque(maxlen=_MOST_BUFFERS)

    def opened(self, document: Document) -> None:
        """Give a buffer that has no base the one of the buffer that it continues, if there is one."""
        if document.base is None and (earlier := self._earlier(document)):
            document.base, document.base_digest = earlier.base, earlier.base_digest
            document.encoding = document.reported_encoding = earlier.encoding
            document.loaded = earlier.loaded
            if earlier in self._closed:
                self._closed.remove(earlier)
        self._open.setdefault(document.uri, []).append(document)

    def closed(self, document: Document) -> None:
        if others := [other for other in self._open.pop(document.uri, []) if other is not document]:
            self._open[document.uri] = others
        if unsaved := _unsaved(document):
            self._closed.append(unsaved)
            while sum(closed.characters for closed in self._closed) > _MOST_CHARACTERS:
                self._closed.popleft()

    def _earlier(self, document: Document) -> _Unsaved | None:
        # The new connection can come before the old one has gone.
        still_open = filter(None, map(_unsaved, self._open.get(document.uri, [])))
        for unsaved in (*still_open, *reversed(self._closed)):
            is_same_file = unsaved.uri == document.uri and unsaved.editor == document.editor.name
            if is_same_file and _continues(document.buffer.lines, unsaved):
                return unsaved
        return None


def _unsaved(document: Document) -> _Unsaved | None:
    if not document.path or document.base is None or document.is_base_guessed or not document.is_dirty:
        return None
    lines = document.buffer.lines
    return _Unsaved(
        editor=document.editor.name,
        uri=document.uri,
        lines=lines,
        base=document.base,
        base_digest=document.base_digest,
        encoding=document.encoding,
        loaded=document.loaded,
        characters=sum(map(len, lines)),
    )


def _continues(lines: Lines, unsaved: _Unsaved) -> bool:
    """Whether `lines` is that buffer, perhaps with more typed into it while no server was running."""
    earlier, now = body(unsaved.lines), body(lines)
    if earlier == now:
        return True
    # Text that was added to the base as well could have come from anywhere, such as an older version of the file.
    return _only_adds(earlier, now) and not _only_adds(earlier, body(unsaved.base))


def _only_adds(old: Lines, new: Lines) -> bool:
    changes = quick_diff(old, new)
    if changes is None:
        return False
    for change in changes:
        remaining = iter("\n".join(change.lines))
        if not all(character in remaining for character in "\n".join(old[change.start : change.end])):
            return False
    return True
