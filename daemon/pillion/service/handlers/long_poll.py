"""Long polling: requests that are answered only once something has changed."""

import asyncio
import contextlib
from collections.abc import Callable, Iterable
from typing import TypeVar

from pillion.tasks import Signal, wait_for_event

T = TypeVar("T")


async def any_of(signals: Iterable[Signal[...]], within: float | None = None) -> None:
    """Wait until one of the signals fires, or for at most `within` seconds."""
    fired = asyncio.Event()

    def on_signal(*_: object) -> None:
        fired.set()

    with contextlib.ExitStack() as stack:
        for signal in signals:
            signal.connect(on_signal)
            stack.callback(signal.disconnect, on_signal)
        await wait_for_event(fired, within)


class LastSeen:
    """The state that one connection was last sent. Only the latest state is ever sent, so nothing queues up.

    `look_every` is the longest time between two looks, for changes that no signal announces. `settle` is a pause
    before each new look, so that a burst of changes costs one reply. Both are in seconds.
    """

    def __init__(self, look_every: float | None = None, settle: float = 0) -> None:
        self._seen: object = None
        self._look_every = look_every
        self._settle = settle

    async def next(self, look: Callable[[], T], signals: Callable[[], Iterable[Signal[...]]]) -> T:
        """Return the result of `look` as soon as it differs from the last one. `signals` say when it may have."""
        state = look()
        while state == self._seen:
            await any_of(signals(), self._look_every)
            await asyncio.sleep(self._settle)
            state = look()
        self._seen = state
        return state
