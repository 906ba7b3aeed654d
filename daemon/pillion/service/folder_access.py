"""Detects that the system keeps the daemon out of a workspace.

macOS guards Documents, Desktop, Downloads and removable volumes. The daemon has the rights of the application that
started it, so it can be refused a folder that the user's terminal reads.
"""

import errno
import os
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pillion.workspace.workspace import Workspace

ADVICE = (
    "Run `pillion stop`, then `pillion up` in a terminal that can read it. On macOS, System Settings grants that "
    "under Privacy & Security, Files and Folders."
)


def refusal(root: Path) -> str | None:
    """A message for the user if the system does not let this process read `root`, and otherwise None."""
    try:
        os.scandir(root).close()
    except OSError as error:
        if error.errno == errno.EPERM:  # A folder's own mode gives EACCES.
            return f"The system does not let Pillion's daemon read {root}."
    return None


def warn_of_refusal(workspace: "Workspace") -> None:
    if headline := refusal(workspace.root):
        workspace.notices.warn(headline, ADVICE, once=True)
