"""One subagent as its lead's log has it, and one stretch of its work."""

import asyncio
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Literal

from pillion.agent.features.teams.board import Board
from pillion.agent.features.teams.forwarding import withdraw_questions
from pillion.protocol.events import Event
from pillion.sessions.log import Log
from pillion.store.sessions import SessionRow

# A message wakes one in any state but the last.
Status = Literal["running", "idle", "failed", "interrupted", "stopped"]


@dataclass(frozen=True, slots=True)
class Member:
    id: str
    name: str
    kind: str  # Its type's name.
    description: str
    is_teammate: bool  # It was given a name, and keeps its tasks between turns.
    is_isolated: bool
    status: Status = "running"

    @classmethod
    def of(cls, event: Event) -> "Member":
        return cls(**{one.name: event[one.name] for one in fields(cls)})


@dataclass(slots=True)
class Run:
    """A member's work until its turn ends. It is what TaskOutput waits for, and what TaskStop ends."""

    id: str
    stop: Callable[[], None]
    is_awaited: bool = False  # Its report is a call's result, and not a message.
    ending: Status | None = None  # Set when its lead, or the user of that session, ends it.
    doing: str = ""
    report: str = ""
    is_failure: bool = False
    paths: tuple[Path, ...] = ()
    finished: asyncio.Event = field(default_factory=asyncio.Event)
    state: str = "is running"

    def take_output(self) -> str:
        return "Its report comes as a message." if self.finished.is_set() and self.state == "has ended" else ""


def part_from_original(log: Log, original: SessionRow) -> None:
    """A fork takes along neither the agents of the original nor its worktree."""
    for member in map(Member.of, list(log.history.agents.values())):
        if member.status != "stopped":
            log.append({"type": "agent", **asdict(replace(member, status="stopped"))})
            withdraw_questions(member.id, log)
            Board(log).free(member.name)
    log.append(
        {"type": "fork", "of": original.id, "worktree": None, "cwd": None if log.history.worktree else log.history.cwd}
    )
