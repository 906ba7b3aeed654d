"""Keeping one editor's picture of the reviews up to date."""

import asyncio
from collections.abc import Callable
from pathlib import Path

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from pillion.errors import PillionError
from pillion.tasks import Tasks, log_failure
from pillion.workspace.document import Document
from pillion.workspace.placement import place
from pillion.workspace.review import State
from pillion.workspace.workspace import Workspace
from pillion_lsp import hunks, places
from pillion_lsp.client import Client

_AFTER_TYPING = 0.15
_TOP = types.Range(types.Position(0, 0), types.Position(0, 0))
_STALLED = "This file has changed on disk. The code action `Load changes from disk` merges that in."


class Painter:
    def __init__(
        self, server: LanguageServer, client: Client, tasks: Tasks, workspaces: Callable[[], list[Workspace]]
    ) -> None:
        self._server = server
        self._client = client
        self._tasks = tasks
        self._workspaces = workspaces
        self._due: set[Path] = set()
        self._typed: set[Path] = set()
        self._stirred = asyncio.Event()
        self._shown: dict[Path, dict[str, list[types.Diagnostic]]] = {}
        tasks.start(self._keep_up())

    def redraw(self, path: Path | None) -> None:
        if path:
            self._due.add(path)
            self._stirred.set()

    def redraw_all(self) -> None:
        for path in [*self._shown, *(review.path for one in self._workspaces() for review in one.reviews)]:
            self.redraw(path)

    def reopened(self, document: Document) -> None:
        """An editor drops a file's diagnostics when it closes or reloads it."""
        if document.path in self._shown:
            self._shown[document.path].pop(document.uri, None)
        self.redraw(document.path)

    def typed_in(self, document: Document) -> None:
        if document.path in self._shown and document.path not in self._typed:
            self._typed.add(path := document.path)
            self._tasks.later(_AFTER_TYPING, lambda: self.redraw(path))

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
            if changed and self._client.habits.refreshes_lenses:
                self._tasks.start(self._refresh_lenses())

    async def _refresh_lenses(self) -> None:
        try:
            await self._client.request(types.WORKSPACE_CODE_LENS_REFRESH, None)
        except TimeoutError:
            return

    async def _draw(self, path: Path) -> bool:
        marks = {document.uri: await self._marks(document) for document in self._client.documents_of(path)}
        if not marks:
            marks[self._client.uri_of(path)] = [
                hunks.diagnostic(review, hunk, types.Range(at := types.Position(hunk.start, 0), at))
                for workspace in self._workspaces()
                for review in workspace.reviews.of(path)
                for hunk in review.in_state(State.OPEN)
            ]
        before = self._shown.pop(path, {})
        marks = {uri: found for uri, found in marks.items() if found}
        if marks:
            self._shown[path] = marks
        for uri in [*(uri for uri in before if uri not in marks), *marks]:
            if before.get(uri) != marks.get(uri):
                params = types.PublishDiagnosticsParams(uri, marks.get(uri, []))
                self._server.text_document_publish_diagnostics(params)
        return before != marks

    async def _marks(self, document: Document) -> list[types.Diagnostic]:
        marks = []
        for workspace in self._workspaces():
            for one in await place(workspace.reviews, document):
                where = places.whole_lines(document.buffer, *one.lines(document), self._client.habits.encoding)
                marks.append(hunks.diagnostic(one.review, one.hunk, where))
            if (mirror := workspace.documents.mirror(document)) and mirror.is_stalled:
                marks.append(
                    types.Diagnostic(_TOP, _STALLED, types.DiagnosticSeverity.Warning, source=hunks.DISK_SOURCE)
                )
        return marks
