"""Requests to the daemon, made in order and off the thread that draws, so that the keyboard never waits."""

import queue
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

from pillion.client.channel import Channel
from pillion.errors import PillionError

Post = Callable[[Callable[[], object]], None]  # Runs something on the thread that draws.
Then = Callable[[Any], object] | None

_FINISH_TIMEOUT = 3.0


class RequestQueue:
    def __init__(self, channel: Channel, post: Post, complain: Callable[[str], None]) -> None:
        self.id = channel.id
        self._channel = channel
        self._post = post
        self._complain = complain
        self._queue: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def run(self, job: Callable[[Channel], Any], then: Then = None, failed: Callable[[], object] | None = None) -> None:
        def errand() -> None:
            try:
                result = job(self._channel)
            except (PillionError, OSError) as error:
                self._post(partial(self._complain, str(error)))
                if failed:
                    self._post(failed)
            else:
                if then:
                    self._post(partial(then, result))

        self._queue.put(errand)

    def call(self, method: str, then: Then = None, failed: Callable[[], object] | None = None, **params: Any) -> None:
        self.run(lambda channel: channel.call(method, wake=True, **params), then, failed)

    def ask(self, method: str, then: Then = None, failed: Callable[[], object] | None = None, **params: Any) -> None:
        self.call(f"sessions/{method}", then, failed, id=self.id, **params)

    def finish(self) -> None:
        """Let what was already typed reach the daemon, and hang up."""
        self._queue.put(None)
        self._thread.join(_FINISH_TIMEOUT)
        self._channel.close()

    def _work(self) -> None:
        while errand := self._queue.get():
            errand()
