"""A worktree's changes come back to the main tree as edits: under the same rules, hooks and reviews as any other."""

import asyncio
import os
from dataclasses import dataclass
from pathlib import Path

from pillion.agent.features.base import AgentContext
from pillion.agent.features.teams.worktree import Difference, Worktree
from pillion.agent.tools.base import Input, Invocation, Result, Tool
from pillion.agent.tools.edit import manner_of
from pillion.errors import PillionError
from pillion.policy.calls import Call, Effect
from pillion.text.content import Text, well_formed
from pillion.text.display import count
from pillion.workspace.review.model import State

_MAX_FILES = 200
_MAX_NAMED = 30


@dataclass(frozen=True, slots=True)
class WorktreeMerge:
    taken: list[str]
    left: dict[str, str]  # What only the worktree has, and why. The agent may hear these names.
    withheld: int

    @property
    def is_whole(self) -> bool:
        return not self.left and not self.withheld

    def __str__(self) -> str:
        more = ", …" * (len(self.taken) > _MAX_NAMED)
        lines = [f"Now in the main tree: {', '.join(self.taken[:_MAX_NAMED])}{more}."] if self.taken else []
        lines += [f"Only in the worktree: {name}: {why}" for name, why in list(self.left.items())[:_MAX_NAMED]]
        lines += [f"Only in the worktree: {count(self.withheld, 'withheld file')}."] * bool(self.withheld)
        return "\n".join(lines) or "Nothing was changed there."


class _Written(Input):
    file_path: str
    content: str


class _Carry(Tool[_Written]):
    name = "Write"
    input = _Written
    asks_for_itself = True

    def __init__(self, context: AgentContext, base: Text | None, new: Text | None, *, is_executable: bool) -> None:
        super().__init__(context.place)
        self._checkpoints, self._base, self._new, self._is_executable = context.checkpoints, base, new, is_executable

    def call(self, arguments: _Written) -> Call:
        return Call(self.name, Effect.EDITS, Path(arguments.file_path))

    async def run(self, arguments: _Written, use: Invocation) -> Result:
        path = Path(arguments.file_path)
        manner = manner_of(self.place, self._checkpoints, path, use, is_executable=self._is_executable)
        verdict = await self.place.view.files.merge_in(path, self._base, self._new, manner)
        if verdict.has_conflict:
            raise PillionError("those lines have changed in the main tree too, and the user has a conflict to answer.")
        if verdict.review and not verdict.is_whole:
            kept, hunks = len(verdict.review.in_state(State.ACCEPTED)), verdict.review.hunks
            reasons = " ".join(dict.fromkeys(hunk.reason for hunk in hunks if hunk.reason))
            raise PillionError(f"the user kept or rewrote {kept} of {count(len(hunks), 'hunk')}. {reasons}".strip())
        return Result("")


def is_carried(tool: object) -> bool:
    return isinstance(tool, _Carry)


async def differences(context: AgentContext, tree: Worktree) -> list[Difference]:
    found = {one.name: one for one in await asyncio.to_thread(tree.differences)}
    for path in context.place.view.files.unsaved_in(tree.path):
        name = str(path.relative_to(tree.path))
        found[name] = Difference(name, "it has unsaved changes in an editor.")
    return sorted(found.values(), key=lambda one: one.name)


async def hand_over(context: AgentContext, tree: Worktree, *, carrying: bool = True) -> WorktreeMerge:
    """Without `carrying`, it only says what the worktree has."""
    view = context.place.view
    found = await differences(context, tree)
    readable = set(view.readable([tree.path / one.name for one in found], "worktree"))
    open_ones = [one for one in found if tree.path / one.name in readable]
    if not carrying or len(open_ones) > _MAX_FILES:
        why = f"over {_MAX_FILES} files have changed, so merge it with git." if carrying else "changed."
        faults = [why] * len(open_ones)
    else:  # All at once, so that the user sees the whole change before answering any of it.
        faults = await asyncio.gather(*(_carry(context, tree, one) for one in open_ones))
    outcomes = {one.name: fault for one, fault in zip(open_ones, faults, strict=True)}
    left = {name: fault for name, fault in outcomes.items() if fault}
    return WorktreeMerge([name for name in outcomes if name not in left], left, len(found) - len(open_ones))


async def _carry(context: AgentContext, tree: Worktree, difference: Difference) -> str:
    """Why the main tree does not have all of it, or nothing if it does."""
    name, files = difference.name, context.place.view.files
    if difference.obstacle:
        return difference.obstacle
    try:
        original = await asyncio.to_thread(tree.original, name)
        base = None if original is None else Text.decode(original, name)
        reading = await files.read(tree.path / name)
        new = reading.text if reading else None
        if new == base:
            return difference.residue
        is_executable = base is None and os.access(tree.path / name, os.X_OK)
        arguments = {"file_path": str(context.place.view.root / name), "content": well_formed(new.raw) if new else ""}
        result = await context.call(_Carry(context, base, new, is_executable=is_executable), arguments)
        if result.is_error:
            return result.text
        await asyncio.to_thread(tree.note_handed, name, new.encode() if new else None)
        return difference.residue if await files.read(tree.path / name) == reading else "it has changed meanwhile."
    except (PillionError, OSError) as error:
        return str(error)
