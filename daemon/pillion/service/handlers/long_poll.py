"""Requests that wait until there is something new to say."""

import asyncio
import contextlib
from collections.abc import Callable, Iterable
from typing import TypeVar

from pillion.tasks import Signal, wait_for_event

T = TypeVar("T")


async def any_of(signals: Iterable[Signal[...]], within: float | None = None) -> None:
    stirred = asyncio.Event()

    def stir(*_: object) -> None:
        stirred.set()

    with contextlib.ExitStack() as stack:
        for signal in signals:
            signal.connect(stir)
            stack.callback(signal.disconnect, stir)
        await wait_for_event(stirred, within)


class LastSeen:
    """What one connection was last told. Only the latest state is ever sent, so nothing queues up for it."""

    def __init__(self, look_every: float | None = None, settle: float = 0) -> None:
        self._seen: object = None
        self._look_every = look_every
        self._settle = settle

    async def next(self, look: Callable[[], T], signals: Callable[[], Iterable[Signal[...]]]) -> T:
        while (now := look()) == self._seen:
            await any_of(signals(), self._look_every)
            await asyncio.sleep(self._settle)
        self._seen = now
        return now
