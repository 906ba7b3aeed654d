"""One project folder, with the editors and agents at work in it."""

import itertools
import os
from pathlib import Path

from pillion.errors import PillionError
from pillion.policy.paths.identity import respelled
from pillion.policy.paths.path_policy import Denial, DenialKind, PathPolicy
from pillion.policy.paths.sensitive import is_secret
from pillion.policy.settings.scope import Scope
from pillion.store.database import Database
from pillion.store.tables import ReviewTable, SentTable
from pillion.tasks import Signal
from pillion.text.display import printable
from pillion.workspace.audit_log import AuditLog
from pillion.workspace.buffers.buffer_sync import MergeConflict
from pillion.workspace.buffers.document import Document
from pillion.workspace.buffers.documents import Documents
from pillion.workspace.buffers.editor import Editor
from pillion.workspace.diagnostics.store import Diagnostics
from pillion.workspace.disk import Disk
from pillion.workspace.gate import Gate
from pillion.workspace.history.capture import Capture
from pillion.workspace.notices import Notices
from pillion.workspace.review.answers import Answers
from pillion.workspace.review.conflict_resolver import ConflictResolver
from pillion.workspace.review.conflicts import open_conflict
from pillion.workspace.review.model import Kind, Review
from pillion.workspace.review.overlaps import Overlaps
from pillion.workspace.review.proposals import Proposals
from pillion.workspace.review.reviews import Reviews
from pillion.workspace.view import AgentView


class Workspace:
    def __init__(self, root: Path, database: Database) -> None:
        self.root = root
        self.editors: list[Editor] = []
        self.agents: list[AgentView] = []
        self.gate = Gate(root)
        self.disk = Disk(root, lambda path: self.documents.of(path))
        self.notices = Notices(self.editors)
        self.sent = AuditLog(root, SentTable(database))
        self.reviews = Reviews(root, ReviewTable(database), self._is_private)
        self.documents: Documents = Documents(self.disk, self.notices, self._open_conflict)
        self.diagnostics = Diagnostics(self.documents)
        self.search_path = ""
        self.proposals = Proposals(self.disk, self.reviews, self.notices)
        self._conflicts = ConflictResolver(self.disk, self.documents, self.reviews, self.notices, self.wrote)
        self.answers = Answers(self.disk, self._conflicts, self.reviews, self.wrote)
        self.capture = Capture(self)
        self._overlaps = Overlaps(self.disk, self.reviews, self.notices)
        self.interests_changed: Signal[[]] = Signal()
        self.company_changed: Signal[[]] = Signal()
        self.rules_changed: Signal[[]] = Signal()
        self.written: Signal[[Path]] = Signal()
        self._fault: str | None = None

        self.reviews.save_failed.connect(self._report_held)
        self.reviews.renamed.connect(lambda _: self.interests_changed())
        self.documents.moved.connect(lambda _, old_path: self.reviews.follow_rename(old_path))
        self.documents.selection_changed.connect(self._share_selection)
        self.documents.opened_or_closed.connect(self.interests_changed)
        self.documents.opened_or_closed.connect(self._share_files)
        self.proposals.write_verifier.paths_changed.connect(self.interests_changed)
        self.proposals.wrote.connect(self.wrote)
        self.documents.saved.connect(self.capture.disown)
        self.documents.saved.connect(self.documents.look)  # Other editors may reload before the watcher speaks.
        self.documents.changed_on_disk.connect(self.capture.changed_under_buffer)

    def close(self) -> None:
        for document in self.documents:
            self.documents.remove(document)
        self._conflicts.close()
        self.proposals.close()
        self.reviews.close()
        self.capture.close()
        self._overlaps.close()
        self.sent.close()

    @property
    def is_in_use(self) -> bool:
        would_end = any(review.kind is Kind.PROPOSED or review.is_private for review in self.reviews)
        return bool(self.editors or self.agents or self.reviews.awaiting_retry) or would_end or self.capture.is_active

    def attach(self, editor: Editor) -> None:
        self.editors.append(editor)
        self.notices.catch_up(editor)
        self.company_changed()

    def detach(self, editor: Editor) -> None:
        self.editors.remove(editor)
        self.diagnostics.forget(editor)
        for document in self.documents:
            if document.editor is editor:
                self.documents.remove(document)
        self.company_changed()

    def active_editor(self) -> Editor | None:
        return next((document.editor for document in self.documents), self.editors[-1] if self.editors else None)

    def admit(self, client: str) -> AgentView:
        stem = printable(client.strip())[:40] or "agent"
        names = (stem if number == 1 else f"{stem}-{number}" for number in itertools.count(1))
        taken = {agent.name for agent in self.agents}
        view = AgentView(self, next(name for name in names if name not in taken))
        self.agents.append(view)
        self.company_changed()
        return view

    def agent_named(self, name: str | None) -> AgentView:
        """Without a name, the agent that was active last."""
        if not (agents := [agent for agent in self.agents if name in (None, agent.name)]):
            raise PillionError(f"{name} is not connected." if name else "No agent is connected: run `pillion claude`.")
        return max(agents, key=lambda agent: agent.active_at)

    def dismiss(self, view: AgentView) -> None:
        self.agents.remove(view)
        self.company_changed()

    def add_search_path(self, search_path: str) -> None:
        """Checkers are looked for on the PATH of the user's editors and commands, the latest first."""
        folders = f"{search_path}{os.pathsep}{self.search_path}".split(os.pathsep)
        self.search_path = os.pathsep.join(dict.fromkeys(filter(os.path.isabs, folders)))

    def judge(self) -> PathPolicy:
        """By the rules of every agent that is here."""
        return self.gate.judge(self._scopes())

    def withheld_documents(self) -> list[tuple[Document, str]]:
        judge = self.judge()
        verdicts = ((document, document.withheld(judge)) for document in self.documents)
        return [(document, self._shorten(denial.reason)) for document, denial in verdicts if denial]

    def watched_paths(self) -> tuple[set[Path], set[Path]]:
        """The files to watch: those that people work on, and settings."""
        files = (
            {document.path for document in self.documents if document.path}
            | self.proposals.write_verifier.paths
            | self.capture.paths
        )
        return files, self.gate.settings_files(self._scopes(), files)

    def refresh(self, path: Path) -> None:
        """The file may have changed on disk."""
        self.reviews.follow_rename(path)
        self.proposals.write_verifier.look(path)
        self.documents.look(path)
        self.capture.noticed(respelled(path))

    def wrote(self, path: Path) -> None:
        """Pillion has written the file."""
        self.capture.disown(path, is_ours=True)
        self.refresh(path)
        self.written(path)

    def refresh_rules(self) -> None:
        """Settings may have changed. The gate sees that by itself; this takes back what it now withholds."""
        fault, self._fault = self._fault, self.gate.fault()
        if self._fault and self._fault != fault:
            self._report_broken(self._fault)
        for agent in self.agents:
            agent.context_changed()
        self.rules_changed()

    def report_withheld(self, what: Document | Path, denial: Denial) -> None:
        path = what if isinstance(what, Path) else what.path
        if denial.ground is DenialKind.BROKEN:
            self._report_broken(denial.reason)
        else:
            name = self.disk.name(path) if path else "this buffer"
            self.notices.warn(f"{name} is withheld from agents:", f"{self._shorten(denial.reason)}.", once=True)

    def _report_held(self, review: Review, error: PillionError) -> None:
        detail = f"Until that is mended, lines that it has lost are in Pillion's memory alone: {error}"
        self.notices.warn(f"A review of {self.disk.name(review.path)} cannot be stored.", detail)

    def _report_broken(self, reason: str) -> None:
        detail = "Editor context is withheld until that is fixed."
        self.notices.warn(f"{self._shorten(reason)}.", detail, once=True)

    def _shorten(self, reason: str) -> str:
        return reason.replace(f" {self.root}/", " ")

    def _scopes(self) -> list[Scope]:
        return [scope for agent in self.agents for scope in agent.scopes] + self.capture.scopes

    def _is_private(self, path: Path) -> bool:
        if self.gate.is_private(path, self._scopes()):
            return True
        judge = self.judge()
        for document in self.documents.of(path):
            if document.denial(judge) or any(is_secret(name) for names in document.names for name in names):
                return True
        return False

    def _share_selection(self) -> None:
        selection = self.documents.selection
        if (
            selection
            and selection.text
            and not self.agents
            and (denial := selection.document.withheld(self.gate.judge()))
        ):
            self.report_withheld(selection.document, denial)
        for agent in self.agents:
            agent.context_changed()

    def _share_files(self) -> None:
        for agent in self.agents:
            agent.files_changed()

    def _open_conflict(self, clash: MergeConflict) -> None:
        open_conflict(
            self.reviews, self.notices, self.disk, clash, self.proposals.write_verifier.author_of(clash.source)
        )
