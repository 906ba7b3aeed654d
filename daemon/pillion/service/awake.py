"""Keeps a Mac from idle sleep while the built-in agent works."""

import asyncio
import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING

from pillion.errors import PillionError
from pillion.process import ChildProcess, find_program
from pillion.sessions.host import Host
from pillion.tasks import Tasks, wait_for_event

if TYPE_CHECKING:
    from pillion.protocol.events import Event
    from pillion.sessions.session import Session

log = logging.getLogger("pillion")

_RECHECK_SECONDS = 2.0  # A turn can stop without an event, as when its workspace is closed.


class SleepBlocker:
    """Runs one `caffeinate` for as long as any turn runs. A turn that waits for an answer lets the machine sleep."""

    def __init__(self, host: Host) -> None:
        self._sessions: set[Session] = set()  # Those that may be in a turn.
        self._changed = asyncio.Event()
        self._tasks = Tasks()
        self._task: asyncio.Task[None] | None = None
        host.stored.connect(self._saw_event)

    def close(self) -> None:
        self._tasks.cancel()

    def _saw_event(self, session: "Session", _: "Event") -> None:
        # The session's state is read later, in the task: a prompt is stored just before its turn starts.
        self._sessions.add(session)
        self._changed.set()
        if self._task is None or self._task.done():
            self._task = self._tasks.start(self._block_sleep())

    def _is_any_running(self) -> bool:
        self._sessions = {session for session in self._sessions if session.state == "running"}
        return bool(self._sessions)

    async def _block_sleep(self) -> None:
        if not self._is_any_running():
            return
        caffeinate = await _start_caffeinate()
        try:
            while self._is_any_running():
                self._changed.clear()
                await wait_for_event(self._changed, _RECHECK_SECONDS)
        finally:
            if caffeinate:
                caffeinate.end()


async def _start_caffeinate() -> ChildProcess | None:
    """Start `caffeinate`, if the system has it. Like any `ChildProcess`, it ends even if the daemon is killed."""
    program = find_program("caffeinate", os.environ)
    if not program:
        return None
    try:
        return await ChildProcess.start([program, "-i"], Path("/"), os.environ)
    except PillionError as error:
        log.warning("the machine may sleep during this turn: %s", error)
        return None
