"""Requests to the daemon, made in order and off the thread that draws, so that the keyboard never waits."""

import queue
import threading
from collections.abc import Callable
from functools import partial

from pillion.cli.tui.feed import Post
from pillion.client.channel import Channel, request
from pillion.errors import PillionError
from pillion.protocol.methods import RemoteMethod, Result

Then = Callable[[Result], object] | None

_FINISH_TIMEOUT = 3.0


class RequestQueue:
    """Runs one session's requests on a thread of its own.

    The callbacks run on the thread that draws. `then` gets a request's result. If the request fails, its error is
    passed to `show_error`, and `failed` is called.
    """

    def __init__(self, channel: Channel, post: Post, show_error: Callable[[str], None]) -> None:
        self.session_id = channel.id
        self._channel = channel
        self._post = post
        self._show_error = show_error
        self._queue: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def run(
        self, job: Callable[[Channel], Result], then: Then[Result] = None, failed: Callable[[], object] | None = None
    ) -> None:
        """Queue a job that uses the channel."""

        def run_and_report() -> None:
            try:
                result = job(self._channel)
            except (PillionError, OSError) as error:
                self._post(partial(self._show_error, str(error)))
                if failed:
                    self._post(failed)
            else:
                if then:
                    self._post(partial(then, result))

        self._queue.put(run_and_report)

    def send(
        self,
        method: RemoteMethod[Result],
        then: Then[Result] = None,
        failed: Callable[[], object] | None = None,
        **params: object,
    ) -> None:
        """Queue a request. The user asked for it, so it starts a daemon that was stopped."""
        self.run(lambda channel: request(channel, method, wake=True, **params), then, failed)

    def finish(self) -> None:
        """Let what was already typed reach the daemon, and hang up."""
        self._queue.put(None)
        self._thread.join(_FINISH_TIMEOUT)
        self._channel.close()

    def _work(self) -> None:
        while job := self._queue.get():
            job()
