"""The stored schedules."""

import json
import time
from dataclasses import asdict, dataclass, replace

from pillion.agent import timing
from pillion.errors import PillionError
from pillion.store.schedules import ScheduleTable
from pillion.tasks import Signal

MOST_SCHEDULES = 100
USUAL_TURNS = 50
USUAL_TOKENS = 5_000_000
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
    mode: str | None = None
    model: str | None = None
    max_turns: int = USUAL_TURNS
    max_tokens: int = USUAL_TOKENS
    claude_folder: str | None = None
    id: int = 0
    due: float = 0.0
    session: str | None = None  # Of the latest run, as are the next two.
    run: str | None = None  # Its prompt's key, for as long as it lasts.
    outcome: str = ""

    def __str__(self) -> str:
        often = f"every {self.when}" if timing.interval(self.when) else self.when
        due = "running" if self.run else f"next {timing.shown(self.due, self.zone)}"
        return f"{self.id}: {often if self.is_recurring else 'once'}, {due}: {' '.join(self.prompt.split())[:80]}"


class Timetable:
    def __init__(self, table: ScheduleTable) -> None:
        self._table = table
        self.changed: Signal[[]] = Signal()

    def all(self) -> list[Schedule]:
        return [Schedule(**json.loads(body) | {"id": id}) for id, body in self._table.all()]

    def named(self, id: str, *, home: str | None = None) -> Schedule:
        """With a `home`, it must be that session's."""
        if found := [one for one in self.all() if str(one.id) == id and home in (None, one.home)]:
            return found[0]
        raise PillionError(f"{'this session has' if home else 'there is'} no schedule {id}.")

    def add(self, schedule: Schedule) -> Schedule:
        if not schedule.prompt.strip():
            raise PillionError("the prompt is empty.")
        if len(self.all()) >= MOST_SCHEDULES:
            raise PillionError(f"there are {MOST_SCHEDULES} schedules, which is the limit. Remove one first.")
        due = timing.next_time(schedule.when, schedule.zone, time.time())
        schedule = replace(schedule, due=schedule.due or due)
        schedule = replace(schedule, id=self._table.add(json.dumps(asdict(schedule))))
        self.changed()
        return schedule

    def save(self, schedule: Schedule) -> None:
        self._table.update(schedule.id, json.dumps(asdict(schedule)))
        self.changed()

    def remove(self, schedule: Schedule) -> None:
        self._table.delete(schedule.id)
        self.changed()
