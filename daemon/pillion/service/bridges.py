"""Each open workspace's bridge, and the port that it keeps from one daemon to the next."""

import contextlib
import logging
from dataclasses import replace
from pathlib import Path

from pillion.errors import PillionError
from pillion.store.tables import WorkspaceRow, WorkspaceTable
from pillion.workspace.registry import Registry
from pillion.workspace.workspace import Workspace
from pillion_bridge.claude import locks
from pillion_bridge.gemini import discovery
from pillion_bridge.server import Bridge

log = logging.getLogger("pillion")


class Bridges:
    def __init__(self, registry: Registry, table: WorkspaceTable) -> None:
        self._registry = registry
        self._table = table
        self._rows = {row.root: row for row in table.all()}
        self._bridges: dict[Workspace, Bridge] = {}
        registry.opened.connect(self._open)
        registry.closed.connect(self._close)

    def __getitem__(self, workspace: Workspace) -> Bridge:
        return self._bridges[workspace]

    def publish(self, workspace: Workspace, *agent_folders: Path) -> None:
        """An agent's own config folder decides where the lock goes, but its rules are not everyone's."""
        bridge, folders = self._bridges[workspace], tuple(workspace.gate.claude_folders)
        bridge.publish([*folders, *agent_folders])
        self._remember(WorkspaceRow(workspace.root, bridge.port, True, folders, tuple(sorted(bridge.claude_folders))))

    def recover(self) -> None:
        """Open what a daemon that crashed had open, while its agents are still trying to reconnect."""
        for row in [row for row in self._rows.values() if row.is_open]:
            for folder in (*row.lock_folders, locks.usual_folder()):
                locks.withdraw(locks.lock_file(folder, row.port))
            try:
                if row.root.is_dir():
                    self.publish(self._registry.open(row.root, row.claude_folders), *row.lock_folders)
                    continue
            except PillionError as error:
                log.warning("cannot reopen %s: %s", row.root, error)
            self._remember(replace(row, is_open=False))

    def _open(self, workspace: Workspace) -> None:
        root, folders = workspace.root, tuple(workspace.gate.claude_folders)
        if workspace not in self._bridges:
            last = self._rows.get(root)
            reserved = {row.port for row in self._rows.values()}
            bridge = self._bridges[workspace] = Bridge(
                root, workspace.admit, folders, last.port if last else None, reserved
            )
            log.info("opened %s on port %d", root, bridge.port)
            if last and last.is_open and last.port != bridge.port:
                workspace.notices.warn("Type /ide in Claude Code to reconnect.", f"Port {last.port} was taken.")
        self.publish(workspace)
        with contextlib.suppress(PillionError):  # It is no reason to fail other agents. `pillion gemini` says why.
            self._bridges[workspace].gemini.publish(discovery.temporary_folder())

    def _close(self, workspace: Workspace) -> None:
        if bridge := self._bridges.pop(workspace, None):
            bridge.close()
            log.info("closed %s", workspace.root)
            if row := self._rows.get(workspace.root):
                with contextlib.suppress(PillionError):  # On a full disk. The next daemon will open it again.
                    self._remember(replace(row, is_open=False))

    def _remember(self, row: WorkspaceRow) -> None:
        if self._rows.get(row.root) != row:
            self._table.put(row)
            self._rows[row.root] = row
