"""An edit on its way to an editor, judged only by the text that comes back."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from pillion.text.diff import Change, Lines, apply

_WATCH_AFTER_REPLY = 1.0


@dataclass(frozen=True, slots=True)
class MisappliedEdit:
    """The edit landed on text that it was not made for, and turned `before` into `after`."""

    before: Lines
    after: Lines


class PendingEdit:
    def __init__(self, origin: Lines, changes: list[Change], on_landing: Callable[[], None]) -> None:
        self.target = apply(origin, changes)
        self.landed = asyncio.Event()
        self._changes = changes
        self._on_landing = on_landing
        self._mishaps: deque[MisappliedEdit] = deque(maxlen=8)
        self._watch_until = math.inf

    @property
    def is_watched(self) -> bool:
        return time.monotonic() < self._watch_until

    def wind_down(self, *, refused: bool = False) -> None:
        """Watch a little longer: an editor that reloaded the file itself may yet apply the edit as well."""
        self._watch_until = time.monotonic() + (0 if refused else _WATCH_AFTER_REPLY)

    def orphan(self) -> None:
        """Its buffer has closed. All that is left to catch is a second landing in the buffer's successor."""
        self.landed.set()
        self._watch_until = min(self._watch_until, time.monotonic() + _WATCH_AFTER_REPLY)

    def observe(self, lines: Lines) -> MisappliedEdit | None:
        """Take note of the buffer's next state."""
        if lines == self.target:
            if not self.landed.is_set():
                self.landed.set()
                self._on_landing()
        elif mishap := next((mishap for mishap in self._mishaps if mishap.after == lines), None):
            self._watch_until = 0
            return mishap
        if (outcome := apply(lines, self._changes)) != lines:
            self._mishaps.append(MisappliedEdit(lines, outcome))
        return None
