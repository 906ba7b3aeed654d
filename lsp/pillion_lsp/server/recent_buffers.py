"""Unsaved buffers that an editor may open again after it has restarted its language server.

A buffer's base lives in the shim, and a reloaded window starts a new one. Without its base a buffer could be behind
the disk, so its next save would open a conflict. The daemon therefore remembers bases too, in memory alone.

VS Code restores a buffer from a backup that can be a second old, and so may lack the latest merge. That is why a
buffer's states from before its last few merges are kept as well.
"""

from collections import deque
from dataclasses import dataclass
from pathlib import Path

from pillion.text.content import Text, body
from pillion.text.diff import Lines, quick_diff
from pillion.workspace.buffers.document import Document

_MAX_CHARACTERS = 50_000_000
_MAX_BUFFERS = 200
_EARLIER_STATES = 3
_EARLIER_VERSIONS = 50

_Key = tuple[str, str, Path | None]  # The editor's name, its URI for the file, and the file that this led to.


@dataclass(frozen=True, slots=True)
class _State:
    """A buffer's text at one moment, with its base and encoding at that moment."""

    lines: Lines
    base: Lines
    base_digest: str
    encoding: str | None
    loaded: Text | None


class RecentBuffers:
    """The recent states of unsaved buffers, both open and closed. One instance serves all of a daemon's editors."""

    def __init__(self) -> None:
        self._open: dict[Document, deque[_State]] = {}
        self._file_versions: dict[Document, deque[int]] = {}  # Hashes of the texts that each buffer's file has had.
        self._closed: dict[_Key, list[_State]] = {}
        self._characters: dict[_Key, int] = {}

    def opened(self, document: Document) -> None:
        """Start tracking a buffer. If it has no base and continues a remembered buffer, give it that buffer's base."""
        if document.base is None and (state := self._continued_by(document)):
            document.base = state.base
            document.base_digest = state.base_digest
            document.encoding = document.reported_encoding = state.encoding
            document.loaded = state.loaded
        self._open[document] = deque(maxlen=_EARLIER_STATES)
        self._file_versions[document] = deque(maxlen=_EARLIER_VERSIONS)
        self._note_file_version(document)

    def before_edit(self, document: Document) -> None:
        """Remember a buffer's state before the daemon sends it an edit."""
        if document in self._open and (state := _unsaved_state(document)):
            self._open[document].append(state)
        self._note_file_version(document)

    def saved(self, document: Document) -> None:
        if document in self._open:
            self._open[document].clear()
        self._note_file_version(document)
        self._forget(_key(document))

    def closed(self, document: Document) -> None:
        states = self._states_of(document)
        self._open.pop(document, None)
        self._file_versions.pop(document, None)
        if not states:
            return
        key = _key(document)
        self._forget(key)
        self._closed[key] = states
        self._characters[key] = sum(len(line) + 1 for state in states for line in state.lines)
        while len(self._closed) > _MAX_BUFFERS or sum(self._characters.values()) > _MAX_CHARACTERS:
            self._forget(next(iter(self._closed)))

    def _note_file_version(self, document: Document) -> None:
        if document in self._file_versions:
            self._file_versions[document].append(_hash(document.base or document.buffer.lines))

    def _forget(self, key: _Key) -> None:
        self._closed.pop(key, None)
        self._characters.pop(key, None)

    def _states_of(self, document: Document) -> list[_State]:
        """The buffer's unsaved states, oldest first. A clean buffer has none.

        A state that equals an earlier version of the file is left out. Another window may have loaded that version and
        be behind the disk, and with this base its next save would drop the newer lines in silence.
        """
        current = _unsaved_state(document)
        if current is None:
            return []
        versions = self._file_versions.get(document, ())
        return [state for state in (*self._open.get(document, ()), current) if _hash(state.lines) not in versions]

    def _continued_by(self, document: Document) -> _State | None:
        """The remembered state that a newly opened buffer descends from, if there is one."""
        key = _key(document)
        lines = body(document.buffer.lines)
        states = list(self._closed.get(key, ()))
        for other in self._open:  # The new connection can come before the old one has gone.
            if other.uri == document.uri and _key(other) == key:
                states += self._states_of(other)
        for state in reversed(states):
            if body(state.lines) == lines:
                return state
        # The oldest base is the careful choice, since what the buffer has already is not merged twice.
        for state in states:
            if _differs_only_in_typing(lines, state):
                return state
        return None


def _key(document: Document) -> _Key:
    return document.editor.name, document.uri, document.path


def _hash(lines: Lines) -> int:
    return hash(tuple(body(lines)))


def _unsaved_state(document: Document) -> _State | None:
    if not document.path or document.base is None or document.is_base_guessed or not document.is_dirty:
        return None
    return _State(document.buffer.lines, document.base, document.base_digest, document.encoding, document.loaded)


def _differs_only_in_typing(lines: Lines, state: _State) -> bool:
    """Whether `lines` is that state with a little more typed, or with a little less."""
    earlier = body(state.lines)
    base = body(state.base)
    if _only_adds(earlier, lines):
        # If the user had only deleted, any older version of the file that was longer would pass.
        return not _only_adds(earlier, base)
    return _only_adds(base, lines) and _only_adds(lines, earlier)


def _only_adds(old: Lines, new: Lines) -> bool:
    """Whether `new` can be made from `old` by inserting characters, and deleting none."""
    changes = quick_diff(old, new)
    if changes is None:
        return False
    for change in changes:
        # `in` consumes the iterator, so this tests that the replaced text is a subsequence of the new text.
        remaining = iter("".join(f"{line}\n" for line in change.lines))
        replaced = "".join(f"{line}\n" for line in old[change.start : change.end])
        if not all(character in remaining for character in replaced):
            return False
    return True
