"""Small tools for asyncio: background tasks that have an owner, signals, and logging of failures."""

import asyncio
import logging
import traceback
from collections.abc import Callable, Coroutine
from typing import Any, Generic, ParamSpec

log = logging.getLogger("pillion")
P = ParamSpec("P")


def log_failure(doing: str, error: BaseException) -> None:
    """Log where an error came from. Its message is left out, since that may quote a file or a token."""
    frames = "".join(traceback.format_tb(error.__traceback__)).rstrip()
    log.error("%s failed with %s\n%s", doing, type(error).__name__, frames)


class Tasks:
    """A group of background tasks that their owner cancels together.

    A task that fails is logged, and the others carry on.
    """

    def __init__(self) -> None:
        self._running: set[asyncio.Task[None]] = set()

    def start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._finished)
        return task

    def later(self, seconds: float, action: Callable[[], object]) -> asyncio.Task[None]:
        """Call `action` after a delay, unless the returned task or the whole group is cancelled first."""

        async def wait_and_act() -> None:
            await asyncio.sleep(seconds)
            action()

        return self.start(wait_and_act())

    def cancel(self) -> None:
        for task in self._running:
            task.cancel()

    def _finished(self, task: asyncio.Task[None]) -> None:
        self._running.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log_failure("a background task", error)


class Signal(Generic[P]):
    """A list of listeners. Calling the signal calls each of them synchronously, in the order that they connected."""

    def __init__(self) -> None:
        self._listeners: list[Callable[P, object]] = []

    def connect(self, listener: Callable[P, object]) -> None:
        self._listeners.append(listener)

    def disconnect(self, listener: Callable[P, object]) -> None:
        self._listeners.remove(listener)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> None:
        for listener in list(self._listeners):
            listener(*args, **kwargs)


async def wait_for_event(event: asyncio.Event, within: float | None) -> bool:
    """Wait at most `within` seconds for `event`, or for ever if that is None. Returns whether it was set in time."""
    try:
        async with asyncio.timeout(within):
            await event.wait()
    except TimeoutError:
        return False
    return True
