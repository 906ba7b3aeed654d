"""How features read configuration files, such as instructions and skills, and decide what the model may be told."""

import asyncio
import hashlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

from pillion.agent.features.base import AgentContext
from pillion.config.item import Item, LoadStatus
from pillion.policy.paths.path_policy import WORKTREES, DenialKind
from pillion.policy.settings.effective import EffectiveSettings

T = TypeVar("T")
_MAX_REPORTED = 3


async def look(
    context: AgentContext, read: Callable[[EffectiveSettings], tuple[T, list[Item]]], *, quietly: bool = False
) -> T | None:
    """Call `read` in a thread, and warn the user of the files that it had to skip.

    Returns None while the settings cannot be read, since the gate then withholds everything.
    """

    def work() -> tuple[T | None, list[Item]]:
        settings = context.tool_context.permissions.readable_book()
        if not settings:
            return None, []
        outcome = read(settings)
        context.remember_names(settings.names_read)
        return outcome

    found, items = await asyncio.to_thread(work)
    faults = [item for item in items if item.standing is LoadStatus.SKIPPED or _waits_for_trust(item)]
    if faults and not quietly and not context.parent:
        lines = [item.sentence(context.tool_context.view.root) for item in faults[:_MAX_REPORTED]]
        if len(faults) > _MAX_REPORTED:
            lines.append(f"`pillion doctor` lists {len(faults) - _MAX_REPORTED} more.")
        for line in lines:
            context.warn_user(line, once=True)
    return found


def _waits_for_trust(item: Item) -> bool:
    """Whether to warn now of an untrusted item. One that only runs something is reported when it is used."""
    return item.standing is LoadStatus.UNTRUSTED and bool(item.remark)


def passes(context: AgentContext, file: Path, what: str) -> bool:
    """Whether the gate still lets a file through. A rule may have been added since the file was read."""
    return bool(passing(context, [file], what))


def passing(context: AgentContext, files: Iterable[Path], what: str) -> set[Path]:
    """Those of `files` that no rule denies, by any name that they had when they were read."""
    names = {file: context.names_of([file]) for file in files}
    readable = set(
        context.tool_context.view.readable({name for file_names in names.values() for name in file_names}, what)
    )
    return {file for file, file_names in names.items() if readable.issuperset(file_names)}


def unignored(context: AgentContext, files: Iterable[Path], what: str) -> set[Path]:
    """Those of `files` that no ignore file, such as `.aiignore`, keeps out of what the model is told unasked."""
    policy = context.tool_context.permissions.judge()
    found = set()
    for file in files:
        denial = policy.withheld_of(context.names_of([file]))
        if denial and denial.ground is DenialKind.IGNORED:
            context.tool_context.view.record(what, str(file), withheld=denial)
        else:
            found.add(file)
    return found


def offered(context: AgentContext, files: Iterable[Path], what: str) -> set[Path]:
    """Those of `files` that the model may be told of unasked."""
    return unignored(context, passing(context, files, what), what)


def in_main_tree(context: AgentContext, file: Path) -> Path:
    """The main tree's path for a file in one of the agent's worktrees, since the same configuration holds for both."""
    root = context.tool_context.view.root
    if not file.is_relative_to(root / WORKTREES):
        return file
    return root.joinpath(*file.relative_to(root / WORKTREES).parts[1:])


def is_untold(context: AgentContext, topic: str, text: str) -> bool:
    """Whether `text` differs from what the model was last told about a topic."""
    told = context.log.history.conversation.told.get(topic)
    return digest(text) != (told.digest if told else "")


def digest(text: str) -> str:
    """A short hash of a topic's text. That of no text is empty, so an empty topic is the same as an untold one."""
    if not text:
        return ""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
