"""Working in a git worktree, away from the user's files."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

from pydantic import Field

from pillion.agent.features.base import AgentContext, Denied, Feature, FeatureTool, Reminder, ToolCall
from pillion.agent.features.teams.team import Team
from pillion.agent.features.teams.worktree import Worktree
from pillion.agent.features.teams.worktree_merge import WorktreeMerge, differences, hand_over, is_carried
from pillion.agent.tools.base import Input, Invocation, Result, Tool
from pillion.errors import PillionError
from pillion.policy.calls import Effect, Mode
from pillion.policy.paths.identity import real_path
from pillion.policy.paths.path_policy import WORKTREES


class _Entry(Input):
    name: str | None = None
    path: str | None = Field(None, description=f"One in {WORKTREES} that exists, instead of a name")


class _Exit(Input):
    action: Literal["keep", "remove"]
    discard_changes: bool = Field(False, description="Bring nothing back")


class EnterWorktree(FeatureTool[_Entry]):
    name = "EnterWorktree"
    description = "Go on in a new git worktree of HEAD, apart from the user's files. Only when they ask for one."
    input = _Entry
    is_deferred = True

    def subject(self, arguments: _Entry) -> str:
        return arguments.name or arguments.path or ""

    async def run(self, arguments: _Entry, use: Invocation) -> Result:
        name = (arguments.name or secrets.token_hex(3)).replace("/", "-")
        if arguments.path:
            path = real_path(self.place.path(arguments.path))
            if path.parent != self.place.view.root / WORKTREES or not path.is_dir():
                raise PillionError(f"{arguments.path} is not a worktree in {WORKTREES}.")
            name = path.name
        tree = await self._context.feature(Worktrees).enter(name)
        return Result(f"You are in {tree.path}, on a branch of its own.", f"{WORKTREES}/{name}")


class ExitWorktree(FeatureTool[_Exit]):
    name = "ExitWorktree"
    description = (
        "Leave the worktree. Its changes are put to the user as edits to the main tree. "
        "Removing one that holds anything else needs their consent."
    )
    input = _Exit
    is_deferred = True

    def subject(self, arguments: _Exit) -> str:
        return arguments.action

    async def run(self, arguments: _Exit, use: Invocation) -> Result:
        async def may_go(tree: Worktree, handover: WorktreeMerge) -> bool:
            if arguments.action == "keep" or handover.is_whole or use.is_unattended:
                return arguments.action == "remove" and handover.is_whole
            question = {"tool": self.name, "subject": f"Delete {tree.path}\n{handover}", "always": []}
            reason = "it holds work that the main tree does not have"
            return bool((await use.ask({"kind": "permission", "reason": reason, **question}))["choice"] == "yes")

        report = await self._context.feature(Worktrees).leave(may_go, carrying=not arguments.discard_changes)
        return Result(report, report.rpartition("\n")[2])


class Worktrees(Feature):
    def __init__(self, context: AgentContext, team: Team) -> None:
        super().__init__(context)
        self._team = team
        self._tools: list[Tool[Any]] = [EnterWorktree(context), ExitWorktree(context)]
        self._report = ""

    @property
    def _tree(self) -> Worktree | None:
        return Worktree(self.context.place.view.root, name) if (name := self.context.log.history.worktree) else None

    @property
    def _is_isolated(self) -> bool:
        return bool(self.context.parent) and self._team.member(self.context.log.id).is_isolated

    def tools(self) -> Sequence[Tool[Any]]:
        return self._tools

    def live(self) -> Mapping[str, object]:
        return {"worktree": self.context.log.history.worktree}

    async def enter(self, name: str) -> Worktree:
        if tree := self._tree:
            raise PillionError(f"you are in the worktree {tree.name}. Leave it first, with ExitWorktree.")
        if self.context.log.history.mode is Mode.PLAN:
            raise PillionError("plan mode changes nothing, so it makes no worktree.")
        await asyncio.to_thread((tree := Worktree(self.context.place.view.root, name)).make)
        self.context.move(tree.path, name)
        return tree

    async def leave(
        self, may_go: Callable[[Worktree, WorktreeMerge], Awaitable[bool]], *, carrying: bool = True
    ) -> str:
        context, root = self.context, self.context.place.view.root
        if not (tree := self._tree):
            raise PillionError("you are in no worktree.")
        if not context.parent and (busy := [one.name for one in self._team.running if not one.is_isolated]):
            raise PillionError(f"{', '.join(busy)} may still be working there. Wait, or stop them.")
        if not tree.path.is_dir():
            context.move(root, None)
            return f"{tree.path} no longer exists."
        before = await differences(context, tree)
        handover = await hand_over(context, tree, carrying=carrying)
        fate = f"The worktree stays, in {tree.path}."
        if await may_go(tree, handover) and await differences(context, tree) == before:
            branch = await asyncio.to_thread(tree.remove)
            fate = "The worktree has been removed." + f" Its commits stay on {branch}." * bool(branch)
        context.move(root, None)
        return f"{handover}\n{fate}"

    async def begin_turn(self) -> None:
        self._report = ""
        await self._isolate()

    async def _isolate(self) -> None:
        if self._is_isolated and not self._tree:
            await self.enter(f"agent-{self.context.log.id[:8]}")

    async def topics(self) -> Mapping[str, Reminder]:
        await self._isolate()  # A message may have come during the last handover.
        tree = self._tree
        text = (
            f"You work in the git worktree {tree.path}. Leave the main tree alone: your changes go there later."
            if tree
            else ""
        )
        return {"worktree": Reminder(text)}

    def intercepts(self, prepared: ToolCall) -> bool:
        is_edit = prepared.call.effect is Effect.EDITS
        return bool(self.context.log.history.worktree) and is_edit and not is_carried(prepared.tool)

    async def before_call(self, prepared: ToolCall) -> ToolCall:
        tree, path = self._tree, prepared.call.path
        folders = real_path(path).parents if path else ()
        if tree and self.context.place.view.root in folders and tree.path not in folders:
            raise Denied(f"refused: that is in the main tree. Change its copy in {tree.path}.")
        return prepared

    async def after_call(self, prepared: ToolCall, result: Result) -> Result:
        if (tree := self._tree) and tree.path.is_dir() and not self.context.place.cwd.is_relative_to(tree.path):
            self.context.place.cwd = tree.path
            return replace(result, text=f"{result.text}\nThe working directory is back in the worktree, {tree.path}.")
        return result

    async def before_stop(self, text: str) -> str | None:
        async def may_go(_: Worktree, handover: WorktreeMerge) -> bool:
            return handover.is_whole and not self._team.member(self.context.log.id).is_teammate  # It may be woken.

        if self._is_isolated and self._tree:
            self._report = await self.leave(may_go)
        return None

    def report(self) -> Sequence[str]:
        if self._is_isolated and (tree := self._tree):
            return [f"What it did is only in its worktree, {tree.path}."]
        return [self._report]
