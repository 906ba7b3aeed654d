"""The thread that follows a session's log, for the terminal and for ACP."""

import contextlib
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from pillion.client.channel import Channel, request
from pillion.client.connection import Route
from pillion.errors import PillionError
from pillion.protocol import methods
from pillion.protocol.events import Event
from pillion.protocol.replies import Live
from pillion.protocol.reviews import ReviewWithText

Post = Callable[[Callable[[], object]], None]  # Runs a function on the thread that draws.

_FRAME_SECONDS = 0.03
_RECONNECT_SECONDS = 0.5


@dataclass(frozen=True, slots=True)
class FeedItem:
    """An event, with the review that it names. The feed fetches the review, so that drawing never waits for it."""

    event: Event
    review: ReviewWithText | None = None


class Feed:
    """Follows a log from the seq `after`, and posts each batch of events to `on_batch`.

    If the daemon cannot be reached, the feed posts the error to `on_lost` once, and keeps trying.
    """

    def __init__(
        self,
        channel: Channel,
        after: int,
        post: Post,
        on_batch: Callable[[list[FeedItem], Live], None],
        on_lost: Callable[[PillionError], None],
    ) -> None:
        self._channel = channel
        self._after = after
        self._post = post
        self._on_batch = on_batch
        self._on_lost = on_lost
        self._closed = threading.Event()
        self._delivered = threading.Semaphore(0)
        # A long session opens near its end, and a question that is still open may lie before that.
        self._earlier_questions = [question for question in channel.session["questions"] if question["seq"] <= after]
        # The footer shows the state of the link, and posting anything redraws it.
        Route.current.on_change = lambda: post(lambda: None)
        threading.Thread(target=self._follow, daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        self._delivered.release()
        self._channel.close()

    def _follow(self) -> None:
        has_reported_loss = False
        while not self._closed.is_set():
            try:
                for events, live in self._channel.follow(self._after):
                    has_reported_loss = False
                    if events:
                        self._after = events[-1]["seq"]
                    batch: list[Event] = [*self._earlier_questions, *events]
                    self._earlier_questions = []
                    items = [FeedItem(event, self._fetch_review(event)) for event in batch]
                    self._deliver(partial(self._on_batch, items, live))
                    self._closed.wait(_FRAME_SECONDS)
            except PillionError as error:
                if not has_reported_loss:
                    self._deliver(partial(self._on_lost, error))
                has_reported_loss = True
                self._closed.wait(_RECONNECT_SECONDS)

    def _deliver(self, action: Callable[[], None]) -> None:
        """Post an action and wait until it starts, so that a slow terminal falls behind and nothing piles up."""

        def run() -> None:
            self._delivered.release()
            if not self._closed.is_set():
                action()

        if not self._closed.is_set():
            self._post(run)
            self._delivered.acquire()

    def _fetch_review(self, event: Event) -> ReviewWithText | None:
        if review_id := _review_id(event):
            with contextlib.suppress(PillionError):  # Old reviews are pruned.
                return request(self._channel, methods.SHOW_REVIEW, id=review_id)
        return None


def _review_id(event: Event) -> str | None:
    if event["type"] == "tool_result":
        return event["review"]
    if event["type"] == "question" and event["kind"] == "review":
        return event["review"]
    return None
