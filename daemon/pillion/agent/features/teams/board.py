"""The task list that a session shares with its subagents. No change awaits anything, so a claim is atomic."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, Literal

from pillion.errors import PillionError
from pillion.protocol.events import Event
from pillion.sessions.history import LEAD
from pillion.sessions.log import Log
from pillion.sessions.sources import WITHHELD

MAX_TASKS = 1000
Status = Literal["pending", "in_progress", "completed", "deleted"]


@dataclass(frozen=True, slots=True)
class Task:
    id: str
    subject: str
    description: str = ""
    active_form: str = ""
    status: Status = "pending"
    owner: str | None = None
    blocked_by: list[str] = field(default_factory=list)
    metadata: dict[str, Any] = field(default_factory=dict)
    writers: list[str] = field(default_factory=list)  # The agents who wrote any of its text.
    paths: list[str] = field(default_factory=list)  # The files that they had read by then, which it may quote.

    @classmethod
    def of(cls, event: Event) -> "Task":
        return cls(**{one.name: event[one.name] for one in fields(cls) if one.name in event})

    @property
    def texts(self) -> tuple[object, ...]:
        """Every part in which an agent can write what it likes."""
        return self.subject, self.description, self.active_form, self.metadata

    def written_by(self, writer: str, held: Iterable[str]) -> "Task":
        """The task, marked as holding words of an agent that has read the files `held`."""
        return replace(self, writers=sorted({*self.writers, writer}), paths=sorted({*self.paths, *held}))

    def withheld(self) -> "Task":
        """The task without its text."""
        return replace(self, subject=WITHHELD, description="", active_form="", metadata={}, paths=[])


class Board:
    def __init__(self, log: Log) -> None:
        self._log = log

    def all(self) -> list[Task]:
        return [Task.of(event) for event in self._log.history.tasks.values() if event["status"] != "deleted"]

    def get(self, id: str) -> Task:
        event = self._log.history.tasks.get(id.removeprefix("#"))
        if not event or event["status"] == "deleted":
            raise PillionError(f"there is no task {id}. TaskList has them all.")
        return Task.of(event)

    def blockers(self, task: Task) -> list[str]:
        tasks = self._log.history.tasks
        return [id for id in task.blocked_by if tasks[id]["status"] in ("pending", "in_progress")]

    def create(
        self,
        subject: str,
        description: str,
        active_form: str,
        metadata: dict[str, Any],
        writer: str = LEAD,
        held: Iterable[str] = (),
    ) -> Task:
        if len(self.all()) >= MAX_TASKS:
            raise PillionError(f"the list has its limit of {MAX_TASKS} tasks. Delete some.")
        id = str(len(self._log.history.tasks) + 1)
        task = Task(id, subject, description, active_form, metadata=metadata).written_by(writer, held)
        self._store(task)
        return task

    def update(self, wanted: Task, actor: str, blocks: Iterable[str] = ()) -> Task:
        """All of it is done, or none. Only the lead may touch a task that is another's, or finished."""
        was, waiting = self.get(wanted.id), [self.get(id) for id in blocks]
        if actor != LEAD and was.owner not in (None, actor):
            raise PillionError(f"task {was.id} belongs to {was.owner}. Take another.")
        if actor != LEAD and wanted.owner not in (None, actor):
            raise PillionError("only the lead can give a task to another.")
        if wanted.status == was.status == "in_progress" and wanted == was and was.owner != actor and not waiting:
            raise PillionError(f"task {was.id} belongs to {was.owner}. Set its owner to take it over.")
        if actor != LEAD and was.status == "completed" and wanted.status == "in_progress":
            raise PillionError(f"task {was.id} is completed. Take another.")
        if wanted.id in (before := self._all_before(wanted)) or any(one.id in {wanted.id, *before} for one in waiting):
            raise PillionError(f"task {was.id} would have to wait for itself.")
        if wanted.status != was.status and wanted.status in ("in_progress", "completed"):
            if blockers := self.blockers(wanted):
                raise PillionError(f"task {was.id} has to wait for {', '.join(blockers)}.")
            wanted = replace(wanted, owner=wanted.owner or actor)
        for other in waiting:
            self._store(replace(other, blocked_by=list(dict.fromkeys([*other.blocked_by, wanted.id]))))
        self._store(wanted)
        return wanted

    def free(self, owner: str) -> list[str]:
        held = [task for task in self.all() if task.owner == owner and task.status != "completed"]
        for task in held:
            self._store(replace(task, owner=None, status="pending"))
        return [task.id for task in held]

    def _all_before(self, task: Task) -> set[str]:
        found, left = set[str](), list(task.blocked_by)
        while left:
            if (id := left.pop()) not in found:
                found.add(id)
                left += self._log.history.tasks[id]["blocked_by"]
        return found

    def _store(self, task: Task) -> None:
        self._log.append({"type": "task", **asdict(task)})
