"""A session's subagents. Each is a session of its own, and its lead's log says what has become of it."""

import itertools
import uuid
from collections.abc import Callable, Iterable
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Protocol

from pillion.agent.features.base import AgentContext
from pillion.agent.features.teams.board import Board
from pillion.agent.features.teams.forwarding import forward, match_questions, withdraw_questions
from pillion.agent.features.teams.member import Member, Run, Status
from pillion.errors import PillionError
from pillion.protocol.events import Event
from pillion.sessions.history import LEAD, SCHEDULE, is_news
from pillion.sessions.options import Options
from pillion.sessions.session import Session
from pillion.sessions.sources import now_denied
from pillion.store.sessions import SessionRow

MAX_RUNNING = 16
MAX_MESSAGES = 500  # Between two prompts of the user's, since agents can keep each other talking for ever.
_RESERVED = (LEAD, SCHEDULE, "user", "pillion")
_MAX_DEPARTED = 20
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
        self._messages = 0
        self.board = Board(self._log)
        self._log.appended.connect(self._lead_stored)

    @property
    def members(self) -> list[Member]:
        return [Member.of(event) for event in self._log.history.agents.values()]

    @property
    def running(self) -> list[Member]:
        """It is asked with every word that streams, so those that have ended are not built."""
        return [Member.of(event) for event in self._log.history.agents.values() if event["status"] == "running"]

    @property
    def loaded(self) -> list[TeamAgent]:
        return list(self._loaded.values())

    def member(self, id: str) -> Member:
        return Member.of(self._log.history.agents[id])

    def name_of(self, context: AgentContext) -> str:
        return self.member(context.log.id).name if context.parent else LEAD

    def address(self, name: str, *, for_work: bool = False) -> str:
        if name.casefold() in (LEAD, f"team-{LEAD}"):
            return LEAD
        if not (member := next((one for one in self.members if one.name.casefold() == name.casefold()), None)):
            names = ", ".join([LEAD, *(one.name for one in self.members[-_MAX_DEPARTED:])])
            raise PillionError(f"there is no agent called {name}. There are: {names}.")
        run = self._runs.get(member.id)
        if for_work and "stopped" in (member.status, run and run.ending):
            raise PillionError(f"{member.name} has been shut down.")
        return member.name

    def doing(self, member: Member) -> str:
        return run.doing if (run := self._runs.get(member.id)) else ""

    def departed(self, asker: str) -> list[str]:
        """The sessions for which `asker` hears what the user made of their edits."""
        gone = [one.id for one in self.members if one.status != "running"] if asker == self._log.id else []
        return gone[-_MAX_DEPARTED:]

    def free_name(self, stem: str, *, exactly: bool) -> str:
        taken = {name.casefold() for name in (*_RESERVED, *(member.name for member in self.members))}
        if exactly and stem.casefold() in taken:
            raise PillionError(f"the name {stem} is taken. Choose another, or reach that agent with SendMessage.")
        names = (stem if number == 1 else f"{stem}-{number}" for number in itertools.count(1))
        return next(name for name in names if name.casefold() not in taken)

    def start(self, member: Member, options: Options, model: str, prompt: str, paths: Iterable[Path] = ()) -> Run:
        """Start a subagent. `paths` are the files that its prompt and options quote."""
        self._make_room()
        lead, title = self._lead, f"{member.name}: {member.description}"
        self._log.table.create(
            SessionRow(
                member.id, lead.session.root, lead.session.cwd, title, options.model_dump_json(), parent=lead.session.id
            )
        )
        self._record(member)
        try:
            child = self.wake(member.id, model)
            child.context.move(lead.context.place.cwd, None if member.is_isolated else self._log.history.worktree)
            child.session.tell(LEAD, prompt, "first", paths=paths)
        except PillionError:
            self._record(replace(member, status="failed"))
            raise
        return self._runs[member.id]

    def wake(self, id: str, model: str | None = None) -> TeamAgent:
        if not (child := self._loaded.get(id)):
            if not (row := self._log.table.get(id)) or row.parent != self._log.id:
                raise PillionError(f"the session of {self.member(id).name} is gone.")
            child = self._loaded[id] = self._load(row, self.member(id))
            child.session.log.appended.connect(partial(self._child_stored, child))
            child.session.set(None, model)
            child.follow_lead()
        return child

    def forget(self, id: str) -> None:
        """Its session has been put away."""
        del self._loaded[id]

    def resume(self) -> None:
        """Take up the turns that a restart cut short, and pass on any denials that a new client brought."""
        for child in self.loaded:
            child.follow_lead()
        for member in self.running:
            try:
                child = self.wake(member.id)
            except PillionError as error:
                self._end(member, {"outcome": "error", "text": str(error), "seq": 0}, None)
                continue
            self._began(member, child)
            match_questions(child.session.log, self._log, member.name)
            if child.session.log.history.is_busy:
                child.session.retry()
            else:
                ends = [event for event in child.session.log.everything() if event["type"] == "turn_end"]
                self._end(member, ends[-1] if ends else {"outcome": "interrupted", "text": "", "seq": 0}, child)
                child.session.idle()

    def send(self, context: AgentContext, name: str, text: str) -> None:
        if self._messages >= MAX_MESSAGES:
            raise PillionError(f"the team has sent {MAX_MESSAGES} messages since the user spoke. Stop, and report.")
        if (paths := _passable(context)) is None:
            raise PillionError("you hold text from a file that a rule now denies, so you can send no message.")
        receiver = self._lead
        if self.address(name, for_work=True) != LEAD:
            if (member := self._named(name)).status != "running":
                self._make_room()
            receiver = self.wake(member.id)
        self._messages += 1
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
        if runs := list(self._runs.values()):
            self._lead.context.warn_user(
                f"Interrupted {', '.join(run.id for run in runs)}. Any tasks of theirs are free."
            )
        for run in runs:
            run.stop()

    def _named(self, name: str) -> Member:
        return next(member for member in self.members if member.name == name)

    def _make_room(self) -> None:
        if len(self.running) >= MAX_RUNNING:
            raise PillionError(f"{MAX_RUNNING} agents are running, which is the limit. Wait for one to end.")

    def _record(self, member: Member) -> None:
        self._log.append({"type": "agent", **asdict(member)})

    def _began(self, member: Member, child: TeamAgent) -> None:
        def stop() -> None:
            if not run.finished.is_set() and member.id in self._loaded:  # A session that is put away goes on later.
                run.state, run.ending = "was stopped", run.ending or "interrupted"
                child.stop()

        if member.id not in self._runs:
            run = self._runs[member.id] = Run(member.name, stop)
            self._lead.context.place.jobs.add(run)
        if member.status != "running":
            self._record(replace(member, status="running"))

    def _end(self, member: Member, end: Event, child: TeamAgent | None) -> None:
        run = self._runs.pop(member.id, None) or Run(member.name, lambda: None)
        is_done, text, paths = end["outcome"] == "done", end["text"], _passable(child.context) if child else ()
        if paths is None:
            text = "Its report is withheld: it has read a file that a rule now denies."
            self._lead.context.warn_user(f"{member.name}: {text} `pillion attach {member.id[:8]}` shows it.")
        withdraw_questions(member.id, self._log)
        freed = [] if is_done and member.is_teammate and not run.ending else self.board.free(member.name)
        lines = [] if is_done else [f"{member.name} {_ENDINGS.get(end['outcome'], 'failed')} before it had finished."]
        lines += [text or "(It said nothing.)" * is_done]
        lines += [f"Its unfinished tasks are free again: {', '.join(freed)}."] * bool(freed)
        lines += [note for feature in child.context.features for note in feature.report()] if child else []
        run.report, run.is_failure, run.paths = "\n\n".join(filter(None, lines)), not is_done, paths or ()
        if run.ending:
            self._lead.context.remind_model(run.report, run.paths)
        else:
            run.state = "has ended"
            if not run.is_awaited:
                self._lead.session.tell(member.name, run.report, f"{member.id}/{end['seq']}", paths=run.paths)
        usual: Status = "idle" if is_done else "interrupted" if end["outcome"] == "interrupted" else "failed"
        self._record(replace(member, status=run.ending or usual))
        run.finished.set()

    def _child_stored(self, child: TeamAgent, event: Event) -> None:
        member = self.member(child.session.id)
        forward(event, child.session.log, self._log, member.name)
        if event["type"] == "prompt":
            self._began(member, child)
        elif event["type"] == "tool_start" and (run := self._runs.get(member.id)):
            run.doing = " ".join(f"{event['name']} {event['subject'][:100]}".split())
            self._log.notify()
        elif event["type"] == "turn_end":
            self._end(member, event, child)

    def _lead_stored(self, event: Event) -> None:
        if event["type"] == "prompt" and not is_news(event):
            self._messages = 0
        if event["type"] == "turn_end" and event["outcome"] != "done":
            is_left_alone = self._lead.context.turn.options.unattended or event["outcome"].startswith("max_")
            if is_left_alone:
                self.stop_all()
        for child in self.loaded:
            if event["type"] == "answer":
                match_questions(child.session.log, self._log, self.member(child.session.id).name)
            elif event["type"] in ("settings", "prompt", "turn_end"):
                child.follow_lead()
            elif event["type"] == "task":
                child.session.log.notify()


def _passable(context: AgentContext) -> tuple[Path, ...] | None:
    """The files that its words may quote, or None if a rule now denies one of them."""
    held = tuple(Path(name) for name in sorted(context.log.history.held))
    return None if now_denied(context.place.view, held, "an agent's words") else held
