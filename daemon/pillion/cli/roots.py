"""Finding workspace roots without starting the daemon."""

from pathlib import Path

from pillion.client.connection import running
from pillion.workspace.roots import find_root


def root_here() -> Path:
    """The workspace of the current folder, found without starting the daemon."""
    return find_root(Path.cwd(), open_workspace_roots())


def open_workspace_roots() -> list[Path]:
    link = running()
    return [Path(workspace["root"]) for workspace in link.call("status")["workspaces"]] if link else []
