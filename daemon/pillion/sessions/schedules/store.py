"""The stored schedules."""

import json
import time
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from pillion.errors import PillionError
from pillion.sessions.schedules import timing
from pillion.store.schedules import ScheduleTable
from pillion.tasks import Signal

MAX_SCHEDULES = 100
_BUDGET = {"max_turns": 50, "max_tokens": 5_000_000}
LIFETIME_DAYS = 30  # Of one that a session made, unless it is durable.


@dataclass(frozen=True, slots=True)
class Schedule:
    prompt: str
    when: str
    zone: str
    root: str
    cwd: str
    home: str | None = None  # The session that it runs in. Without one, each run has a new session.
    is_users: bool = True  # Otherwise the model wrote the prompt.
    is_recurring: bool = True
    expires: float | None = None
    options: dict[str, Any] = field(default_factory=dict)  # For its runs. They hold no grant but a mode.
    claude_folder: str | None = None
    id: int = 0
    due: float = 0.0
    session: str | None = None  # Of the latest run, as are the next two.
    run: str | None = None  # Its prompt's key, for as long as it lasts.
    outcome: str = ""

    @property
    def is_over(self) -> bool:
        """One that has had its only run stays listed for a while, with its outcome."""
        return not self.is_recurring and bool(self.outcome)

    def __str__(self) -> str:
        often = f"every {self.when}" if timing.interval(self.when) else self.when
        due = "running" if self.run else f"next {timing.shown(self.due, self.zone)}"
        return f"{self.id}: {often if self.is_recurring else 'once'}, {due}: {' '.join(self.prompt.split())[:80]}"


class ScheduleStore:
    def __init__(self, table: ScheduleTable) -> None:
        self._table = table
        self._known: list[Schedule] | None = None
        self.changed: Signal[[]] = Signal()

    def all(self) -> list[Schedule]:
        if self._known is None:
            self._known = [Schedule(**json.loads(body) | {"id": id}) for id, body in self._table.all()]
        return self._known

    def named(self, id: str, *, home: str | None = None) -> Schedule:
        """With a `home`, it must be that session's."""
        if found := [one for one in self.all() if str(one.id) == id and home in (None, one.home)]:
            return found[0]
        raise PillionError(f"{'this session has' if home else 'there is'} no schedule {id}.")

    def add(self, schedule: Schedule) -> Schedule:
        if not schedule.prompt.strip():
            raise PillionError("the prompt is empty.")
        if sum(not one.is_over for one in self.all()) >= MAX_SCHEDULES:
            raise PillionError(f"there are {MAX_SCHEDULES} schedules, which is the limit. Remove one first.")
        due = timing.next_time(schedule.when, schedule.zone, time.time())
        schedule = replace(schedule, due=schedule.due or due, options=_BUDGET | schedule.options)
        schedule = replace(schedule, id=self._table.add(json.dumps(asdict(schedule))))
        self._changed()
        return schedule

    def save(self, schedule: Schedule) -> None:
        self._table.update(schedule.id, json.dumps(asdict(schedule)))
        self._changed()

    def remove(self, schedule: Schedule) -> None:
        self._table.delete(schedule.id)
        self._changed()

    def _changed(self) -> None:
        self._known = None
        self.changed()
