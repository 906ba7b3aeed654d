"""Following an edit that was sent to an editor.

An editor's reply proves nothing, so the edit is judged only by the states that the buffer goes through afterwards:

- If the buffer reaches the expected text, the edit has landed.
- If it reaches what the edit would make of any other recent state, the edit was misapplied. That happens when the
  user types first, or when the editor reloads the file and then applies the edit as well.
"""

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
    """An edit that landed on text that it was not made for, and turned `before` into `after`."""

    before: Lines
    after: Lines


class PendingEdit:
    """One edit on its way to an editor. `on_landing` is called when the buffer first shows the expected text."""

    def __init__(self, original: Lines, changes: list[Change], on_landing: Callable[[], None]) -> None:
        self.target = apply(original, changes)
        self.landed = asyncio.Event()
        self._changes = changes
        self._on_landing = on_landing
        self._possible_misapplications: deque[MisappliedEdit] = deque(maxlen=8)
        self._watch_until = math.inf

    @property
    def is_watched(self) -> bool:
        return time.monotonic() < self._watch_until

    def wind_down(self, *, refused: bool = False) -> None:
        """Stop watching soon. An editor that has reloaded the file itself may still apply the edit as well."""
        self._watch_until = time.monotonic() + (0 if refused else _WATCH_AFTER_REPLY)

    def orphan(self) -> None:
        """Note that the buffer has closed. The edit may still land in the buffer that replaces it."""
        self.landed.set()
        self._watch_until = min(self._watch_until, time.monotonic() + _WATCH_AFTER_REPLY)

    def observe(self, lines: Lines) -> MisappliedEdit | None:
        """Take note of the buffer's next state. Returns the damage, if that state shows a misapplied edit."""
        if lines == self.target:
            if not self.landed.is_set():
                self.landed.set()
                self._on_landing()
        else:
            for misapplied in self._possible_misapplications:
                if misapplied.after == lines:
                    self._watch_until = 0
                    return misapplied
        if (outcome := apply(lines, self._changes)) != lines:
            self._possible_misapplications.append(MisappliedEdit(lines, outcome))
        return None
