"""The tools that start subagents and carry their messages."""

import asyncio
import fnmatch
import re
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import ConfigDict, Field

from pillion.agent.features.base import AgentContext, Command, Feature, FeatureTool, Reminder
from pillion.agent.features.config_files import look, offered
from pillion.agent.features.teams.member import Member
from pillion.agent.features.teams.roles import GENERAL, briefing, known_types
from pillion.agent.features.teams.team import Team
from pillion.agent.tools.base import Input, Invocation, Result, Tool
from pillion.config.agents import AgentType
from pillion.config.item import Item
from pillion.config.skills import named, skill_text, skills
from pillion.errors import PillionError
from pillion.policy.calls import Call, Mode
from pillion.policy.settings.effective import EffectiveSettings
from pillion.sessions.history import LEAD
from pillion.sessions.options import Options

_MAX_DESCRIPTION_LENGTH = 400
_MAX_MESSAGE_LENGTH = 100_000
_FOR_TEAMMATES = ("SendMessage", "TaskCreate", "TaskGet", "TaskUpdate", "TaskList")


class AgentInput(Input):
    model_config = ConfigDict(extra="ignore")
    description: str = Field(description="A few words")
    prompt: str = Field(pattern=r"\S")
    subagent_type: str = GENERAL
    model: str | None = None
    run_in_background: bool = False
    name: str | None = Field(None, pattern=r"^\w[\w-]{0,31}$", description="Makes it a teammate, in the background")
    isolation: Literal["worktree"] | None = None


class SendMessageInput(Input):
    model_config = ConfigDict(extra="ignore")
    to: str = Field(description="An agent's name, lead, or * for every teammate")
    message: str = Field("", max_length=_MAX_MESSAGE_LENGTH)
    shutdown: bool = Field(False, description="End that agent for good, and free its tasks. Only the lead may")


class Agent(FeatureTool[AgentInput]):
    name = "Agent"
    description = (
        "Give a task to a subagent, which has a context of its own and returns only its result. It sees nothing of "
        "this conversation, so brief it fully. Those in one reply run side by side. One in the background reports "
        "by message, so do not poll it."
    )
    input = AgentInput
    is_concurrent = True

    def __init__(self, context: AgentContext, team: Team) -> None:
        super().__init__(context)
        self._team = team

    def call(self, arguments: AgentInput) -> Call:
        kind = arguments.subagent_type
        return Call(self.name, specifier=kind, matches=lambda rule: fnmatch.fnmatch(kind.casefold(), rule.casefold()))

    def subject(self, arguments: AgentInput) -> str:
        return f"{arguments.name or arguments.subagent_type}: {arguments.description}"

    async def run(self, arguments: AgentInput, use: Invocation) -> Result:
        context, id = self._context, str(uuid.uuid4())
        kind, skill_texts, files = await asyncio.to_thread(self._look_up, arguments.subagent_type, id)
        is_teammate = arguments.name is not None
        name = self._team.free_name(arguments.name or re.sub(r"[^\w-]+", "-", kind.name)[:32], exactly=is_teammate)
        description = " ".join(arguments.description.split())[:80]
        if arguments.isolation and context.log.history.worktree:
            raise PillionError("you are in a worktree, which your subagents share. Leave it first, or drop isolation.")
        is_isolated = bool(arguments.isolation or kind.in_worktree) and not context.log.history.worktree
        member = Member(id, name, kind.name, description, is_teammate, is_isolated)
        tools = None if kind.tools is None else [*kind.tools, *_FOR_TEAMMATES * is_teammate]
        prompts = (briefing(name, is_teammate=is_teammate), kind.prompt, *skill_texts)
        options = Options(
            tools=tools,
            disallowed_tools=list(kind.disallowed_tools),
            append_system_prompt="\n\n".join(filter(None, prompts)),
        )
        model = arguments.model or kind.model or context.model
        run = self._team.start(member, options, model, arguments.prompt, [*context.turn.brief_paths, *files])
        if arguments.run_in_background or kind.background or is_teammate:
            return Result(
                f"{name} has started, and will report by message.", f"In the background: pillion attach {id[:8]}"
            )
        run.is_awaited = True
        try:
            await run.finished.wait()
        finally:
            run.stop()
        return Result(run.report, run.report.strip().partition("\n")[0][:200], run.is_failure, paths=run.paths)

    def _look_up(self, name: str, session: str) -> tuple[AgentType, list[str], list[Path]]:
        """The type of agent, the texts of its skills, and the names of the files that all those came from."""
        types = known_types(book := self.place.permissions.book())
        if not (kind := types.get(name) or {one.casefold(): its for one, its in types.items()}.get(name.casefold())):
            raise PillionError(f"there is no type of agent called {name}. There are: {', '.join(types)}.")
        texts = [text for skill in kind.skills if (text := skill_text(book, skill, session))]
        found = skills(book)[0] if texts else {}
        files = [kind.file, *(skill.file for name in kind.skills if (skill := named(found, name)))]
        return kind, texts, [name for file in files if file for name in book.names_read.get(file, [file])]


class SendMessage(FeatureTool[SendMessageInput]):
    name = "SendMessage"
    description = "Send a message to a teammate or an earlier subagent, which wakes it; or broadcast; or shut one down."
    input = SendMessageInput

    def __init__(self, context: AgentContext, team: Team) -> None:
        super().__init__(context)
        self._team = team
        self.is_deferred = context.parent is None

    def subject(self, arguments: SendMessageInput) -> str:
        return f"{arguments.to}: {'shut down' if arguments.shutdown else arguments.message}"

    async def run(self, arguments: SendMessageInput, use: Invocation) -> Result:
        team, context = self._team, self._context
        sender = team.name_of(context)
        if arguments.shutdown and sender != LEAD:
            raise PillionError("only the lead can shut an agent down.")
        if not (arguments.shutdown or arguments.message.strip()):
            raise PillionError("the message is empty.")
        everyone = [LEAD, *(one.name for one in team.members if one.is_teammate and one.status != "stopped")]
        names = [name for name in (everyone if arguments.to == "*" else [team.address(arguments.to)]) if name != sender]
        if not names:
            raise PillionError("there is nobody else to send that to.")
        for name in names:
            if arguments.shutdown:
                team.shut_down(name)
            else:
                team.send(context, name, arguments.message)
        done = f"{'Shut down' if arguments.shutdown else 'Sent to'} {', '.join(names)}"
        return Result(f"{done}.", done)


class Agents(Feature):
    def __init__(self, context: AgentContext, team: Team) -> None:
        super().__init__(context)
        self._team = team
        self._agent, self._send = Agent(context, team), SendMessage(context, team)
        self._types = ""

    def tools(self) -> Sequence[Tool[Any]]:
        is_alone = self.context.parent and not self._team.member(self.context.log.id).is_teammate
        return [] if is_alone else [self._agent, self._send]

    def commands(self) -> Mapping[str, Command]:
        return {"agents": Command("list this session's subagents, and the types that there are", self._list)}

    def live(self) -> Mapping[str, object]:
        team = self._team
        return {
            "agents": [
                {"id": one.id, "name": one.name, "description": one.description, "doing": team.doing(one)}
                for one in ([] if self.context.parent else team.running)
            ]
        }

    async def begin_turn(self) -> None:
        types = await look(self.context, _find_types) if self.context.has_tool(Agent.name) else None
        files = offered(self.context, [kind.file for kind in types or () if kind.file], "types of agent")
        self._types = _describe([kind for kind in types if not kind.file or kind.file in files]) if types else ""

    async def topics(self) -> Mapping[str, Reminder]:
        if not self.context.parent:
            return {"types of agent": Reminder(self._types)}
        is_planning = self.context.log.history.mode is Mode.PLAN
        return {"mode": Reminder("You can look, and change nothing.")} if is_planning else {}

    async def before_stop(self, text: str) -> str | None:
        """A turn that nobody will follow up, or that has a budget, lasts until its subagents have reported."""
        context, options = self.context, self.context.turn.options
        is_bounded = options.unattended or options.max_turns or options.max_tokens or options.max_budget_usd
        while is_bounded and not context.parent and self._team.running and not context.log.history.queued:
            await context.log.wait_for_change()
        return None

    async def _list(self, _: str) -> None:
        lines = [f"{one.id[:8]}  {one.status:11}  {one.name}: {one.description}" for one in self._team.members]
        joining = ["`pillion attach ID` joins one.", ""] if lines else []
        types = await look(self.context, _find_types) or []
        self.context.emit_output(
            "\n".join([*lines, *joining, _describe(types)]), [kind.file for kind in types if kind.file]
        )


def _find_types(book: EffectiveSettings) -> tuple[list[AgentType], list[Item]]:
    return list(known_types(book).values()), []


def _describe(types: Sequence[AgentType]) -> str:
    lines = (f"- {kind.name}: {' '.join(kind.description.split())[:_MAX_DESCRIPTION_LENGTH]}" for kind in types)
    return "\n".join(["Types of agent:", *lines])
