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


class SkillInput(Input):
    skill: str
    args: str = ""


class SkillTool(Tool[SkillInput]):
    name = "Skill"
    description = "Load one of the listed skills. When a task fits one, do this first, and follow it."
    input = SkillInput

    def __init__(self, feature: "Skills") -> None:
        super().__init__(feature.context.place)
        self._feature = feature

    def call(self, arguments: SkillInput) -> Call:
        skill = named(self._feature.found, arguments.skill)
        name = skill.name if skill else arguments.skill
        return Call(self.name, specifier=name, matches=partial(_covers, name, arguments.args))

    def subject(self, arguments: SkillInput) -> str:
        return f"{arguments.skill} {arguments.args}".strip()

    async def run(self, arguments: SkillInput, use: Invocation) -> Result:
        if not (skill := named(self._feature.found, arguments.skill)):
            raise PillionError(f"there is no skill called {arguments.skill}. The list that you were given has them.")
        if not skill.is_for_model:
            raise PillionError(f"only the user can start that, by typing /{skill.name}.")
        context = self._feature.context
        context.turn.reset_skill_paths()
        try:
            text = await self._feature.use(skill, arguments.args)
        except PillionError as error:  # It can quote a subagent's report.
            return Result(str(error), str(error).partition("\n")[0], is_error=True, paths=context.turn.skill_paths)
        return Result(text, "loaded", paths=context.turn.skill_paths)


class Skills(Feature):
    names = (SkillTool.name,)

    def __init__(self, context: AgentContext) -> None:
        super().__init__(context)
        self.found: dict[str, Skill] = {}
        self._visited: list[Path] = []  # As they were when `found` was read.
        self._used: dict[str, Skill] = {}
        self._ruled_out: dict[str, str] = {}  # This turn's `disallowed-tools`, and the skill of each.

    async def prepare(self) -> None:
        await self._read(quietly=True)

    async def begin_turn(self) -> None:
        self._ruled_out = {}
        await self._read()
        for skill in self._used.values():
            self._open_folder(skill)

    def tools(self) -> Sequence[Tool[Any]]:
        return [SkillTool(self)] if any(skill.is_for_model for skill in self.found.values()) else []

    def commands(self) -> Mapping[str, Command]:
        """Ours are how one looks a strange repository over, so it cannot replace them until it is trusted."""
        strange = any(not skill.source.is_trusted for skill in self.found.values())
        ours = {
            name for feature in self.context.features if strange and feature is not self for name in feature.commands()
        }
        return {
            skill.name: Command(
                skill.description, partial(self.use, skill), skill.hint, is_skill=skill.folder is not None
            )
            for skill in self.found.values()
            if skill.is_for_user and (skill.source.is_trusted or skill.name not in ours)
        }

    async def topics(self) -> Mapping[str, Reminder]:
        context = self.context
        if {file.parent for file in self._worked_on} != {file.parent for file in self._visited}:
            await self._read()
        said = self._listing(candidates := self._offered())
        if is_untold(context, "skills", said.text):  # Judging hundreds of files before every request would show.
            readable = offered(context, said.paths, "skills")
            said = self._listing([one for one in candidates if one.file in readable])
        return {"skills": said}

    def intercepts(self, prepared: ToolCall) -> bool:
        return bool(self._denials)

    async def before_call(self, prepared: ToolCall) -> ToolCall:
        book, call = self.context.place.permissions.book(), prepared.call

        def refuses(*rules: str) -> bool:
            scope = replace(book.scope, denied=rules)
            return Permissions(book.root, scope, Grants()).decide(call, Mode.BYPASS).decision is Decision.DENY

        for rule, name in self._denials.items():
            if await asyncio.to_thread(refuses, rule) and not await asyncio.to_thread(refuses):
                raise Denied(f"refused: the skill {name} rules out {rule} for this turn.")
        return prepared

    async def after_compaction(self) -> None:
        if names := ", ".join(name for name, skill in self._used.items() if skill.is_for_model):
            self.context.remind_model(
                f"You had loaded these skills: {names}. If you need one and its text is gone, load it again."
            )

    def account(self) -> Sequence[str]:
        used = f"; used: {', '.join(self._used)}" * bool(self._used)
        return [f"Skills and commands: {len(self.found)} found{used}"] if self.found else []

    async def use(self, skill: Skill, arguments: str) -> str:
        """What the model is to be given. The skill's rights, limits and model last for the turn."""
        context = self.context
        if not passes(context, skill.file, "skill"):
            raise PillionError(f"the skill {skill.name} is withheld.")
        context.place.view.record("skill", str(skill.file))
        context.turn.reset_skill_paths(context.names_of([skill.file]))
        self._used[skill.name] = skill
        self._ruled_out |= dict.fromkeys(skill.disallowed_tools, skill.name)
        self._open_folder(skill)
        if not skill.source.is_trusted and (skill.allowed_tools or skill.hooks):
            context.warn_user(f"The allowed tools and hooks of {skill.name} wait for `pillion trust`.", once=True)
        elif not context.parent:  # A subagent never has more rights than its parent, and a hook can allow a call.
            context.place.permissions.grant(skill.allowed_tools)
            context.feature(Hooks).adopt(skill.hooks, str(skill.file))
        text = await text_of(context, skill, arguments)
        if skill.agent and context.has_tool("Agent"):
            return await self._hand_over(skill, text)
        if skill.model:
            context.turn.use_model(resolve_model(skill.model))
        return text

    @property
    def _worked_on(self) -> list[Path]:
        return self.context.feature(Instructions).visited

    @property
    def _denials(self) -> dict[str, str]:
        return self._ruled_out | (self.context.parent.feature(Skills)._denials if self.context.parent else {})

    async def _read(self, *, quietly: bool = False) -> None:
        self._visited = visited = self._worked_on
        self.found = await look(self.context, lambda book: skills(book, visited), quietly=quietly) or {}

    def _offered(self) -> list[Skill]:
        """Those that the model may hear of now."""
        context, found = self.context, [skill for skill in self.found.values() if skill.is_for_model]
        if not found or not context.has_tool(SkillTool.name) or not (book := context.place.permissions.readable_book()):
            return []
        denied = [rule.specifier for rule in book.rules(Decision.DENY, SkillTool.name) if rule.specifier]
        found = [one for one in found if not any(_covers(one.name, "", pattern) for pattern in denied)]
        return [one for one in found if not one.paths or any(map(one.paths.match, self._worked_on))]

    def _listing(self, offered: Sequence[Skill]) -> Reminder:
        room = min(_MAX_LISTING_LENGTH, self.context.log.history.conversation.window // 4)
        text = f"Skills, for the Skill tool:\n{listing(offered, room)}" if offered else ""
        return Reminder(text, tuple(one.file for one in offered))

    def _open_folder(self, skill: Skill) -> None:
        """A skill of the user's own keeps its files outside the workspace."""
        if skill.folder and skill.source.is_trusted:
            self.context.place.permissions.grant_reading(skill.folder, real_path(skill.folder))

    async def _hand_over(self, skill: Skill, text: str) -> str:
        wish = {"description": skill.name, "prompt": text, "subagent_type": skill.agent}
        with self.context.turn.delegating_skill():
            result = await self.context.call("Agent", wish | ({"model": skill.model} if skill.model else {}))
        if result.is_error:
            self.context.turn.add_skill_paths(result.paths)
            raise PillionError(f"the skill {skill.name} failed: {result.text}")
        self.context.remind_model(
            f"A subagent carried out the skill {skill.name}, and wrote this report:\n{result.text}", result.paths
        )
        return f"The skill {skill.name} has been carried out. Pass on what its report says."


def _covers(name: str, arguments: str, pattern: str) -> bool:
    """`deploy` and `deploy *` both cover deploy with any arguments. `git:*` covers git, and git:commit too."""
    pattern = pattern.removeprefix("/")
    texts = (name, f"{name} ", f"{name}:", f"{name} {arguments.strip()}")
    return any(fnmatch.fnmatchcase(text, pattern) for text in texts)
