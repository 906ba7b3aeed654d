"""What Gemini CLI is told of the editor. It keeps the last update until the next replaces it."""

import asyncio
import os
import time
from dataclasses import replace

from pillion.workspace.editor_context import Mention, SelectedText
from pillion.workspace.view import AgentView

_MAX_FILES = 10
_MAX_SELECTION_LENGTH = 16_384


class Context:
    """Works out the context updates for one agent. `changed` is set whenever there may be a new one."""

    def __init__(self, view: AgentView) -> None:
        self._view = view
        self._last_sent: tuple[list[str], SelectedText | None] | None = None  # The paths and the selection.
        # The protocol has no mentions, so one stands in for the selection until the user selects something else.
        self._mention: Mention | None = None
        self.changed = asyncio.Event()
        view.context_changed.connect(self.changed.set)
        view.files_changed.connect(self.changed.set)
        view.mentioned.connect(self._mentioned)

    def next_update(self) -> list[dict[str, object]] | None:
        """The open files with the active one first, or None if nothing differs from the last update."""
        selected = self._selected()
        paths = [file.path for file in self._view.open_files(as_update=True)]
        if selected:
            paths.insert(0, selected.path)
        paths = [path for path in dict.fromkeys(paths) if _exists(path)][:_MAX_FILES]
        if selected and selected.path not in paths:
            selected = None
        if self._last_sent == (paths, selected):
            return None
        last_selected = self._last_sent[1] if self._last_sent else None
        if selected and not self._mention and selected != last_selected:
            self._view.gave(selected)
        self._last_sent = (paths, selected)

        now = int(time.time() * 1000)  # Gemini CLI sorts by timestamp, and takes the latest file as the active one.
        files: list[dict[str, object]] = [{"path": path, "timestamp": now - age} for age, path in enumerate(paths)]
        if selected:
            line, column = selected.span[0]
            files[0]["isActive"] = True
            files[0]["cursor"] = {"line": line + 1, "character": column + 1}
            if selected.text:
                files[0]["selectedText"] = selected.text
        return files

    def _selected(self) -> SelectedText | None:
        """The selection, or the mention that stands in for it."""
        selected = self._view.selection()
        if mention := self._mention:
            is_replaced = selected is not None and selected.text != "" and selected.made_at > mention.excerpt.made_at
            if is_replaced or not self._view.still_offers(mention):
                self._mention = None
            else:
                selected = mention.excerpt
        if selected is None:
            return None
        # One character over its limit makes Gemini CLI tell the model that the text was cut.
        return replace(selected, text=selected.text[: _MAX_SELECTION_LENGTH + 1])

    def _mentioned(self, mention: Mention) -> None:
        self._mention = mention
        self.changed.set()


def _exists(path: str) -> bool:
    return os.path.isabs(path) and os.path.isfile(path)
