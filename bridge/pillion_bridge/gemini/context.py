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
    def __init__(self, view: AgentView) -> None:
        self._view = view
        self._told: tuple[list[str], SelectedText | None] | None = None
        # The protocol has no mentions, so one stands in for the selection until the user selects something else.
        self._mention: Mention | None = None
        self.stirred = asyncio.Event()
        view.context_changed.connect(self.stirred.set)
        view.files_changed.connect(self.stirred.set)
        view.mentioned.connect(self._mentioned)

    def news(self) -> list[dict[str, object]] | None:
        """The open files with the active one first, if they differ from what was sent last."""
        selected = self._selected()
        paths = [file.path for file in self._view.open_files(as_update=True)]
        paths = [path for path in dict.fromkeys([selected.path, *paths] if selected else paths) if _exists(path)]
        del paths[_MAX_FILES:]
        selected = selected if selected and selected.path in paths else None
        if self._told == (paths, selected):
            return None
        if selected and not self._mention and (not self._told or self._told[1] != selected):
            self._view.gave(selected)
        self._told = paths, selected
        now = int(time.time() * 1000)  # It sorts by these, and calls the latest file the active one.
        files: list[dict[str, object]] = [{"path": path, "timestamp": now - age} for age, path in enumerate(paths)]
        if selected:
            line, column = selected.span[0]
            files[0] |= {"isActive": True, "cursor": {"line": line + 1, "character": column + 1}}
            files[0] |= {"selectedText": selected.text} if selected.text else {}
        return files

    def _selected(self) -> SelectedText | None:
        selected = self._view.selection()
        if mention := self._mention:
            is_replaced = selected and selected.text and selected.made_at > mention.excerpt.made_at
            if is_replaced or not self._view.still_offers(mention):
                self._mention = None
            else:
                selected = mention.excerpt
        # With one character too many, Gemini CLI tells the model that it was cut.
        return selected and replace(selected, text=selected.text[: _MAX_SELECTION_LENGTH + 1])

    def _mentioned(self, mention: Mention) -> None:
        self._mention = mention
        self.stirred.set()


def _exists(path: str) -> bool:
    return os.path.isabs(path) and os.path.isfile(path)
