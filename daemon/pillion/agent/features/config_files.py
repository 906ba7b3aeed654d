"""How a feature reads the set-up's files: off the event loop, through the gate, and telling the user of faults."""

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
    """None while the settings cannot be read, since the gate then withholds everything."""

    def work() -> tuple[T | None, list[Item]]:
        if not (book := context.place.permissions.readable_book()):
            return None, []
        outcome = read(book)
        context.remember_names(book.names_read)
        return outcome

    found, items = await asyncio.to_thread(work)
    faults = [item for item in items if item.standing is LoadStatus.SKIPPED or _waits_for_trust(item)]
    if faults and not quietly and not context.parent:
        lines = [item.sentence(context.place.view.root) for item in faults[:_MAX_REPORTED]]
        lines += [f"`pillion doctor` lists {len(faults) - _MAX_REPORTED} more."] * (len(faults) > _MAX_REPORTED)
        for line in lines:
            context.warn_user(line, once=True)
    return found


def _waits_for_trust(item: Item) -> bool:
    """What an item would run is worth a word only when it is used."""
    return item.standing is LoadStatus.UNTRUSTED and bool(item.remark)


def passes(context: AgentContext, file: Path, what: str) -> bool:
    """A rule may have come since the file was read."""
    return bool(passing(context, [file], what))


def passing(context: AgentContext, files: Iterable[Path], what: str) -> set[Path]:
    """Those of the set-up's files that no rule denies, by any name that they had when they were read."""
    names = {file: context.names_of([file]) for file in files}
    readable = set(context.place.view.readable({name for its in names.values() for name in its}, what))
    return {file for file, its in names.items() if readable.issuperset(its)}


def unignored(context: AgentContext, files: Iterable[Path], what: str) -> set[Path]:
    """Those of `files` that no ignore file, such as `.aiignore`, keeps out of what the model is told unasked."""
    judge, found = context.place.permissions.judge(), set()
    for file in files:
        denial = judge.withheld_of(context.names_of([file]))
        if denial and denial.ground is DenialKind.IGNORED:
            context.place.view.record(what, str(file), withheld=denial)
        else:
            found.add(file)
    return found


def offered(context: AgentContext, files: Iterable[Path], what: str) -> set[Path]:
    """Those of the set-up's files that the model may be told of unasked."""
    return unignored(context, passing(context, files, what), what)


def in_main_tree(context: AgentContext, file: Path) -> Path:
    """What the set-up says of a file holds for its copy in one of the agent's worktrees."""
    root = context.place.view.root
    return (
        root.joinpath(*file.relative_to(root / WORKTREES).parts[1:]) if file.is_relative_to(root / WORKTREES) else file
    )


def is_untold(context: AgentContext, topic: str, text: str) -> bool:
    return digest(text) != context.log.history.conversation.told.get(topic, ("",))[0]


def digest(text: str) -> str:
    return text and hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
