"""A line to one session that outlives the daemon, and the link to its machine."""

import contextlib
import os
import shlex
import time
from collections.abc import Iterator
from functools import partial
from typing import Any

from pillion.client.connection import DaemonConnection, Disconnected, Dropped, Route, Stopped, keyed, new_key, running
from pillion.errors import PillionError

__all__ = ["PAGE", "Channel", "Event", "Live", "Stopped", "new_key", "rejoining"]

Event = dict[str, Any]
Live = dict[str, Any]

PAGE = 500  # The most events in one answer.
_CRASH_WINDOW_SECONDS = 30.0
_QUICK_CRASHES_ALLOWED = 4


def _environment() -> dict[str, str] | None:
    """It belongs to this machine, so a session on another borrows one there."""
    return None if Route.current.host else dict(os.environ)


def rejoining(id: str, local: str = "pillion --resume") -> str:
    """The command that leads back to a session."""
    return f"pillion attach {id[:8]} --ssh {shlex.quote(host)}" if (host := Route.current.host) else f"{local} {id[:8]}"


class Channel:
    """For one thread. A call that a crash or a drop cuts short is sent again, so prompts and answers carry keys."""

    def __init__(
        self, session: dict[str, Any], options: dict[str, object], link: DaemonConnection | None = None
    ) -> None:
        self.session = session  # As it was when it was opened.
        self.id: str = session["id"]
        self._options = options
        self._link = link
        self._deaths: list[float] = []
        self._is_closed = False
        self._is_lazy = bool(Route.current.host)
        # The daemon forgets a session that has had no prompt, so such a one may have to be made again.
        self._is_blank = not session["title"]

    @classmethod
    def open(cls, options: dict[str, object], **which: object) -> "Channel":
        route = Route.current
        while True:
            with contextlib.suppress(Dropped):
                link = DaemonConnection(recovers=True)
                params = {"cwd": route.folder, **which}
                session = link.call("sessions/open", environment=_environment(), options=options, **params)
                route.folder = session["cwd"] if route.host else None
                channel = cls(session, dict(options), link)
                channel._is_lazy |= bool(which.get("lazily"))
                return channel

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
        params = keyed(method, params)
        while not self._is_closed:
            try:
                self._link = self._link or self._rejoin(wake)
                if self._is_closed:  # While the link was down.
                    self._link.hang_up()
                result = self._link.call(method, **params)
            except Dropped:
                self._link = None
            except Disconnected:
                self._link = None
                self._deaths = [*self._deaths[-_QUICK_CRASHES_ALLOWED:], time.monotonic()]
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
        return len(self._deaths) > _QUICK_CRASHES_ALLOWED and time.monotonic() - self._deaths[0] < _CRASH_WINDOW_SECONDS

    def _rejoin(self, wake: bool) -> DaemonConnection:
        try:
            link = DaemonConnection(wake=wake, recovers=True) if wake or not self._keeps_dying() else running()
        except Stopped:
            link = None
        if not link:
            raise Stopped(f"the daemon was stopped. `{rejoining(self.id)}` goes on with this session.")
        join = partial(link.call, "sessions/open", environment=_environment())
        if self._is_blank:
            try:
                join(id=self.id, cwd=self.session["cwd"], options=dict(self._options))
            except Disconnected:
                raise
            except PillionError:  # It exists still.
                pass
        # The session knows its mode and model, and either may have been changed since we heard.
        join(resume=self.id, options=self._options | {"mode": None, "model": None}, lazily=self._is_lazy)
        return link
