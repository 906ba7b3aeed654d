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
from pillion.protocol.replies import FeatureLive, LiveAgent
from pillion.sessions.history import LEAD
from pillion.sessions.options import Options

_MAX_DESCRIPTION_LENGTH = 400
_MAX_MESSAGE_LENGTH = 100_000
# A teammate gets these even if its type of agent lists other tools.
_TEAMMATE_TOOLS = ("SendMessage", "TaskCreate", "TaskGet", "TaskUpdate", "TaskList")


# The inputs have no docstrings, because pydantic would put those in the schemas that the model is sent.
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
    """The tool that starts a subagent, and waits for its report unless it runs in the background."""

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
        context = self._context
        id = str(uuid.uuid4())
        agent_type, skill_texts, files = await asyncio.to_thread(self._look_up, arguments.subagent_type, id)
        member = self._new_member(id, agent_type, arguments)
        options = _options_for(member, agent_type, skill_texts)
        model = arguments.model or agent_type.model or context.model
        run = self._team.start(member, options, model, arguments.prompt, [*context.turn.brief_paths, *files])
        if arguments.run_in_background or agent_type.background or member.is_teammate:
            return Result(
                f"{member.name} has started, and will report by message.", f"In the background: pillion attach {id[:8]}"
            )
        run.is_awaited = True
        try:
            await run.finished.wait()
        finally:
            run.stop()
        summary = run.report.strip().partition("\n")[0][:200]
        return Result(run.report, summary, run.is_failure, paths=run.paths)

    def _new_member(self, id: str, agent_type: AgentType, arguments: AgentInput) -> Member:
        is_teammate = arguments.name is not None
        stem = arguments.name or re.sub(r"[^\w-]+", "-", agent_type.name)[:32]
        name = self._team.free_name(stem, exactly=is_teammate)
        description = " ".join(arguments.description.split())[:80]
        worktree = self._context.log.history.worktree
        if arguments.isolation and worktree:
            raise PillionError("you are in a worktree, which your subagents share. Leave it first, or drop isolation.")
        is_isolated = bool(arguments.isolation or agent_type.in_worktree) and not worktree
        return Member(id, name, agent_type.name, description, is_teammate, is_isolated)

    def _look_up(self, name: str, session: str) -> tuple[AgentType, list[str], list[Path]]:
        """The type of agent, the texts of its skills, and the names of the files that all those came from."""
        book = self.tool_context.permissions.book()
        types = known_types(book)
        by_folded_name = {key.casefold(): value for key, value in types.items()}
        agent_type = types.get(name) or by_folded_name.get(name.casefold())
        if not agent_type:
            raise PillionError(f"there is no type of agent called {name}. There are: {', '.join(types)}.")
        texts = []
        for skill_name in agent_type.skills:
            if text := skill_text(book, skill_name, session):
                texts.append(text)
        files = [agent_type.file] if agent_type.file else []
        if texts:
            known_skills, _ = skills(book)
            for skill_name in agent_type.skills:
                if skill := named(known_skills, skill_name):
                    files.append(skill.file)
        return agent_type, texts, [path for file in files for path in book.names_read.get(file, [file])]


def _options_for(member: Member, agent_type: AgentType, skill_texts: Sequence[str]) -> Options:
    tools = None
    if agent_type.tools is not None:
        tools = list(agent_type.tools)
        if member.is_teammate:
            tools += _TEAMMATE_TOOLS
    prompts = (briefing(member.name, is_teammate=member.is_teammate), agent_type.prompt, *skill_texts)
    return Options(
        tools=tools,
        disallowed_tools=list(agent_type.disallowed_tools),
        append_system_prompt="\n\n".join(filter(None, prompts)),
    )


class SendMessage(FeatureTool[SendMessageInput]):
    """The tool with which agents message each other, and with which the lead shuts one down."""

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
        sender = self._team.name_of(self._context)
        if arguments.shutdown and sender != LEAD:
            raise PillionError("only the lead can shut an agent down.")
        if not (arguments.shutdown or arguments.message.strip()):
            raise PillionError("the message is empty.")
        names = [name for name in self._addressees(arguments.to) if name != sender]
        if not names:
            raise PillionError("there is nobody else to send that to.")
        for name in names:
            if arguments.shutdown:
                self._team.shut_down(name)
            else:
                self._team.send(self._context, name, arguments.message)
        verb = "Shut down" if arguments.shutdown else "Sent to"
        summary = f"{verb} {', '.join(names)}"
        return Result(f"{summary}.", summary)

    def _addressees(self, to: str) -> list[str]:
        if to != "*":
            return [self._team.address(to)]
        teammates = [member for member in self._team.members if member.is_teammate and member.status != "stopped"]
        return [LEAD, *(member.name for member in teammates)]


class Agents(Feature):
    """Offers the Agent and SendMessage tools and `/agents`, and tells the lead what types of agent there are."""

    def __init__(self, context: AgentContext, team: Team) -> None:
        super().__init__(context)
        self._team = team
        self._tools: list[Tool[Any]] = [Agent(context, team), SendMessage(context, team)]
        self._types_listing = ""

    def tools(self) -> Sequence[Tool[Any]]:
        if self.context.parent and not self._team.member(self.context.log.id).is_teammate:
            return []
        return self._tools

    def commands(self) -> Mapping[str, Command]:
        return {"agents": Command("list this session's subagents, and the types that there are", self._list)}

    def live(self) -> FeatureLive:
        if self.context.parent:
            return {"agents": []}
        agents: list[LiveAgent] = [
            {"id": member.id, "name": member.name, "description": member.description, "doing": self._team.doing(member)}
            for member in self._team.running
        ]
        return {"agents": agents}

    async def begin_turn(self) -> None:
        types = await look(self.context, _find_types) if self.context.has_tool(Agent.name) else None
        if not types:
            self._types_listing = ""
            return
        files = offered(self.context, _files_of(types), "types of agent")
        visible = [agent_type for agent_type in types if not agent_type.file or agent_type.file in files]
        self._types_listing = _describe(visible)

    async def topics(self) -> Mapping[str, Reminder]:
        if not self.context.parent:
            return {"types of agent": Reminder(self._types_listing)}
        if self.context.log.history.mode is Mode.PLAN:
            return {"mode": Reminder("You can look, and change nothing.")}
        return {}

    async def before_stop(self, text: str) -> str | None:
        """A turn that nobody will follow up, or that has a budget, lasts until its subagents have reported."""
        options = self.context.turn.options
        is_bounded = options.unattended or options.max_turns or options.max_tokens or options.max_budget_usd
        if is_bounded and not self.context.parent:
            while self._team.running and not self.context.log.history.queued:
                await self.context.log.wait_for_change()
        return None

    async def _list(self, _: str) -> None:
        lines = [
            f"{member.id[:8]}  {member.status:11}  {member.name}: {member.description}" for member in self._team.members
        ]
        if lines:
            lines += ["`pillion attach ID` joins one.", ""]
        types = await look(self.context, _find_types) or []
        lines.append(_describe(types))
        self.context.emit_output("\n".join(lines), _files_of(types))


def _find_types(book: EffectiveSettings) -> tuple[list[AgentType], list[Item]]:
    return list(known_types(book).values()), []


def _files_of(types: Sequence[AgentType]) -> list[Path]:
    return [agent_type.file for agent_type in types if agent_type.file]


def _describe(types: Sequence[AgentType]) -> str:
    lines = ["Types of agent:"]
    for agent_type in types:
        description = " ".join(agent_type.description.split())[:_MAX_DESCRIPTION_LENGTH]
        lines.append(f"- {agent_type.name}: {description}")
    return "\n".join(lines)
