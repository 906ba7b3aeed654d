"""Finding workspace roots without starting the daemon."""

from pathlib import Path

from pillion.client.connection import running
from pillion.protocol.reports import StatusReport
from pillion.workspace.roots import find_root


def root_here() -> Path:
    """The root of the workspace that the current folder is in."""
    return find_root(Path.cwd(), open_workspace_roots())


def open_workspace_roots() -> list[Path]:
    connection = running()
    if connection is None:
        return []
    status: StatusReport = connection.call("status")
    return [Path(workspace["root"]) for workspace in status["workspaces"]]
