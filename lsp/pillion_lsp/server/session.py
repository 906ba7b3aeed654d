"""Which workspaces one editor takes part in, and which of them holds each of its buffers."""

from collections.abc import Sequence
from pathlib import Path

from pygls.lsp.server import LanguageServer

from pillion.errors import PillionError
from pillion.policy.paths.identity import real_path, real_path_or_same
from pillion.sessions.host import Host
from pillion.tasks import Tasks
from pillion.workspace.buffers.document import Document
from pillion.workspace.caller import Caller
from pillion.workspace.notices import Notice
from pillion.workspace.registry import Registry
from pillion.workspace.review.model import Review
from pillion.workspace.review.reviews import no_such_review
from pillion.workspace.roots import find_root
from pillion.workspace.workspace import Workspace
from pillion_lsp.protocol import convert, messages
from pillion_lsp.server.agent_prompts import AgentPrompts
from pillion_lsp.server.client import Client
from pillion_lsp.server.publisher import Publisher


class Session:
    def __init__(self, server: LanguageServer, registry: Registry, host: Host, caller: Caller) -> None:
        self._registry = registry
        self._caller = caller
        self._cwd = real_path_or_same(caller.cwd)
        self._roots: dict[Path, Path] = {}  # The editor's folders, and the workspace root of each.
        self._has_folders = False
        self._homes: dict[Document, Workspace] = {}
        self.workspaces: list[Workspace] = []
        self.tasks = Tasks()
        self.client = Client(server, self.tasks)
        self.painter = Publisher(self.client, self.tasks, lambda: list(self.workspaces))
        self.asking = AgentPrompts(host, self.client, caller, self.tasks)
        registry.opened.connect(self._join)
        registry.closed.connect(self._leave)

    def close(self) -> None:
        self._registry.opened.disconnect(self._join)
        self._registry.closed.disconnect(self._leave)
        for workspace in list(self.workspaces):
            self._leave(workspace)
        self.tasks.cancel()

    def add_folder(self, uri: str) -> None:
        if folder := convert.to_path(uri):
            self._has_folders |= self._enter(folder)
            self._settle()

    def remove_folder(self, uri: str) -> None:
        folder = convert.to_path(uri)
        root = self._roots.pop(folder, None) if folder else None
        if root and root not in self._roots.values() and (workspace := self._registry.get(root)):
            self._leave(workspace)
            self._settle()

    def open(self, document: Document) -> None:
        self.close_document(document.uri)
        self.client.documents[document.uri] = document
        if not self._has_folders and document.path and not self._root_holding(document.path):
            near = document.path.is_relative_to(self._cwd) and self._cwd not in (Path("/"), Path.home())
            self._enter(self._cwd if near else next(place for place in document.path.parents if place.is_dir()))
            self._settle()
        if (root := self._root_for(document)) and not self._registry.get(root):
            self._registry.open_for(root, self._caller)
        self._settle([document])
        self.painter.reopened(document)

    def close_document(self, uri: str) -> None:
        if document := self.client.documents.pop(uri, None):
            if workspace := self._homes.pop(document, None):
                workspace.documents.remove(document)
            self.painter.redraw(document.path)

    def find(self, uri: str) -> tuple[Workspace, Document] | None:
        document = self.client.documents.get(uri)
        return (self._homes[document], document) if document and document in self._homes else None

    def require(self, uri: str) -> tuple[Workspace, Document]:
        if not (found := self.find(uri)):
            raise PillionError(f"{uri} is not open in a workspace.")
        return found

    def holder(self, review: str) -> Workspace:
        for workspace in self.workspaces:
            if workspace.reviews.has(review):
                return workspace
        raise no_such_review(review)

    def _enter(self, folder: Path) -> bool:
        try:
            root = self._roots[folder] = find_root(folder, self._registry.roots)
            self.client.spelled_roots[real_path(folder)] = folder
            self._registry.open_for(root, self._caller)
        except PillionError as error:
            self.client.tell(Notice(str(error), warning=True))
            return False
        return True

    def _root_holding(self, path: Path) -> Path | None:
        return next((folder for folder in path.parents if folder in self._roots.values()), None)

    def _root_for(self, document: Document) -> Path | None:
        """A buffer from elsewhere goes with the editor's first workspace, where it counts as outside."""
        return (document.path and self._root_holding(document.path)) or next(iter(self._roots.values()), None)

    def _settle(self, only: Sequence[Document] = ()) -> None:
        for document in only or self.client.documents.values():
            root = self._root_for(document)
            wanted = next((workspace for workspace in self.workspaces if workspace.root == root), None)
            if (current := self._homes.get(document)) is wanted:
                continue
            if current:
                self._homes.pop(document).documents.remove(document)
            if wanted:
                self._homes[document] = wanted
                wanted.documents.add(document)

    def _join(self, workspace: Workspace) -> None:
        if workspace.root in self._roots.values() and workspace not in self.workspaces:
            self.workspaces.append(workspace)
            workspace.attach(self.client)
            workspace.reviews.changed.connect(self._review_changed)
            workspace.reviews.renamed.connect(self.painter.redraw)
            workspace.documents.added.connect(self._redraw)
            workspace.documents.stalled.connect(self._redraw)
            workspace.documents.moved.connect(self._moved)
            workspace.company_changed.connect(self.painter.redraw)
            workspace.rules_changed.connect(self.painter.redraw)
            self._settle()
            self.painter.redraw_all()
            if self.client.habits.has_plugin:
                self.client.notify(messages.RESEND, {})

    def _leave(self, workspace: Workspace) -> None:
        if workspace in self.workspaces:
            self.workspaces.remove(workspace)
            workspace.reviews.changed.disconnect(self._review_changed)
            workspace.reviews.renamed.disconnect(self.painter.redraw)
            workspace.documents.added.disconnect(self._redraw)
            workspace.documents.stalled.disconnect(self._redraw)
            workspace.documents.moved.disconnect(self._moved)
            workspace.company_changed.disconnect(self.painter.redraw)
            workspace.rules_changed.disconnect(self.painter.redraw)
            workspace.detach(self.client)
            self._homes = {document: home for document, home in self._homes.items() if home is not workspace}
            self.painter.redraw_all()

    def _review_changed(self, review: Review) -> None:
        self.painter.redraw(review.path)

    def _redraw(self, document: Document) -> None:
        self.painter.redraw(document.path)

    def _moved(self, document: Document, old_path: Path) -> None:
        if document in self._homes:
            self._settle([document])
            self.painter.moved(document, old_path)
