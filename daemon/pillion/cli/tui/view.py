"""One session as one terminal sees it."""

from pillion.cli.tui.feed import Feed
from pillion.cli.tui.questions import Questions
from pillion.cli.tui.request_queue import Post, RequestQueue
from pillion.cli.tui.status import Status
from pillion.cli.tui.transcript import Transcript
from pillion.client.channel import PAGE, Channel, Event, Live, Stopped
from pillion.client.events import is_reply
from pillion.errors import PillionError

_RECENT_EVENTS = 80


class SessionView:
    def __init__(self, channel: Channel, transcript: Transcript, post: Post, after: int | None = None) -> None:
        session = channel.session
        start = max(session["seq"] - _RECENT_EVENTS, 0) if after is None else after
        self.id = channel.id
        self.is_used = False
        self.transcript = transcript
        self.status = Status(session, is_whole=not start)
        self.errands = RequestQueue(channel, post, self.transcript.complain)
        self.questions = Questions(self.errands, transcript)
        if start:
            transcript.say([("dim", f"… `pillion sessions export {self.id[:8]}` has what came before.")])
        self._feed = Feed(channel.twin(), start, post, self._show, self._lost)

    def close(self) -> None:
        self._feed.close()
        self.errands.finish()

    def _show(self, events: list[Event], live: Live) -> None:
        for event in events:
            self.is_used = self.is_used or event["type"] == "prompt" or is_reply(event)
            self.transcript.take(event)
            self.status.take(event)
            self.questions.take(event)
        if len(events) < PAGE:  # Otherwise what is live lies beyond events that are yet to come.
            self.status.live = live
            self.transcript.stream(live["text"])
            self.questions.refresh(live["questions"])

    def _lost(self, error: PillionError) -> None:
        self.status.live |= {"state": "idle", "selection": None}
        self.questions.refresh([])
        if isinstance(error, Stopped):
            self.transcript.say([("yellow", "The daemon has stopped. Your next prompt starts it again.")])
        else:
            self.transcript.complain(str(error))
