"""The records that a team keeps of each subagent."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from pillion.agent.features.teams.board import Board
from pillion.agent.features.teams.forwarding import withdraw_questions
from pillion.protocol.events import AgentEvent, AgentStatus, NewAgent
from pillion.sessions.log import Log
from pillion.store.sessions import SessionRow

Status = AgentStatus


@dataclass(frozen=True, slots=True)
class Member:
    """A subagent, as the latest `agent` event in its lead's log describes it."""

    id: str  # The id of its session.
    name: str
    kind: str  # The name of its type of agent.
    description: str
    is_teammate: bool  # It was given a name, and keeps its tasks between turns.
    is_isolated: bool  # It works in a worktree of its own.
    status: Status = "running"

    @classmethod
    def of(cls, event: AgentEvent) -> "Member":
        return cls(
            id=event["id"],
            name=event["name"],
            kind=event["kind"],
            description=event["description"],
            is_teammate=event["is_teammate"],
            is_isolated=event["is_isolated"],
            status=event["status"],
        )

    def to_event(self) -> NewAgent:
        return {
            "type": "agent",
            "id": self.id,
            "name": self.name,
            "kind": self.kind,
            "description": self.description,
            "is_teammate": self.is_teammate,
            "is_isolated": self.is_isolated,
            "status": self.status,
        }


@dataclass(slots=True)
class Run:
    """One turn of a subagent, as a background job of its lead. TaskOutput waits for it, and TaskStop ends it."""

    id: str  # The subagent's name.
    stop: Callable[[], None]
    is_awaited: bool = False  # An Agent call waits for the report, so it is not sent as a message.
    ending: Status | None = None  # The subagent's next status, if the lead or the lead's user has ended the run.
    doing: str = ""  # Its latest tool call, for the user.
    report: str = ""
    is_failure: bool = False
    paths: tuple[Path, ...] = ()  # The files that the report may quote.
    finished: asyncio.Event = field(default_factory=asyncio.Event)
    state: str = "is running"  # It completes a sentence that begins "Task ID".

    def take_output(self) -> str:
        if self.finished.is_set() and self.state == "has ended":
            return "Its report comes as a message."
        return ""


def part_from_original(log: Log, original: SessionRow) -> None:
    """Mark a copied log as a fork, which takes along neither the original's subagents nor its worktree."""
    members = [Member.of(event) for event in log.history.agents.values()]
    for member in members:
        if member.status != "stopped":
            log.append(replace(member, status="stopped").to_event())
            withdraw_questions(member.id, log)
            Board(log).free(member.name)
    cwd = None if log.history.worktree else log.history.cwd
    log.append({"type": "fork", "of": original.id, "worktree": None, "cwd": cwd})
