"""An LSP client as a workspace's `Editor`: everything that the daemon asks of it or tells it."""

import asyncio
import contextlib
import time
import uuid
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.lsp.server import LanguageServer

from pillion.tasks import Signal, Tasks
from pillion.text.buffer import Buffer, Span
from pillion.text.diff import Change
from pillion.workspace.buffers.document import Document
from pillion.workspace.notices import Notice
from pillion_lsp.protocol import convert, messages
from pillion_lsp.protocol.payloads import MergedParams, SaveParams
from pillion_lsp.server.capabilities import Capabilities

_REQUEST_TIMEOUT = 5.0
_MESSAGE_SPACING = 0.25


class Client:
    """One connected editor. It implements the workspace's `Editor` protocol, which documents most of its methods."""

    def __init__(self, server: LanguageServer, tasks: Tasks) -> None:
        self._server = server
        self._tasks = tasks
        self._backlog: deque[Notice] = deque(maxlen=8)
        self._quiet_until = 0.0
        self.capabilities = Capabilities()
        self.will_edit: Signal[[Document]] = Signal()
        self.documents: dict[str, Document] = {}  # By URI.
        self.spelled_roots: dict[Path, Path] = {}  # Real folders, and the editor's names for them.

    @property
    def name(self) -> str:
        return self.capabilities.name

    @property
    def prompts_on_edit(self) -> bool:
        return self.capabilities.prompts_on_edit

    @property
    def typing_pause(self) -> float:
        return self.capabilities.typing_pause

    def documents_of(self, path: Path) -> list[Document]:
        return [document for document in self.documents.values() if document.path == path]

    def uri_of(self, path: Path) -> str:
        """A URI for a real path, spelled as the editor spells it, so that the editor does not see a second file."""
        if documents := self.documents_of(path):
            return documents[0].uri
        for real, spelled in self.spelled_roots.items():
            if path.is_relative_to(real):
                return (spelled / path.relative_to(real)).as_uri()
        return path.as_uri()

    async def apply(
        self, document: Document, changes: Sequence[Change], final_newline: bool | None, *, makes_safe: bool
    ) -> bool:
        if self.capabilities.is_neovim:
            final_newline = None  # To Neovim that is an option, and an edit to it adds a blank line.
        edits = convert.text_edits(
            document.buffer, changes, final_newline, self.capabilities.encoding, is_neovim=self.capabilities.is_neovim
        )
        if not edits:
            return True
        if not self.capabilities.takes_edits:
            return False
        self.will_edit(document)
        version = self.capabilities.edit_version(document.version)
        target = types.OptionalVersionedTextDocumentIdentifier(uri=document.uri, version=version)
        edit = types.WorkspaceEdit(document_changes=[types.TextDocumentEdit(target, list(edits))])
        label = messages.MERGE_LABEL if makes_safe else "Pillion"
        try:
            result = await self.request(types.WORKSPACE_APPLY_EDIT, types.ApplyWorkspaceEditParams(edit, label))
        except TimeoutError:
            return True  # The edit may be waiting behind a prompt, and be applied later.
        return bool(result and result.applied)

    async def reveal(self, path: Path, span: Span | None, *, take_focus: bool) -> bool:
        if not self.capabilities.shows_documents:
            return False
        selection = None
        if span:
            buffers = [document.buffer for document in self.documents_of(path)]
            buffer = buffers[0] if buffers else Buffer(path.read_text("utf-8-sig", "replace"))
            selection = convert.to_range(buffer, span, self.capabilities.encoding)
        params = types.ShowDocumentParams(self.uri_of(path), take_focus=take_focus, selection=selection)
        try:
            result = await self.request(types.WINDOW_SHOW_DOCUMENT, params)
        except TimeoutError:
            return False
        return bool(result and result.success)

    async def save(self, document: Document) -> bool:
        if not self.capabilities.has_plugin:
            return False  # LSP has no such request, and writing the buffer ourselves would be a silent save.
        try:
            return await self.request(messages.SAVE, SaveParams(uri=document.uri)) is True
        except TimeoutError:
            return False

    def merged(self, document: Document, *, edited: bool, conflicts: bool) -> None:
        if self.capabilities.has_plugin:
            params = MergedParams(uri=document.uri, version=document.version, clean=not document.is_dirty)
            self.notify(messages.MERGED, params)
        elif edited and not conflicts and document.path:
            headline = f"Updated {document.path.name}: {self.capabilities.force_save} is safe."
            self.tell(Notice(headline, "The buffer has everything that is on disk."))

    def notify(self, method: str, params: object) -> None:
        self._server.protocol.notify(method, params)

    def tell(self, notice: Notice) -> None:
        self._backlog.append(notice)
        if len(self._backlog) == 1:  # Otherwise a call is already scheduled.
            self._show_next()

    def keep_base(self, document: Document) -> None:
        text = None if document.is_base_guessed else "\n".join(document.base or [])
        params = {"uri": document.uri, "text": text, "digest": document.base_digest, "encoding": document.encoding}
        self.notify(messages.BASE, params)

    async def progress_token(self) -> str | None:
        """Ask the editor to accept a new progress token. Return None if it does not, since LSP then forbids its use."""
        token = str(uuid.uuid4())
        params = types.WorkDoneProgressCreateParams(token)
        with contextlib.suppress(TimeoutError, JsonRpcException):
            await self._request_or_raise(types.WINDOW_WORK_DONE_PROGRESS_CREATE, params)
            return token
        return None

    async def request(self, method: str, params: object) -> Any:
        """Return the editor's answer, or None if that is an error. Raise `TimeoutError` if none comes."""
        try:
            return await self._request_or_raise(method, params)
        except JsonRpcException:
            return None

    async def _request_or_raise(self, method: str, params: object) -> Any:
        async with asyncio.timeout(_REQUEST_TIMEOUT):
            return await self._server.protocol.send_request_async(method, params)

    def _show_next(self) -> None:
        """Show the waiting notices. Neovim gets them spaced out, since it stacks messages and then waits for Enter."""
        while self._backlog and time.monotonic() >= self._quiet_until:
            notice = self._backlog.popleft()
            kind = types.MessageType.Warning if notice.warning else types.MessageType.Info
            self._server.window_show_message(types.ShowMessageParams(kind, self.capabilities.message(notice)))
            if self.capabilities.is_neovim:
                self._quiet_until = time.monotonic() + _MESSAGE_SPACING
        if self._backlog:
            self._tasks.later(_MESSAGE_SPACING, self._show_next)
