"""Starts, wakes and stops the subagents of one session.

Each subagent is a session of its own. The team listens to that session's log, and records its status in the lead's.

| Status | When |
|---|---|
| `running` | A prompt was stored in the subagent's log. The team keeps a `Run` for it until the turn ends. |
| `idle` | Its turn ended normally. |
| `interrupted` | Its turn was interrupted. |
| `failed` | Its turn ended in any other way, or it could not be started. |
| `stopped` | The lead shut it down, or the lead is a fork of the session that started it. |

A message wakes a subagent in any status but `stopped`. When its turn ends, its report reaches the lead in one of three
ways: as the result of the Agent call that waits for it, as a reminder if the lead's side ended the run, or else as a
message. Runs are not stored, so after a restart `Team.resume` makes them again from the logs.
"""

import itertools
import uuid
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Protocol

from pillion.agent.features.base import AgentContext
from pillion.agent.features.teams.board import Board
from pillion.agent.features.teams.forwarding import forward, match_questions, withdraw_questions
from pillion.agent.features.teams.member import Member, Run, Status
from pillion.errors import PillionError
from pillion.protocol.events import Event, TurnOutcome
from pillion.sessions.history import LEAD, SCHEDULE, is_agent_message
from pillion.sessions.options import Options
from pillion.sessions.session import Session
from pillion.sessions.sources import now_denied
from pillion.store.sessions import SessionRow

MAX_RUNNING = 16
MAX_MESSAGES = 500  # Between two prompts of the user's, since agents can keep each other talking for ever.
_RESERVED_NAMES = (LEAD, SCHEDULE, "user", "pillion")
_MAX_DEPARTED = 20
# How a report says that a turn ended early. Any other outcome counts as having failed.
_ENDINGS = {
    "interrupted": "was stopped",
    "max_turns": "reached its turn limit",
    "max_budget": "used up the budget",
    "max_tokens": "used up the budget",
}


class TeamAgent(Protocol):
    """The lead or a loaded subagent, as the team sees it."""

    @property
    def session(self) -> Session: ...

    @property
    def context(self) -> AgentContext: ...

    def follow_lead(self) -> None:
        """Take on the lead's mode and its denials, as they are now."""

    def stop(self) -> None:
        """Interrupt the turn, without waiting for it to end."""


class Team:
    """Starts, wakes and stops the subagents of one lead, and carries their messages. They all share this object."""

    def __init__(self, lead: TeamAgent, load: Callable[[SessionRow, Member], TeamAgent]) -> None:
        self._lead = lead
        self._log = lead.session.log
        self._load = load
        self._loaded: dict[str, TeamAgent] = {}
        self._runs: dict[str, Run] = {}
        self._message_count = 0
        self.board = Board(self._log)
        self._log.appended.connect(self._on_lead_event)

    @property
    def members(self) -> list[Member]:
        return [Member.of(event) for event in self._log.history.agents.values()]

    @property
    def running(self) -> list[Member]:
        """The running members. This is read for every word that streams, so it builds no others."""
        return [Member.of(event) for event in self._log.history.agents.values() if event["status"] == "running"]

    @property
    def loaded(self) -> list[TeamAgent]:
        return list(self._loaded.values())

    def member(self, id: str) -> Member:
        return Member.of(self._log.history.agents[id])

    def name_of(self, context: AgentContext) -> str:
        return self.member(context.log.id).name if context.parent else LEAD

    def address(self, name: str, *, for_work: bool = False) -> str:
        """The exact name of the agent that the model calls `name`. With `for_work`, it must not be shut down."""
        if name.casefold() in (LEAD, f"team-{LEAD}"):
            return LEAD
        member = next((member for member in self.members if member.name.casefold() == name.casefold()), None)
        if not member:
            names = ", ".join([LEAD, *(member.name for member in self.members[-_MAX_DEPARTED:])])
            raise PillionError(f"there is no agent called {name}. There are: {names}.")
        run = self._runs.get(member.id)
        is_stopping = run is not None and run.ending == "stopped"
        if for_work and (member.status == "stopped" or is_stopping):
            raise PillionError(f"{member.name} has been shut down.")
        return member.name

    def doing(self, member: Member) -> str:
        run = self._runs.get(member.id)
        return run.doing if run else ""

    def departed(self, asker: str) -> list[str]:
        """The sessions whose review feedback goes to `asker`. The lead gets that of subagents which are not running."""
        if asker != self._log.id:
            return []
        ended = [member.id for member in self.members if member.status != "running"]
        return ended[-_MAX_DEPARTED:]

    def free_name(self, stem: str, *, exactly: bool) -> str:
        """A name that no agent has. If `stem` is taken, a number is added to it, or with `exactly` it is refused."""
        taken = {name.casefold() for name in _RESERVED_NAMES} | {member.name.casefold() for member in self.members}
        if stem.casefold() not in taken:
            return stem
        if exactly:
            raise PillionError(f"the name {stem} is taken. Choose another, or reach that agent with SendMessage.")
        names = (f"{stem}-{number}" for number in itertools.count(2))
        return next(name for name in names if name.casefold() not in taken)

    def start(self, member: Member, options: Options, model: str, prompt: str, paths: Iterable[Path] = ()) -> Run:
        """Start a subagent. `paths` are the files that its prompt and options quote."""
        self._check_capacity()
        lead = self._lead.session
        title = f"{member.name}: {member.description}"
        row = SessionRow(member.id, lead.root, lead.cwd, title, options.model_dump_json(), parent=lead.id)
        self._log.table.create(row)
        self._record(member)
        try:
            child = self.wake(member.id, model)
            worktree = None if member.is_isolated else self._log.history.worktree
            child.context.move(self._lead.context.tool_context.cwd, worktree)
            child.session.tell(LEAD, prompt, "first", paths=paths)
        except PillionError:
            self._record(replace(member, status="failed"))
            raise
        return self._runs[member.id]

    def wake(self, id: str, model: str | None = None) -> TeamAgent:
        """Load a subagent's session, unless it is loaded already."""
        if id in self._loaded:
            return self._loaded[id]
        row = self._log.table.get(id)
        if not row or row.parent != self._log.id:
            raise PillionError(f"the session of {self.member(id).name} is gone.")
        child = self._load(row, self.member(id))
        self._loaded[id] = child
        child.session.log.appended.connect(partial(self._on_child_event, child))
        child.session.set(None, model)
        child.follow_lead()
        return child

    def forget(self, id: str) -> None:
        """Drop a subagent whose session has been unloaded."""
        del self._loaded[id]

    def resume(self) -> None:
        """Take up the turns that a restart cut short, and pass on any denials that a new client brought."""
        for child in self.loaded:
            child.follow_lead()
        for member in self.running:
            try:
                child = self.wake(member.id)
            except PillionError as error:
                self._end_run(member, None, "error", str(error))
                continue
            self._begin_run(member, child)
            match_questions(child.session.log, self._log, member.name)
            if child.session.log.history.is_busy:
                child.session.retry()
                continue
            # The subagent has no open turn, but the daemon stopped before the lead's log said so.
            ends = [event for event in child.session.log.everything() if event["type"] == "turn_end"]
            if ends:
                self._end_run(member, child, ends[-1]["outcome"], ends[-1]["text"], ends[-1]["seq"])
            else:
                self._end_run(member, child, "interrupted", "")
            child.session.idle()

    def send(self, context: AgentContext, name: str, text: str) -> None:
        """Send a message from the agent with this context to the agent `name`, which wakes it."""
        if self._message_count >= MAX_MESSAGES:
            raise PillionError(f"the team has sent {MAX_MESSAGES} messages since the user spoke. Stop, and report.")
        paths = _quotable_paths(context)
        if paths is None:
            raise PillionError("you hold text from a file that a rule now denies, so you can send no message.")
        receiver = self._lead
        if self.address(name, for_work=True) != LEAD:
            member = self._named(name)
            if member.status != "running":
                self._check_capacity()
            receiver = self.wake(member.id)
        self._message_count += 1
        receiver.session.tell(self.name_of(context), text, uuid.uuid4().hex, paths=paths)

    def shut_down(self, name: str) -> None:
        member = self._named(name)
        if run := self._runs.get(member.id):
            run.stop()
            run.ending = "stopped"
        elif member.status != "stopped":
            self._record(replace(member, status="stopped"))
            self.board.free(name)

    def stop_all(self) -> None:
        runs = list(self._runs.values())
        if not runs:
            return
        names = ", ".join(run.id for run in runs)
        self._lead.context.warn_user(f"Interrupted {names}. Any tasks of theirs are free.")
        for run in runs:
            run.stop()

    def _named(self, name: str) -> Member:
        return next(member for member in self.members if member.name == name)

    def _check_capacity(self) -> None:
        if len(self.running) >= MAX_RUNNING:
            raise PillionError(f"{MAX_RUNNING} agents are running, which is the limit. Wait for one to end.")

    def _record(self, member: Member) -> None:
        self._log.append(member.to_event())

    def _begin_run(self, member: Member, child: TeamAgent) -> None:
        def stop() -> None:
            # The turn of a session that has been unloaded is not interrupted, so that it can resume later.
            if run.finished.is_set() or member.id not in self._loaded:
                return
            run.state = "was stopped"
            run.ending = run.ending or "interrupted"
            child.stop()

        if member.id not in self._runs:
            run = Run(member.name, stop)
            self._runs[member.id] = run
            self._lead.context.tool_context.jobs.add(run)
        if member.status != "running":
            self._record(replace(member, status="running"))

    def _end_run(self, member: Member, child: TeamAgent | None, outcome: TurnOutcome, text: str, seq: int = 0) -> None:
        """Free what a subagent held, and report to the lead. `seq` is that of its `turn_end` event, if it has one."""
        run = self._runs.pop(member.id, None) or Run(member.name, lambda: None)
        paths = _quotable_paths(child.context) if child else ()
        if paths is None:
            text = "Its report is withheld: it has read a file that a rule now denies."
            self._lead.context.warn_user(f"{member.name}: {text} `pillion attach {member.id[:8]}` shows it.")
        withdraw_questions(member.id, self._log)
        keeps_tasks = outcome == "done" and member.is_teammate and not run.ending
        freed = [] if keeps_tasks else self.board.free(member.name)
        run.report = _report(member, child, outcome, text, freed)
        run.is_failure = outcome != "done"
        run.paths = paths or ()
        if run.ending:
            self._lead.context.remind_model(run.report, run.paths)
        else:
            run.state = "has ended"
            if not run.is_awaited:
                # The key is the same after a restart, so the lead gets the report only once.
                self._lead.session.tell(member.name, run.report, f"{member.id}/{seq}", paths=run.paths)
        self._record(replace(member, status=run.ending or _status_after(outcome)))
        run.finished.set()

    def _on_child_event(self, child: TeamAgent, event: Event) -> None:
        member = self.member(child.session.id)
        forward(event, child.session.log, self._log, member.name)
        if event["type"] == "prompt":
            self._begin_run(member, child)
        elif event["type"] == "tool_start" and (run := self._runs.get(member.id)):
            run.doing = " ".join(f"{event['name']} {event['subject'][:100]}".split())
            self._log.notify()
        elif event["type"] == "turn_end":
            self._end_run(member, child, event["outcome"], event["text"], event["seq"])

    def _on_lead_event(self, event: Event) -> None:
        if event["type"] == "prompt" and not is_agent_message(event):
            self._message_count = 0
        if event["type"] == "turn_end" and event["outcome"] != "done":
            # Subagents must not work on when nobody will follow the turn up, or when it has reached a limit.
            is_unattended = self._lead.context.turn.options.unattended
            if is_unattended or event["outcome"].startswith("max_"):
                self.stop_all()
        for child in self.loaded:
            if event["type"] == "answer":
                match_questions(child.session.log, self._log, self.member(child.session.id).name)
            elif event["type"] in ("settings", "prompt", "turn_end"):
                child.follow_lead()
            elif event["type"] == "task":
                child.session.log.notify()


def _report(member: Member, child: TeamAgent | None, outcome: TurnOutcome, text: str, freed: list[str]) -> str:
    """What the lead is told when a subagent's turn ends. `freed` has the ids of the tasks that it has lost."""
    if outcome == "done":
        paragraphs = [text or "(It said nothing.)"]
    else:
        paragraphs = [f"{member.name} {_ENDINGS.get(outcome, 'failed')} before it had finished.", text]
    if freed:
        paragraphs.append(f"Its unfinished tasks are free again: {', '.join(freed)}.")
    if child:
        for feature in child.context.features:
            paragraphs += feature.report()
    return "\n\n".join(filter(None, paragraphs))


def _status_after(outcome: TurnOutcome) -> Status:
    if outcome == "done":
        return "idle"
    if outcome == "interrupted":
        return "interrupted"
    return "failed"


def _quotable_paths(context: AgentContext) -> tuple[Path, ...] | None:
    """The files that an agent's words may quote, or None if a rule now denies one of them."""
    held = tuple(Path(name) for name in sorted(context.log.history.held))
    if now_denied(context.tool_context.view, held, "an agent's words"):
        return None
    return held
