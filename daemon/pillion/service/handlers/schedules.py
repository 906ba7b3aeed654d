"""What `pillion schedule` can ask."""

import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import PositiveInt

from pillion.errors import PillionError
from pillion.policy.calls import Mode
from pillion.rpc import Method, Params
from pillion.service.handlers.reports import Json
from pillion.sessions.host import Host
from pillion.sessions.schedules import timing
from pillion.sessions.schedules.store import Schedule
from pillion.workspace.caller import Caller

_SHOWN = ("id", "prompt", "when", "zone", "cwd", "is_recurring", "due", "session", "outcome", "options")


class _Add(Params):
    when: str
    prompt: str
    environment: dict[str, str]
    zone: str | None = None
    once: bool = False
    mode: Mode | None = None
    model: str | None = None
    max_turns: PositiveInt | None = None
    max_tokens: PositiveInt | None = None


class _Named(Params):
    id: str


class _List(Params):
    all: bool = False


def _report(schedule: Schedule) -> Json:
    shown = {name: getattr(schedule, name) for name in _SHOWN}
    return shown | {
        "is_running": bool(schedule.run),
        "next": "never" if schedule.is_over else timing.shown(schedule.due, schedule.zone),
    }


class ScheduleHandlers:
    def __init__(self, host: Host, caller: Caller, root: Callable[[], Path]) -> None:
        self._host, self._timetable = host, host.timetable
        self._caller = caller
        self._root = root
        self.methods: dict[str, Method[Any]] = {
            "schedules/add": Method(_Add, self._add),
            "schedules/list": Method(_List, self._list),
            "schedules/run": Method(_Named, self._run),
            "schedules/remove": Method(_Named, self._remove),
        }

    async def _add(self, params: _Add) -> Json:
        root, caller = self._root(), self._caller
        self._host.sessions.lend(root, params.environment)
        schedule = Schedule(
            params.prompt,
            " ".join(params.when.split()),
            params.zone or timing.local_zone(params.environment),
            str(root),
            str(caller.cwd),
            is_recurring=not params.once,
            options=params.model_dump(include={"mode", "model", "max_turns", "max_tokens"}, exclude_none=True),
            claude_folder=str(caller.claude_folder),
        )
        return _report(self._timetable.add(schedule))

    async def _list(self, params: _List) -> list[Json]:
        return [_report(one) for one in self._timetable.all() if params.all or one.root == str(self._root())]

    async def _run(self, params: _Named) -> None:
        if (schedule := self._timetable.named(params.id)).run:
            raise PillionError(f"schedule {schedule.id} is running. `pillion attach {schedule.session}` joins it.")
        self._timetable.save(replace(schedule, due=time.time(), outcome=""))

    async def _remove(self, params: _Named) -> Json:
        self._timetable.remove(schedule := self._timetable.named(params.id))
        return _report(schedule)
