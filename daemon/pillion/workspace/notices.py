"""Things that the user must be told."""

import time
from collections import deque
from dataclasses import dataclass, field

from pillion.workspace.buffers.editor import Editor

_REPEAT_AFTER = 20.0
_WORTH_CATCHING_UP = 600.0


@dataclass(frozen=True, slots=True)
class Notice:
    headline: str  # It must make sense alone: some editors have room for one short line.
    detail: str = ""
    warning: bool = False
    beside_hunks: str = ""  # What to say instead in an editor that draws hunks itself.
    at: float = field(default_factory=time.time, compare=False)

    def __str__(self) -> str:
        return f"{self.headline} {self.detail}".strip()


class Notices:
    def __init__(self, editors: list[Editor]) -> None:
        self._editors = editors
        self._unseen: deque[Notice] = deque(maxlen=5)
        self.recent: deque[Notice] = deque(maxlen=20)

    def tell(self, headline: str, detail: str = "", *, beside_hunks: str = "") -> None:
        notice = Notice(headline, detail, beside_hunks=beside_hunks)
        for editor in self._editors:
            editor.tell(notice)

    def warn(self, headline: str, detail: str = "", *, once: bool = False) -> None:
        """Tell every editor, or else the next one to come, and keep it for `pillion status`."""
        notice = Notice(headline, detail, warning=True)
        if once and any(told == notice and abs(notice.at - told.at) < _REPEAT_AFTER for told in self.recent):
            return
        self.recent.append(notice)
        if not self._editors:
            self._unseen.append(notice)
        for editor in self._editors:
            editor.tell(notice)

    def catch_up(self, editor: Editor) -> None:
        while self._unseen:
            notice = self._unseen.popleft()
            if time.time() - notice.at < _WORTH_CATCHING_UP:
                editor.tell(notice)
