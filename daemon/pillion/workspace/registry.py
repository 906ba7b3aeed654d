"""The open workspaces."""

import asyncio
import os
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from pillion.policy.paths.identity import real_path_or_same, respelled
from pillion.store.database import Database
from pillion.tasks import Signal, Tasks
from pillion.workspace.caller import Caller
from pillion.workspace.watcher import Watcher
from pillion.workspace.workspace import Workspace

IDLE_SECONDS = 30 * 60
_REWATCH_DELAY = 0.01
_REWATCH_REST = 10  # Times the work of the last, so that opening a thousand files is not a thousand surveys.


class Registry:
    def __init__(self, database: Database, idle_seconds: float = IDLE_SECONDS) -> None:
        self._database = database
        self._idle_seconds = idle_seconds
        self._open: dict[Path, Workspace] = {}
        self._claude_folders: dict[Path, list[Path]] = {}  # Each open workspace's. Every gate reads this.
        self._idle: dict[Workspace, asyncio.Task[None]] = {}
        self._interests: dict[Workspace, tuple[set[Path], set[Path]]] = {}
        self._above: set[Path] = set()  # Every folder on the way to a file of interest.
        self._tasks = Tasks()
        self._watcher = Watcher(self._disk_changed)
        self._rewatch_due = False
        self._rewatch_delay = _REWATCH_DELAY
        self.opened: Signal[[Workspace]] = Signal()  # Also each time that a client asks for it again.
        self.closed: Signal[[Workspace]] = Signal()

    def __iter__(self) -> Iterator[Workspace]:
        return iter(list(self._open.values()))

    @property
    def roots(self) -> list[Path]:
        return list(self._open)

    def get(self, root: Path) -> Workspace | None:
        return self._open.get(root) or self._open.get(respelled(root))

    def open_for(self, root: Path, caller: Caller) -> Workspace:
        workspace = self.open(root, [caller.claude_folder])
        workspace.add_search_path(caller.search_path)
        return workspace

    def open(self, root: Path, claude_folders: Iterable[Path] = ()) -> Workspace:
        if root not in self._open:
            root = respelled(root)  # It may come from the store, and the folder may have been renamed since.
        is_new = root not in self._open
        workspace = self._open[root] = self._open.get(root) or Workspace(root, self._database)
        folders = self._claude_folders[root] = workspace.gate.claude_folders
        folders += [folder for folder in claude_folders if folder not in folders]
        try:
            if is_new:
                workspace.gate.open_workspaces = self._claude_folders
                workspace.documents.saved.connect(lambda path: self._share_write(workspace, path, is_ours=False))
                workspace.written.connect(lambda path: self._share_write(workspace, path, is_ours=True))
                workspace.interests_changed.connect(self._rewatch_soon)
                workspace.company_changed.connect(lambda: self._restart_idle_clock(workspace))
                workspace.proposals.restore()
            self.opened(workspace)
        except Exception:
            if is_new:
                self.close(workspace)
            raise
        self._restart_idle_clock(workspace)
        self._rewatch_soon()
        return workspace

    def close(self, workspace: Workspace) -> None:
        del self._open[workspace.root]
        del self._claude_folders[workspace.root]
        self._restart_idle_clock(workspace)
        self.closed(workspace)
        workspace.close()
        self._rewatch_soon()

    def shut_down(self) -> None:
        for workspace in self:
            self.close(workspace)
        self._tasks.cancel()
        self._watcher.close()

    def _share_write(self, source: Workspace, path: Path, *, is_ours: bool) -> None:
        """Workspaces can be nested. A save that one hears of must not be credited to an agent at work in another."""
        for workspace in self:
            if workspace is not source and path.is_relative_to(workspace.root):
                workspace.capture.disown(path, is_ours=is_ours)

    def _restart_idle_clock(self, workspace: Workspace) -> None:
        if clock := self._idle.pop(workspace, None):
            clock.cancel()
        if self._open.get(workspace.root) is workspace:
            self._idle[workspace] = self._tasks.later(self._idle_seconds, lambda: self._close_if_idle(workspace))

    def _close_if_idle(self, workspace: Workspace) -> None:
        if workspace.is_in_use:
            self._restart_idle_clock(workspace)
        else:
            self.close(workspace)

    def _rewatch_soon(self) -> None:
        if not self._rewatch_due:
            self._rewatch_due = True
            self._tasks.later(self._rewatch_delay, self._rewatch)

    def _rewatch(self) -> None:
        self._rewatch_due = False
        began, before, self._interests = time.thread_time(), self._interests, {}
        folders: set[Path] = set()
        self._above = set()
        for workspace in self:
            files, settings = workspace.watched_paths()
            settings |= {real_path_or_same(path) for path in settings if os.path.islink(path)}
            self._interests[workspace] = (files, settings)
            for parent in {path.parent for path in files | settings}:
                way = (parent, *parent.parents)
                self._above.update(way)
                folders.add(next(folder for folder in way if os.path.isdir(folder)))
                folders.update(folder for folder in way if folder.is_relative_to(workspace.root))
        is_new_watch = self._watcher.cover(folders)
        for workspace, (files, settings) in self._interests.items():
            # For what happened before these files were of interest, or between two watches.
            known_files, known_settings = (() if is_new_watch else before.get(workspace)) or (set(), set())
            for path in files - known_files:
                workspace.refresh(path)
            if settings - known_settings:
                workspace.refresh_rules()
        self._rewatch_delay = min(max(_REWATCH_DELAY, _REWATCH_REST * (time.thread_time() - began)), 1.0)

    def _disk_changed(self, paths: set[Path]) -> None:
        moved = paths & self._above
        if moved:
            self._watcher.forget()
            self._rewatch_soon()

        def touched(wanted: set[Path]) -> set[Path]:
            return (paths & wanted) | {path for path in (wanted if moved else ()) if not moved.isdisjoint(path.parents)}

        for workspace, (files, settings) in self._interests.items():
            for path in touched(files):
                workspace.refresh(path)
            if touched(settings):
                workspace.refresh_rules()
