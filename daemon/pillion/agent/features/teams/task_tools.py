"""The tools for the task list."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import Field

from pillion.agent.features.base import AgentContext, Feature, FeatureTool
from pillion.agent.features.teams.board import Board, Status, Task
from pillion.agent.features.teams.team import Team
from pillion.agent.tools.base import I, Input, Invocation, Result, Tool
from pillion.sessions.sources import now_denied, sources_of
from pillion.text.display import count

_MAX_SUBJECT_LENGTH = 300


class _Create(Input):
    subject: str = Field(min_length=1, max_length=_MAX_SUBJECT_LENGTH)
    description: str = ""
    activeForm: str = ""
    metadata: dict[str, Any] = Field(default_factory=dict)


class _Named(Input):
    model_config = Input.model_config | {"coerce_numbers_to_str": True}
    taskId: str


class _Update(_Named):
    status: Status | None = None
    subject: str | None = Field(None, min_length=1, max_length=_MAX_SUBJECT_LENGTH)
    description: str | None = None
    activeForm: str | None = None
    owner: str | None = None
    addBlocks: list[str] | None = None
    addBlockedBy: list[str] | None = None
    metadata: dict[str, Any] | None = None


def _line(board: Board, task: Task) -> str:
    owner = f" ({task.owner})" if task.owner else ""
    blockers = f" [waits for {', '.join(ids)}]" if (ids := board.blockers(task)) else ""
    return f"#{task.id} [{task.status}] {task.subject}{owner}{blockers}"


def _readable(context: AgentContext, team: Team, tasks: Sequence[Task]) -> list[Task]:
    """The tasks as this agent may see them: without another agent's words about a file that is now denied."""
    own = [team.name_of(context)]
    denied = set(map(str, now_denied(context.place.view, _paths(context, team, tasks), "task")))

    def is_withheld(task: Task) -> bool:
        return task.writers != own and not denied.isdisjoint(sources_of(task.paths).unexcused)

    return [task.withheld() if denied and is_withheld(task) else task for task in tasks]


def _paths(context: AgentContext, team: Team, tasks: Sequence[Task]) -> tuple[Path, ...]:
    """The files that other agents' words in these tasks may quote."""
    own = [team.name_of(context)]
    return tuple(map(Path, sorted({path for task in tasks if task.writers != own for path in task.paths})))


class _OnBoard(FeatureTool[I]):
    def __init__(self, context: AgentContext, team: Team) -> None:
        super().__init__(context)
        self._team = team

    @property
    def _board(self) -> Board:
        return self._team.board


class TaskCreate(_OnBoard[_Create]):
    name = "TaskCreate"
    description = "Add to the task list, which the user sees and subagents share. Use it for work of several steps."
    input = _Create

    def subject(self, arguments: _Create) -> str:
        return arguments.subject

    async def run(self, arguments: _Create, use: Invocation) -> Result:
        subject = " ".join(arguments.subject.split())
        writer, held = self._team.name_of(self._context), self._context.log.history.held
        task = self._board.create(
            subject, arguments.description, arguments.activeForm, arguments.metadata, writer, held
        )
        return Result(_line(self._board, task), f"Task {task.id}")


class TaskGet(_OnBoard[_Named]):
    name = "TaskGet"
    description = "One task in full."
    input = _Named

    def subject(self, arguments: _Named) -> str:
        return arguments.taskId

    async def run(self, arguments: _Named, use: Invocation) -> Result:
        (task,) = _readable(self._context, self._team, [self._board.get(arguments.taskId)])
        waiting = ", ".join(other.id for other in self._board.all() if task.id in other.blocked_by)
        more = (task.description, waiting and f"Blocks {waiting}", json.dumps(task.metadata) * bool(task.metadata))
        text = "\n".join([_line(self._board, task), *filter(None, more)])
        return Result(text, task.subject, paths=_paths(self._context, self._team, [task]))


class TaskUpdate(_OnBoard[_Update]):
    name = "TaskUpdate"
    description = (
        "Change a task. Setting in_progress claims it, and fails if it is another's. Mark it completed at once."
    )
    input = _Update

    def subject(self, arguments: _Update) -> str:
        return arguments.taskId

    async def run(self, arguments: _Update, use: Invocation) -> Result:
        board, team = self._board, self._team
        was = board.get(arguments.taskId)
        metadata = was.metadata | (arguments.metadata or {})
        status = arguments.status or was.status
        owner = was.owner if status != "pending" or was.status == "pending" else None
        if arguments.owner is not None:
            owner = team.address(arguments.owner, for_work=True) if arguments.owner else None
        wanted = replace(
            was,
            status=status,
            subject=" ".join((arguments.subject or was.subject).split()),
            description=was.description if arguments.description is None else arguments.description,
            active_form=arguments.activeForm or was.active_form,
            owner=owner,
            blocked_by=list(
                dict.fromkeys([*was.blocked_by, *(board.get(id).id for id in arguments.addBlockedBy or ())])
            ),
            metadata={key: value for key, value in metadata.items() if value is not None},
        )
        actor = team.name_of(self._context)
        if wanted.texts != was.texts:
            wanted = wanted.written_by(actor, self._context.log.history.held)
        (task,) = _readable(self._context, self._team, [board.update(wanted, actor, arguments.addBlocks or ())])
        summary = f"{task.subject}: {arguments.status or 'changed'}".replace("in_progress", "begun")
        return Result(_line(board, task), summary, paths=_paths(self._context, self._team, [task]))


class TaskList(_OnBoard[Input]):
    name = "TaskList"
    description = "Every task, with its status and owner."
    input = Input

    async def run(self, arguments: Input, use: Invocation) -> Result:
        tasks = _readable(self._context, self._team, self._board.all())
        text = "\n".join(_line(self._board, task) for task in tasks) or "No tasks."
        return Result(text, count(len(tasks), "task"), paths=_paths(self._context, self._team, tasks))


class TaskBoard(Feature):
    def __init__(self, context: AgentContext, team: Team) -> None:
        super().__init__(context)
        self._team = team
        self._tools: list[Tool[Any]] = [kind(context, team) for kind in (TaskCreate, TaskGet, TaskUpdate, TaskList)]

    def tools(self) -> Sequence[Tool[Any]]:
        return self._tools

    def live(self) -> Mapping[str, object]:
        board = self._team.board
        return {
            "tasks": [
                {
                    "id": t.id,
                    "subject": t.subject,
                    "active_form": t.active_form,
                    "status": t.status,
                    "owner": t.owner,
                    "blocked_by": board.blockers(t),
                }
                for t in board.all()
            ]
        }

    async def after_compaction(self) -> None:
        board = self._team.board
        if tasks := _readable(
            self.context, self._team, [task for task in board.all() if task.status != "completed"][:50]
        ):
            lines = [_line(board, task) for task in tasks]
            self.context.remind_model(
                "\n".join(["Tasks that are not completed:", *lines]), _paths(self.context, self._team, tasks)
            )
