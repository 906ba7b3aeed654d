"""Starts each schedule's runs when they are due, and stays attached to each until it is over."""

import asyncio
import time
import uuid
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from pillion.errors import PillionError
from pillion.policy.paths.identity import respelled
from pillion.protocol.events import Event
from pillion.sessions.client import SessionClient
from pillion.sessions.history import SCHEDULE
from pillion.sessions.options import Options
from pillion.sessions.schedules import timing
from pillion.sessions.schedules.store import Schedule, ScheduleStore
from pillion.tasks import Signal, Tasks, log, log_failure, wait_for_event

if TYPE_CHECKING:
    from pillion.sessions.registry import Sessions
    from pillion.sessions.session import Session

_MAX_WAIT = 30.0  # A timer does not count the time for which the machine sleeps, nor see the clock jump.
_LISTED_WHEN_OVER = 7 * 86400


class Scheduler:
    def __init__(
        self, timetable: ScheduleStore, stored: "Signal[[Session, Event]]", get_sessions: Callable[[], "Sessions"]
    ) -> None:
        self._timetable = timetable
        self._get_sessions = get_sessions  # The registry is loaded only once a schedule is due.
        self._held: dict[int, tuple[Session, SessionClient]] = {}
        self._outcomes: dict[str, str] = {}
        self._stirred = asyncio.Event()
        self._tasks = Tasks()
        timetable.changed.connect(self._stirred.set)
        stored.connect(self._stored)

    def start(self) -> None:
        self._tasks.start(self._keep_time())

    def close(self) -> None:
        self._tasks.cancel()

    def _stored(self, session: "Session", event: Event) -> None:
        if event["type"] == "turn_end" and any(session is held for held, _ in self._held.values()):
            self._outcomes[session.id] = f"error: {event['text']}" if event["outcome"] == "error" else event["outcome"]
        if event["type"] in ("turn_end", "agent"):
            self._stirred.set()

    async def _keep_time(self) -> None:
        while True:
            self._stirred.clear()
            schedules, now = self._timetable.all(), time.time()
            for id in self._held.keys() - {one.id for one in schedules}:
                self._let_go(id)
            for schedule in schedules:
                try:
                    self._look_at(schedule, now)
                except Exception as error:  # It is tried again, and holds up no other.
                    log_failure(f"schedule {schedule.id}", error)
            waits = [_MAX_WAIT, *(one.due - now for one in schedules if one.due > now)]
            await wait_for_event(self._stirred, min(waits) if schedules else None)

    def _look_at(self, schedule: Schedule, now: float) -> None:
        if schedule.run:
            self._see_through(schedule)
        elif schedule.expires and schedule.expires < now:
            self._timetable.remove(schedule)
        elif schedule.due <= now and not schedule.is_over:
            self._begin(schedule, now)
        elif (seconds := timing.interval(schedule.when)) and schedule.due > now + seconds + 1:  # The clock went back.
            self._timetable.save(replace(schedule, due=now + seconds))

    def _begin(self, schedule: Schedule, now: float) -> None:
        """The next time is counted from now, so all the times that were missed come to one run."""
        sessions = self._get_sessions()
        if schedule.home and not sessions.table.get(schedule.home):
            self._timetable.remove(schedule)
        elif not ((home := sessions.loaded(schedule.home or "")) and home.is_working):
            due, session = timing.next_time(schedule.when, schedule.zone, now), schedule.home or str(uuid.uuid4())
            self._timetable.save(replace(schedule, due=due, session=session, run=uuid.uuid4().hex, outcome=""))

    def _see_through(self, schedule: Schedule) -> None:
        """The run is stored before it starts, and its prompt counts once, so this also takes it up after a restart."""
        try:
            session = self._held[schedule.id][0] if schedule.id in self._held else self._join(schedule)
        except PillionError as error:
            log.warning("schedule %d could not run", schedule.id)
            self._finish(schedule, f"error: {error}")
            return
        if self._get_sessions().loaded(session.id) is not session:  # Its workspace was closed.
            del self._held[schedule.id]
        elif not session.is_working:
            self._finish(schedule, self._outcomes.get(session.id, "done"))

    def _join(self, schedule: Schedule) -> "Session":
        sessions, id, name = self._get_sessions(), str(schedule.session), f"schedule {schedule.id}"
        if not (row := sessions.table.get(id)):
            row = sessions.create(respelled(Path(schedule.root)), respelled(Path(schedule.cwd)), id)
            sessions.table.keep_claude_folder(id, Path(schedule.claude_folder) if schedule.claude_folder else None)
            sessions.table.describe(id, title=f"{name}: {' '.join(schedule.prompt.split())}"[:60])
        options = Options.model_validate(schedule.options)
        session, client = self._held[schedule.id] = sessions.attach_borrowing(
            sessions.find(row.root, id), options, name
        )
        session.tell(None if schedule.is_users else SCHEDULE, schedule.prompt, str(schedule.run), client)
        return session

    def _finish(self, schedule: Schedule, outcome: str) -> None:
        expires = schedule.expires if schedule.is_recurring else time.time() + _LISTED_WHEN_OVER
        self._timetable.save(replace(schedule, run=None, outcome=outcome, expires=expires))
        self._let_go(schedule.id)

    def _let_go(self, id: int) -> None:
        if held := self._held.pop(id, None):
            self._outcomes.pop(held[0].id, None)
            self._get_sessions().detach(*held)
