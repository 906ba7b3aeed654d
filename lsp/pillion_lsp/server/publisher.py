"""Keeping one editor's picture of the reviews up to date."""

import asyncio
import contextlib
from collections.abc import Callable
from pathlib import Path

from lsprotocol import types

from pillion.errors import PillionError
from pillion.tasks import Tasks, log_failure
from pillion.workspace.buffers.document import Document
from pillion.workspace.diff_worker import yield_if_large
from pillion.workspace.review.model import State
from pillion.workspace.review.placement import PlacedHunk, place, place_unopened
from pillion.workspace.workspace import Workspace
from pillion_lsp.protocol import convert, messages
from pillion_lsp.server import hunks
from pillion_lsp.server.client import Client

_REDRAW_DELAY = 0.15
_MAX_FILES_SHOWN = 500  # Past this, a file's hunks are drawn once it is opened.
_MAX_HUNKS_SHOWN = 1000  # Of one file. The next ones are drawn as these are answered.
_TOP = types.Range(types.Position(0, 0), types.Position(0, 0))
_STALLED = "This file has changed on disk. The code action `Load changes from disk` merges that in."


class Publisher:
    """A plugin gets hunks to draw and a status to show. Any other editor gets diagnostics."""

    def __init__(self, client: Client, tasks: Tasks, workspaces: Callable[[], list[Workspace]]) -> None:
        self._client = client
        self._tasks = tasks
        self._workspaces = workspaces
        self._due: set[Path] = set()
        self._typed: set[Path] = set()
        self._stirred = asyncio.Event()
        self._shown: dict[Path, dict[str, object]] = {}
        self._status: object = None
        tasks.start(self._keep_up())

    def redraw(self, path: Path | None = None) -> None:
        """Draw a file's hunks again, and the status."""
        if path:
            self._due.add(path)
        self._stirred.set()

    def redraw_all(self) -> None:
        for path in [None, *self._shown, *(review.path for one in self._workspaces() for review in one.reviews)]:
            self.redraw(path)

    def reopened(self, document: Document) -> None:
        """An editor drops a file's marks when it closes or reloads it."""
        if document.path in self._shown and document.uri in self._shown[document.path]:
            self._shown[document.path][document.uri] = None
        self.redraw(document.path)

    def moved(self, document: Document, old_path: Path) -> None:
        """The buffer has a new path and the same URI, so clearing the old path's marks must not clear the new ones."""
        if document.path and document.uri in self._shown.get(old_path, ()):
            del self._shown[old_path][document.uri]
            self._shown.setdefault(document.path, {})[document.uri] = None
        self.redraw(old_path)
        self.redraw(document.path)

    def typed_in(self, document: Document) -> None:
        if document.path in self._shown and document.path not in self._typed:
            self._typed.add(path := document.path)
            self._tasks.later(_REDRAW_DELAY, lambda: self.redraw(path))

    async def _keep_up(self) -> None:
        while True:
            await self._stirred.wait()
            self._stirred.clear()
            changed = False
            while self._due:
                path = self._due.pop()
                self._typed.discard(path)
                try:
                    changed |= await self._draw(path)
                except PillionError as error:
                    log_failure("drawing hunks", error)
            if self._client.habits.has_plugin:
                self._show_status()
            elif changed and self._client.habits.refreshes_lenses:
                self._tasks.start(self._refresh_lenses())

    async def _refresh_lenses(self) -> None:
        with contextlib.suppress(TimeoutError):
            await self._client.request(types.WORKSPACE_CODE_LENS_REFRESH, None)

    async def _draw(self, path: Path) -> bool:
        has_plugin = self._client.habits.has_plugin
        picture = self._for_plugin if has_plugin else self._as_diagnostics
        targets: dict[str, Document | None] = {one.uri: one for one in self._client.documents_of(path)}
        if not targets and path not in self._shown and len(self._shown) >= _MAX_FILES_SHOWN:
            return False
        if not targets and not self._is_open_under_another_client(path):
            targets = {self._client.uri_of(path): None}
        drawn = {uri: await picture(uri, path, document) for uri, document in targets.items()}
        now: dict[str, object] = {uri: params for uri, params in drawn.items() if params}
        before = self._shown.pop(path, {})
        if now:
            self._shown[path] = now
        method = messages.HUNKS if has_plugin else types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS
        for uri in before.keys() - now.keys():
            self._client.notify(
                method, {"uri": uri, "hunks": []} if has_plugin else types.PublishDiagnosticsParams(uri, [])
            )
        for uri, params in now.items():
            if before.get(uri) != params:
                self._client.notify(method, params)
        return before != now

    def _is_open_under_another_client(self, path: Path) -> bool:
        """Neovim starts a client for each spelling of a root. Drawing from both would make a second, hidden buffer."""
        process_id = self._client.habits.process_id
        editors = [document.editor for workspace in self._workspaces() for document in workspace.documents.of(path)]
        return process_id is not None and any(
            isinstance(editor, Client) and editor.habits.process_id == process_id for editor in editors
        )

    async def _for_plugin(self, uri: str, path: Path, document: Document | None) -> object:
        version, drawn = document.version if document else None, list[object]()
        for workspace in self._workspaces():
            drawn += map(hunks.for_plugin, await hunks_to_draw(workspace, path, document))
        return drawn and {"uri": uri, "version": version, "hunks": drawn}

    async def _as_diagnostics(self, uri: str, path: Path, document: Document | None) -> object:
        marks = []
        for workspace in self._workspaces():
            for one in await hunks_to_draw(workspace, path, document):
                where = types.Range(at := types.Position(one.start, 0), at)
                if document:
                    where = convert.whole_lines(document.buffer, *one.lines(document), self._client.habits.encoding)
                marks.append(hunks.diagnostic(one.review, one.hunk, where))
            if document and (mirror := workspace.documents.mirror(document)) and mirror.is_stalled:
                marks.append(
                    types.Diagnostic(_TOP, _STALLED, types.DiagnosticSeverity.Warning, source=hunks.DISK_SOURCE)
                )
        return marks and types.PublishDiagnosticsParams(uri, marks)

    def _show_status(self) -> None:
        workspaces = self._workspaces()
        status = {
            "connected": True,
            "agents": [agent.name for workspace in workspaces for agent in workspace.agents],
            "hunks": sum(len(review.in_state(State.OPEN)) for one in workspaces for review in one.reviews),
            "withheld": [
                {"uri": document.uri, "reason": reason}
                for workspace in workspaces
                for document, reason in workspace.withheld_documents()
                if document.editor is self._client
            ],
        }
        if status != self._status:
            self._status = status
            self._client.notify(messages.STATUS, status)


async def hunks_to_draw(workspace: Workspace, path: Path | None, document: Document | None) -> list[PlacedHunk]:
    await yield_if_large(*(review.anchor for review in workspace.reviews.of(path)))
    placed = await place(workspace.reviews, document) if document else place_unopened(workspace.reviews, path)
    if len(placed) > _MAX_HUNKS_SHOWN:
        placed = [one for one in placed if one.hunk.state is State.OPEN][:_MAX_HUNKS_SHOWN]
    return placed
