"""The `schedules/` methods, which `pillion schedule` calls."""

import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from pydantic import PositiveInt

from pillion.errors import PillionError
from pillion.policy.calls import Mode
from pillion.protocol.reports import ScheduleOptions, ScheduleReport
from pillion.rpc import Method, Params
from pillion.sessions.host import Host
from pillion.sessions.schedules import timing
from pillion.sessions.schedules.store import Schedule
from pillion.workspace.caller import Caller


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


def _report(schedule: Schedule) -> ScheduleReport:
    return {
        "id": schedule.id,
        "prompt": schedule.prompt,
        "when": schedule.when,
        "zone": schedule.zone,
        "cwd": schedule.cwd,
        "is_recurring": schedule.is_recurring,
        "due": schedule.due,
        "session": schedule.session,
        "outcome": schedule.outcome,
        "options": cast(ScheduleOptions, schedule.options),  # They are stored JSON, dumped from validated options.
        "is_running": bool(schedule.run),
        "next": "never" if schedule.is_over else timing.shown(schedule.due, schedule.zone),
    }


class ScheduleHandlers:
    """Serves the schedule methods on one connection. They only change the store, which the scheduler follows."""

    def __init__(self, host: Host, caller: Caller, root: Callable[[], Path]) -> None:
        self._host = host
        self._store = host.schedules
        self._caller = caller
        self._root = root
        self.methods: dict[str, Method[Any]] = {
            "schedules/add": Method(_Add, self._add),
            "schedules/list": Method(_List, self._list),
            "schedules/run": Method(_Named, self._run),
            "schedules/remove": Method(_Named, self._remove),
        }

    async def _add(self, params: _Add) -> ScheduleReport:
        root = self._root()
        self._host.sessions.lend(root, params.environment)
        schedule = Schedule(
            params.prompt,
            " ".join(params.when.split()),
            params.zone or timing.local_zone(params.environment),
            str(root),
            str(self._caller.cwd),
            is_recurring=not params.once,
            options=params.model_dump(include={"mode", "model", "max_turns", "max_tokens"}, exclude_none=True),
            claude_folder=str(self._caller.claude_folder),
        )
        return _report(self._store.add(schedule))

    async def _list(self, params: _List) -> list[ScheduleReport]:
        return [_report(schedule) for schedule in self._store.all() if params.all or schedule.root == str(self._root())]

    async def _run(self, params: _Named) -> None:
        schedule = self._store.named(params.id)
        if schedule.run:
            raise PillionError(f"schedule {schedule.id} is running. `pillion attach {schedule.session}` joins it.")
        self._store.save(replace(schedule, due=time.time(), outcome=""))

    async def _remove(self, params: _Named) -> ScheduleReport:
        schedule = self._store.named(params.id)
        self._store.remove(schedule)
        return _report(schedule)
