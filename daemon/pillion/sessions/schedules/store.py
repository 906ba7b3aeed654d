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
_DEFAULT_BUDGET = {"max_turns": 50, "max_tokens": 5_000_000}
LIFETIME_DAYS = 30  # How long a schedule that a session made lasts, unless it is durable.


@dataclass(frozen=True, slots=True)
class Schedule:
    """A prompt, the times at which it runs, and the state of its latest run. The field names are the stored keys."""

    prompt: str
    when: str  # An interval or a cron expression.
    zone: str
    root: str
    cwd: str
    home: str | None = None  # The session that it runs in. Without one, each run has a new session.
    is_users: bool = True  # Whether the user wrote the prompt, rather than the model.
    is_recurring: bool = True
    expires: float | None = None
    options: dict[str, Any] = field(default_factory=dict)  # The `Options` of its runs. They grant nothing but a mode.
    claude_folder: str | None = None
    id: int = 0
    due: float = 0.0
    session: str | None = None  # The session of the latest run.
    run: str | None = None  # The key of that run's prompt, for as long as the run lasts.
    outcome: str = ""  # How that run ended.

    @property
    def is_over(self) -> bool:
        """Whether the schedule has had its only run. It then stays listed for a while, with its outcome."""
        return not self.is_recurring and bool(self.outcome)

    def __str__(self) -> str:
        if not self.is_recurring:
            often = "once"
        elif timing.interval(self.when):
            often = f"every {self.when}"
        else:
            often = self.when
        due = "running" if self.run else f"next {timing.shown(self.due, self.zone)}"
        return f"{self.id}: {often}, {due}: {' '.join(self.prompt.split())[:80]}"


class ScheduleStore:
    """Reads and writes schedules, and fires `changed` after each write."""

    def __init__(self, table: ScheduleTable) -> None:
        self._table = table
        self._cache: list[Schedule] | None = None
        self.changed: Signal[[]] = Signal()

    def all(self) -> list[Schedule]:
        if self._cache is None:
            self._cache = [Schedule(**json.loads(body) | {"id": id}) for id, body in self._table.all()]
        return self._cache

    def named(self, id: str, *, home: str | None = None) -> Schedule:
        """The schedule with this id. With a `home`, it must belong to that session."""
        for schedule in self.all():
            if str(schedule.id) == id and home in (None, schedule.home):
                return schedule
        if home:
            raise PillionError(f"this session has no schedule {id}.")
        raise PillionError(f"there is no schedule {id}.")

    def add(self, schedule: Schedule) -> Schedule:
        if not schedule.prompt.strip():
            raise PillionError("the prompt is empty.")
        active = [other for other in self.all() if not other.is_over]
        if len(active) >= MAX_SCHEDULES:
            raise PillionError(f"there are {MAX_SCHEDULES} schedules, which is the limit. Remove one first.")
        due = timing.next_time(schedule.when, schedule.zone, time.time())
        schedule = replace(schedule, due=schedule.due or due, options=_DEFAULT_BUDGET | schedule.options)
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
        self._cache = None
        self.changed()
