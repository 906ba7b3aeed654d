"""A line to one session that outlives the daemon."""

import contextlib
import fcntl
import os
import time
from collections.abc import Iterator
from functools import partial
from typing import Any

from pillion import dial, home
from pillion.cli.link import Disconnected, Link
from pillion.errors import PillionError

Event = dict[str, Any]
Live = dict[str, Any]

PAGE = 500  # The most events in one answer.
_QUICK_DEATH = 10.0
_QUICK_DEATHS_FORGIVEN = 4


class Stopped(PillionError):
    """The daemon is gone, and it is not for us to start another."""


def new_key() -> str:
    return os.urandom(16).hex()


def _was_stopped() -> bool:
    """A daemon that is told to stop removes its socket before it hangs up. One that crashes cannot."""
    with open(home.run_file("start.lock"), "a") as turn:
        fcntl.flock(turn, fcntl.LOCK_SH)  # A daemon that is starting has no socket for a moment.
        return not os.path.exists(home.socket_file())


class Channel:
    """For one thread. A call that a crash cuts short is sent again, so prompts and answers carry keys."""

    def __init__(self, session: dict[str, Any], options: dict[str, object], link: Link | None = None) -> None:
        self.session = session  # As it was when it was opened.
        self.id: str = session["id"]
        self._options = options
        self._link = link
        self._deaths: list[float] = []
        self._is_closed = False
        # The daemon forgets a session that has had no prompt, so such a one may have to be made again.
        self._is_blank = not session["title"]

    @classmethod
    def open(cls, options: dict[str, object], **which: object) -> "Channel":
        link = Link()
        session = link.call("sessions/open", environment=dict(os.environ), options=options, **which)
        return cls(session, dict(options), link)

    def twin(self) -> "Channel":
        """Another line to the same session, for another thread."""
        return Channel(self.session, self._options)

    def close(self) -> None:
        self._is_closed = True
        if self._link:
            self._link.hang_up()

    def ask(self, method: str, **params: Any) -> Any:
        """Call a method of this session."""
        return self.call(f"sessions/{method}", id=self.id, **params)

    def call(self, method: str, *, wake: bool = False, **params: object) -> Any:
        """With `wake`, the user has asked for something, so even a daemon that was stopped is started."""
        while not self._is_closed:
            try:
                self._link = self._link or self._rejoin(wake)
                result = self._link.call(method, **params)
            except Disconnected:
                self._link = None
                self._deaths = [*self._deaths[-_QUICK_DEATHS_FORGIVEN:], time.monotonic()]
                if not self._is_closed and self._keeps_dying():
                    raise Stopped("the daemon keeps crashing. `pillion logs` may say why.") from None
            except PillionError as error:
                if not (wake and str(error).startswith(f"session {self.id} is not open")):
                    raise
                self._link, wake = self._rejoin(wake), False  # `pillion down` put it away.
            else:
                self._is_blank &= method != "sessions/prompt"
                return result
        raise Stopped("this session was left.")

    def follow(self, after: int) -> Iterator[tuple[list[Event], Live]]:
        """Each batch of events past `after`, with what is live, for ever."""
        seen, link = None, None
        while True:
            news = self.ask("events", after=after, seen=seen)
            if link is not self._link:
                link = self._link
                if self._is_blank and after:
                    after, seen = 0, None
                    continue
            events, live = news["events"], news["live"]
            after, seen = events[-1]["seq"] if events else after, live["revision"]
            for event in events:
                self._is_blank &= event["type"] != "prompt"
                if event["type"] == "settings":
                    self._options.update(mode=event["mode"], model=event["model"])
            yield events, live

    def log(self) -> Iterator[Event]:
        """Every event so far."""
        for events, _ in self.follow(0):
            yield from events
            if len(events) < PAGE:
                return

    def _keeps_dying(self) -> bool:
        return len(self._deaths) > _QUICK_DEATHS_FORGIVEN and time.monotonic() - self._deaths[0] < 3 * _QUICK_DEATH

    def _rejoin(self, wake: bool) -> Link:
        connection = dial.connect("control")
        if not (connection or wake) and (self._keeps_dying() or _was_stopped()):
            raise Stopped(f"the daemon was stopped. `pillion --resume {self.id[:8]}` goes on with this session.")
        link = Link(connection)
        join = partial(link.call, "sessions/open", environment=dict(os.environ))
        if self._is_blank:
            with contextlib.suppress(PillionError):  # It exists still.
                join(id=self.id, options=dict(self._options))
        # The session knows its mode and model, and either may have been changed since we heard.
        join(resume=self.id, options=self._options | {"mode": None, "model": None})
        return link
