"""`pillion propose`: changes from a script, which Pillion itself writes once they are accepted."""

import asyncio
import os
from pathlib import Path

from pillion.errors import PillionError
from pillion.policy.paths.identity import real_path
from pillion.service.handlers.reports import Json
from pillion.text import patch
from pillion.text.content import Text
from pillion.text.display import printable
from pillion.workspace.review.model import State
from pillion.workspace.review.proposals import Author, WriteOptions
from pillion.workspace.workspace import Workspace

Wish = tuple[Path, Text | None, bool]  # A file, its new text or None to delete it, and whether it is executable.


def read_patch(workspace: Workspace, cwd: Path, text: str) -> list[Wish]:
    wishes: dict[Path, Wish] = {}
    is_utf8 = Text(text).is_utf8
    for file in patch.parse(text):
        # `git diff` names files from the top level, and `diff -u` from where it ran.
        path = (workspace.root if file.is_from_git else cwd) / file.path
        real = _inside(workspace, path)
        old = wishes[real][1] if real in wishes else workspace.disk.read(real)
        if old and not is_utf8:  # The patch has the file's own bytes.
            old = old.undecoded()
        new = file.applied_to(old)
        wishes[real] = (path, new and Text.decode(new.encode(), f"the new text for {file.path}"), file.executable)
    return list(wishes.values())


async def propose_all(workspace: Workspace, name: str, wishes: list[Wish]) -> list[Json]:
    """Nothing goes up for review unless every file can."""
    for path, text, _ in wishes:
        if text is None and os.path.islink(path):
            raise PillionError(f"{path} is a symbolic link, and its removal cannot be reviewed.")
        workspace.disk.read_to_change(_inside(workspace, path))
    author = Author(printable(name)[:40])
    return await asyncio.gather(*(_propose(workspace, author, wish) for wish in wishes))


async def _propose(workspace: Workspace, author: Author, wish: Wish) -> Json:
    path, text, executable = real_path(wish[0]), wish[1], wish[2]
    report: Json = {"path": str(path), "name": workspace.disk.name(path)}
    try:
        verdict = await workspace.proposals.write(author, wish[0], text, WriteOptions(executable=executable))
    except PillionError as error:
        return report | {"error": str(error), "whole": False}
    review = verdict.review
    hunks = review.hunks if review else []
    return report | {
        "id": review and review.id,
        "hunks": len(hunks),
        "accepted": sum(hunk.state is State.ACCEPTED for hunk in hunks),
        "edited": sum(hunk.state is State.ACCEPTED and hunk.original is not None for hunk in hunks),
        "reasons": list(dict.fromkeys(hunk.reason for hunk in hunks if hunk.reason)),
        "written": verdict.changes_file,
        "whole": verdict.is_whole,
    }


def _inside(workspace: Workspace, path: Path) -> Path:
    if not (real := real_path(path)).is_relative_to(workspace.root):
        raise PillionError(f"{path} is outside the workspace {workspace.root}.")
    return real
