"""`pillion propose`: changes from a script, which Pillion itself writes once they are accepted."""

import asyncio
import os
from pathlib import Path
from typing import NamedTuple

from pillion.errors import PillionError
from pillion.policy.paths.identity import real_path
from pillion.protocol.reports import ProposalReport
from pillion.text import patch
from pillion.text.content import Text
from pillion.text.display import printable
from pillion.workspace.review.model import State
from pillion.workspace.review.proposals import Author, WriteOptions
from pillion.workspace.workspace import Workspace


class FileChange(NamedTuple):
    """A change that a script proposes for one file."""

    path: Path  # As the script named it, with links unresolved.
    text: Text | None  # None deletes the file.
    is_executable: bool


def read_patch(workspace: Workspace, cwd: Path, text: str) -> list[FileChange]:
    """Work out each file's new text from a unified diff, which may name a file more than once."""
    changes: dict[Path, FileChange] = {}
    is_utf8 = Text(text).is_utf8
    for file in patch.parse(text):
        # `git diff` names files from the top level, and `diff -u` from where it ran.
        path = (workspace.root if file.is_from_git else cwd) / file.path
        real = _real_path_inside(workspace, path)
        old = changes[real].text if real in changes else workspace.disk.read(real)
        if old and not is_utf8:  # The patch has the file's own bytes.
            old = old.undecoded()
        new = file.applied_to(old)
        if new:
            new = Text.decode(new.encode(), f"the new text for {file.path}")
        changes[real] = FileChange(path, new, file.executable)
    return list(changes.values())


async def propose_all(workspace: Workspace, name: str, changes: list[FileChange]) -> list[ProposalReport]:
    """Put the changes up for review, and wait for every answer. If one cannot be reviewed, none is put up."""
    for change in changes:
        if change.text is None and os.path.islink(change.path):
            raise PillionError(f"{change.path} is a symbolic link, and its removal cannot be reviewed.")
        workspace.disk.read_to_change(_real_path_inside(workspace, change.path))
    author = Author(printable(name)[:40])
    return await asyncio.gather(*(_propose(workspace, author, change) for change in changes))


async def _propose(workspace: Workspace, author: Author, change: FileChange) -> ProposalReport:
    real = real_path(change.path)
    name = workspace.disk.name(real)
    options = WriteOptions(executable=change.is_executable)
    try:
        outcome = await workspace.proposals.write(author, change.path, change.text, options)
    except PillionError as error:
        return {"path": str(real), "name": name, "error": str(error), "whole": False}
    review = outcome.review
    hunks = review.hunks if review else []
    accepted = [hunk for hunk in hunks if hunk.state is State.ACCEPTED]
    edited = [hunk for hunk in accepted if hunk.original is not None]
    return {
        "path": str(real),
        "name": name,
        "id": review.id if review else None,
        "hunks": len(hunks),
        "accepted": len(accepted),
        "edited": len(edited),
        "reasons": list(dict.fromkeys(hunk.reason for hunk in hunks if hunk.reason)),
        "written": outcome.changes_file,
        "whole": outcome.is_whole,
    }


def _real_path_inside(workspace: Workspace, path: Path) -> Path:
    real = real_path(path)
    if not real.is_relative_to(workspace.root):
        raise PillionError(f"{path} is outside the workspace {workspace.root}.")
    return real
