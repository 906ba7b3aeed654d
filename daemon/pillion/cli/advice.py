"""Advice that both `pillion up` and `pillion doctor` give."""

import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from pillion import home
from pillion_bridge.claude import locks


def own_command() -> str:
    """How to run this very Pillion from an editor or a shell."""
    program, found = os.path.abspath(sys.argv[0]), shutil.which("pillion")
    return (
        "pillion" if os.path.basename(program) != "pillion" or (found and os.path.samefile(found, program)) else program
    )


def rival_warnings(folder: Path, port: int | None) -> Iterator[str]:
    for lock in locks.rivals([Path(home.claude_folder())], folder, port):
        yield (
            f"the lock file of {lock.ide} ({lock.file}) matches this folder too, so a plain `claude --ide` "
            "connects to neither.\n`pillion claude` connects all the same; in a running session, use /ide."
        )
