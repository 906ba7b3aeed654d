"""The thread that follows a session's log for the terminal."""

import contextlib
import threading
from collections.abc import Callable
from functools import partial

from pillion.cli.tui.request_queue import Post
from pillion.client.channel import Channel, Event, Live
from pillion.client.connection import Route
from pillion.errors import PillionError

_FRAME_SECONDS = 0.03
_RECONNECT_SECONDS = 0.5


class Feed:
    def __init__(
        self,
        channel: Channel,
        after: int,
        post: Post,
        show: Callable[[list[Event], Live], None],
        lost: Callable[[PillionError], None],
    ) -> None:
        self._channel = channel
        self._after = after
        self._post = post
        self._show = show
        self._lost = lost
        self._closed = threading.Event()
        self._shown = threading.Semaphore(0)
        # A long session opens at its end, and a question that is still open may lie before that.
        self._earlier = [event for event in channel.session.get("questions", ()) if event["seq"] <= after]
        Route.current.on_change = lambda: post(lambda: None)  # The footer shows it.
        threading.Thread(target=self._listen, daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        self._shown.release()
        self._channel.close()

    def _listen(self) -> None:
        has_told = False
        while not self._closed.is_set():
            try:
                for events, live in self._channel.follow(self._after):
                    self._after, has_told = events[-1]["seq"] if events else self._after, False
                    events, self._earlier = [*self._earlier, *events], []
                    for event in events:
                        self._fetch_review(event)
                    self._deliver(partial(self._show, events, live))
                    self._closed.wait(_FRAME_SECONDS)
            except PillionError as error:
                if not has_told:
                    self._deliver(partial(self._lost, error))
                has_told = True
                self._closed.wait(_RECONNECT_SECONDS)

    def _deliver(self, action: Callable[[], None]) -> None:
        """Wait until it is shown, so that a slow terminal falls behind in the log and not in memory."""

        def deliver() -> None:
            self._shown.release()
            if not self._closed.is_set():
                action()

        if not self._closed.is_set():
            self._post(deliver)
            self._shown.acquire()

    def _fetch_review(self, event: Event) -> None:
        if event.get("review"):
            with contextlib.suppress(PillionError):  # Old reviews are pruned.
                event["report"] = self._channel.call("reviews/show", id=event["review"])
