"""The language servers that the daemon runs for each open workspace."""

from pillion.workspace.registry import Registry
from pillion.workspace.workspace import Workspace
from pillion_lsp.checkers.pool import CheckerPool


class WorkspaceCheckers:
    """Gives a workspace a `CheckerPool` when it opens, and closes the pool with it."""

    def __init__(self, registry: Registry) -> None:
        self._pools: dict[Workspace, CheckerPool] = {}
        registry.opened.connect(self._open)
        registry.closed.connect(self._close)

    def __getitem__(self, workspace: Workspace) -> CheckerPool:
        return self._pools[workspace]

    def _open(self, workspace: Workspace) -> None:
        if workspace not in self._pools:
            pool = CheckerPool(workspace)
            workspace.diagnostics.checkers = pool
            self._pools[workspace] = pool

    def _close(self, workspace: Workspace) -> None:
        if pool := self._pools.pop(workspace, None):
            pool.close()
