"""Advice that both `pillion up` and `pillion doctor` give."""

import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from pillion import home
from pillion_bridge.claude import locks


def own_command() -> str:
    """The command that runs this installation of Pillion: `pillion` if PATH leads here, or else its full path."""
    program = os.path.abspath(sys.argv[0])
    if os.path.basename(program) != "pillion":
        return "pillion"
    on_path = shutil.which("pillion")
    if on_path and os.path.samefile(on_path, program):
        return "pillion"
    return program


def rival_warnings(folder: Path, port: int | None) -> Iterator[str]:
    """A warning of two lines for each other IDE that offers itself to Claude Code in this folder."""
    for lock in locks.rivals([Path(home.claude_folder())], folder, port):
        yield (
            f"the lock file of {lock.ide} ({lock.file}) matches this folder too, so a plain `claude --ide` "
            "connects to neither.\n`pillion claude` connects all the same; in a running session, use /ide."
        )
