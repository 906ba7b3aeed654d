"""Skills and slash commands: listed by description, and filled in when the user or the model calls for one."""

import asyncio
import fnmatch
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from pillion.agent.features.base import AgentContext, Command, Denied, Feature, Reminder, ToolCall
from pillion.agent.features.config_files import is_untold, look, offered, passes
from pillion.agent.features.hooks.feature import Hooks
from pillion.agent.features.instructions.feature import Instructions
from pillion.agent.features.skills.inline import text_of
from pillion.agent.model.client import resolve_model
from pillion.agent.tools.base import Input, Invocation, Result, Tool
from pillion.config.skills import Skill, listing, named, skills
from pillion.errors import PillionError
from pillion.policy.calls import Call, Decision, Mode
from pillion.policy.paths.identity import real_path
from pillion.policy.permissions import Grants, Permissions

_MAX_LISTING_LENGTH = 16_000


# This has no docstring, because pydantic would put that in the schema that the model is sent.
class SkillInput(Input):
    skill: str
    args: str = ""


class SkillTool(Tool[SkillInput]):
    """The tool with which the model loads a skill."""

    name = "Skill"
    description = "Load one of the listed skills. When a task fits one, do this first, and follow it."
    input = SkillInput

    def __init__(self, feature: "Skills") -> None:
        super().__init__(feature.context.tool_context)
        self._feature = feature

    def call(self, arguments: SkillInput) -> Call:
        skill = named(self._feature.found, arguments.skill)
        name = skill.name if skill else arguments.skill
        return Call(self.name, specifier=name, matches=partial(_covers, name, arguments.args))

    def subject(self, arguments: SkillInput) -> str:
        return f"{arguments.skill} {arguments.args}".strip()

    async def run(self, arguments: SkillInput, use: Invocation) -> Result:
        skill = named(self._feature.found, arguments.skill)
        if not skill:
            raise PillionError(f"there is no skill called {arguments.skill}. The list that you were given has them.")
        if not skill.is_for_model:
            raise PillionError(f"only the user can start that, by typing /{skill.name}.")
        context = self._feature.context
        context.turn.reset_skill_paths()
        try:
            text = await self._feature.use(skill, arguments.args)
        except PillionError as error:  # It can quote a subagent's report, so it needs a result with paths.
            return Result(str(error), str(error).partition("\n")[0], is_error=True, paths=context.turn.skill_paths)
        return Result(text, "loaded", paths=context.turn.skill_paths)


class Skills(Feature):
    """Finds a session's skills, lists them for the model, and offers them to the user as commands."""

    names = (SkillTool.name,)

    def __init__(self, context: AgentContext) -> None:
        super().__init__(context)
        self.found: dict[str, Skill] = {}
        self._visited: list[Path] = []  # The files that the agent had worked on when `found` was read.
        self._used: dict[str, Skill] = {}
        self._disallowed: dict[str, str] = {}  # This turn's `disallowed-tools` rules, each with its skill's name.

    async def prepare(self) -> None:
        await self._read(quietly=True)

    async def begin_turn(self) -> None:
        self._disallowed = {}
        await self._read()
        for skill in self._used.values():
            self._allow_reading(skill)

    def tools(self) -> Sequence[Tool[Any]]:
        return [SkillTool(self)] if any(skill.is_for_model for skill in self.found.values()) else []

    def commands(self) -> Mapping[str, Command]:
        """An untrusted skill cannot replace a built-in command, since the user inspects a new project with those."""
        built_in: set[str] = set()
        if any(not skill.source.is_trusted for skill in self.found.values()):
            for feature in self.context.features:
                if feature is not self:
                    built_in.update(feature.commands())
        commands = {}
        for skill in self.found.values():
            if skill.is_for_user and (skill.source.is_trusted or skill.name not in built_in):
                run = partial(self.use, skill)
                commands[skill.name] = Command(skill.description, run, skill.hint, is_skill=skill.folder is not None)
        return commands

    async def topics(self) -> Mapping[str, Reminder]:
        # A folder that the agent has begun to work in may have skills of its own.
        if {file.parent for file in self._worked_on} != {file.parent for file in self._visited}:
            await self._read()
        candidates = self._offered()
        reminder = self._listing(candidates)
        # Only a changed listing goes through the gate, since judging hundreds of files for every request would be slow.
        if is_untold(self.context, "skills", reminder.text):
            readable = offered(self.context, reminder.paths, "skills")
            reminder = self._listing([skill for skill in candidates if skill.file in readable])
        return {"skills": reminder}

    def intercepts(self, prepared: ToolCall) -> bool:
        return bool(self._denials)

    async def before_call(self, prepared: ToolCall) -> ToolCall:
        book = self.context.tool_context.permissions.book()
        call = prepared.call

        def refuses(*rules: str) -> bool:
            scope = replace(book.scope, denied=rules)
            return Permissions(book.root, scope, Grants()).decide(call, Mode.BYPASS).decision is Decision.DENY

        for rule, name in self._denials.items():
            # A call that the settings deny anyway is left to them, so that the refusal names the right rule.
            if await asyncio.to_thread(refuses, rule) and not await asyncio.to_thread(refuses):
                raise Denied(f"refused: the skill {name} rules out {rule} for this turn.")
        return prepared

    async def after_compaction(self) -> None:
        if names := ", ".join(name for name, skill in self._used.items() if skill.is_for_model):
            self.context.remind_model(
                f"You had loaded these skills: {names}. If you need one and its text is gone, load it again."
            )

    def account(self) -> Sequence[str]:
        if not self.found:
            return []
        line = f"Skills and commands: {len(self.found)} found"
        if self._used:
            line += f"; used: {', '.join(self._used)}"
        return [line]

    async def use(self, skill: Skill, arguments: str) -> str:
        """Start a skill, and return the text for the model. Its rights, limits and model last for the turn."""
        context = self.context
        if not passes(context, skill.file, "skill"):
            raise PillionError(f"the skill {skill.name} is withheld.")
        context.tool_context.view.record("skill", str(skill.file))
        context.turn.reset_skill_paths(context.names_of([skill.file]))
        self._used[skill.name] = skill
        self._disallowed |= dict.fromkeys(skill.disallowed_tools, skill.name)
        self._allow_reading(skill)
        if not skill.source.is_trusted and (skill.allowed_tools or skill.hooks):
            context.warn_user(f"The allowed tools and hooks of {skill.name} wait for `pillion trust`.", once=True)
        elif not context.parent:  # A subagent never has more rights than its parent, and a hook can allow a call.
            context.tool_context.permissions.grant(skill.allowed_tools)
            context.feature(Hooks).adopt(skill.hooks, str(skill.file))
        text = await text_of(context, skill, arguments)
        if skill.agent and context.has_tool("Agent"):
            return await self._delegate(skill, text)
        if skill.model:
            context.turn.use_model(resolve_model(skill.model))
        return text

    @property
    def _worked_on(self) -> list[Path]:
        return self.context.feature(Instructions).visited

    @property
    def _denials(self) -> dict[str, str]:
        """The rules that skills have disallowed for this turn. A subagent is bound by its lead's too."""
        if self.context.parent:
            return self._disallowed | self.context.parent.feature(Skills)._denials
        return self._disallowed

    async def _read(self, *, quietly: bool = False) -> None:
        visited = self._worked_on
        self._visited = visited
        self.found = await look(self.context, lambda book: skills(book, visited), quietly=quietly) or {}

    def _offered(self) -> list[Skill]:
        """The skills that the model may be told of now."""
        candidates = [skill for skill in self.found.values() if skill.is_for_model]
        if not candidates or not self.context.has_tool(SkillTool.name):
            return []
        book = self.context.tool_context.permissions.readable_book()
        if not book:
            return []
        denied = [rule.specifier for rule in book.rules(Decision.DENY, SkillTool.name) if rule.specifier]
        allowed = [skill for skill in candidates if not any(_covers(skill.name, "", pattern) for pattern in denied)]
        return [skill for skill in allowed if not skill.paths or any(map(skill.paths.match, self._worked_on))]

    def _listing(self, listed: Sequence[Skill]) -> Reminder:
        room = min(_MAX_LISTING_LENGTH, self.context.log.history.conversation.window // 4)
        text = f"Skills, for the Skill tool:\n{listing(listed, room)}" if listed else ""
        return Reminder(text, tuple(skill.file for skill in listed))

    def _allow_reading(self, skill: Skill) -> None:
        """Let the agent read a trusted skill's files. Those of the user's own skills are outside the workspace."""
        if skill.folder and skill.source.is_trusted:
            self.context.tool_context.permissions.grant_reading(skill.folder, real_path(skill.folder))

    async def _delegate(self, skill: Skill, text: str) -> str:
        """Have a subagent carry out the skill. Its report goes to the model as a reminder."""
        arguments = {"description": skill.name, "prompt": text, "subagent_type": skill.agent}
        if skill.model:
            arguments["model"] = skill.model
        with self.context.turn.delegating_skill():
            result = await self.context.call("Agent", arguments)
        if result.is_error:
            self.context.turn.add_skill_paths(result.paths)
            raise PillionError(f"the skill {skill.name} failed: {result.text}")
        self.context.remind_model(
            f"A subagent carried out the skill {skill.name}, and wrote this report:\n{result.text}", result.paths
        )
        return f"The skill {skill.name} has been carried out. Pass on what its report says."


def _covers(name: str, arguments: str, pattern: str) -> bool:
    """Whether the pattern of a `Skill(...)` rule covers a use of a skill.

    `deploy` and `deploy *` both cover deploy with any arguments. `git:*` covers git, and git:commit too.
    """
    pattern = pattern.removeprefix("/")
    texts = (name, f"{name} ", f"{name}:", f"{name} {arguments.strip()}")
    return any(fnmatch.fnmatchcase(text, pattern) for text in texts)
