"""An agent's view of a workspace: the only way out, and everything in it has passed the gate."""

import os
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from pillion.errors import PillionError
from pillion.policy.paths.identity import real_path, respelled, spellings
from pillion.policy.paths.path_policy import Denial, DenialKind, PathPolicy
from pillion.policy.settings.scope import Scope
from pillion.tasks import Signal
from pillion.text.buffer import Span, last_line, span_between, span_of_line
from pillion.text.content import Text, check_size, well_formed
from pillion.text.diff import follow
from pillion.text.display import count
from pillion.workspace.audit_log import AuditEntry
from pillion.workspace.buffers.document import Document, first_denial
from pillion.workspace.diagnostics.model import Batch, FileDiagnostics, Freshness
from pillion.workspace.diagnostics.navigation import Navigation
from pillion.workspace.diff_worker import changes_between, yield_if_large
from pillion.workspace.editing import FileEditing
from pillion.workspace.editor_context import Mention, OpenFile, SelectedText
from pillion.workspace.review.feedback import take_feedback
from pillion.workspace.review.proposals import Author

if TYPE_CHECKING:
    from pillion.workspace.workspace import Workspace

# Claude Code gives up on one file's diagnostics after 0.5 s, and on all files' after 2 s.
_WAIT_FOR_ONE = 0.3
_WAIT_FOR_ALL = 1.5


class AgentView:
    """A preview, for `pillion context`, leaves no record and collects what it would withhold."""

    def __init__(self, workspace: "Workspace", name: str, *, preview: bool = False) -> None:
        self._workspace = workspace
        self._author = Author(name)
        self._preview = preview
        self._refused_selection: float | None = None
        self._listed: set[tuple[str, Denial | None]] = set()
        self._chip_is_withheld: bool | None = None
        self.root = workspace.root
        self.files = FileEditing(workspace, self._author, lambda path, what: self._named(path, what, anywhere=True))
        self.navigation = Navigation(self, lambda: workspace.diagnostics.checkers, self._named)
        self.capture = workspace.capture
        self.open_workspaces = workspace.gate.open_workspaces
        self.pid: int | None = None
        self.active_at = time.monotonic()
        self.scopes: list[Scope] = workspace.gate.scopes_of(None)
        self.previewed: list[AuditEntry] = []
        self.context_changed: Signal[[]] = Signal()
        self.files_changed: Signal[[]] = Signal()
        self.mentioned: Signal[[Mention]] = Signal()
        self.context_changed.connect(self._forget_chip)

    @property
    def name(self) -> str:
        return self._author.name

    def identify(self, pid: int) -> None:
        self.pid = pid
        self.add_scopes(self._workspace.gate.scopes_of(pid))

    def add_scopes(self, scopes: Sequence[Scope]) -> None:
        """Scopes only ever add up: nothing that an agent says about itself lifts a rule."""
        self.scopes = list(dict.fromkeys([*self.scopes, *scopes]))
        self._workspace.interests_changed()
        self.context_changed()

    def begin_turn(self) -> None:
        self.active_at = time.monotonic()
        self._workspace.proposals.begin_turn(self._author)

    def take_feedback(self, session: str) -> str:
        judge = self._judge()
        return take_feedback(self._workspace.reviews, session, lambda path: not judge.withheld(path))

    def warn(self, headline: str, detail: str) -> None:
        """Tell the user what the agent's protocol has no way to."""
        self._workspace.notices.warn(headline, detail)

    def leave(self) -> None:
        self._workspace.proposals.leave(self._author)
        self._workspace.dismiss(self)

    def selection(self) -> SelectedText | None:
        documents = self._workspace.documents
        if not (selection := documents.selection):
            return None
        document, span = selection.document, selection.span
        if selection.made_at == self._refused_selection:
            return None  # Lifting a rule is not a wish to send what was selected under it.
        if not self._offers(self._judge(), document, "selection", tell=bool(selection.text)):
            self._refused_selection = selection.made_at
            return None
        first, last = span[0][0], last_line(span)
        disk = documents.ahead_of(document)
        if disk and disk[first : last + 1] != document.buffer.lines[first : last + 1]:
            return None
        return SelectedText(_where(document), document.in_utf16(span), selection.text, selection.made_at)

    def selection_chip(self) -> dict[str, object] | None:
        """For the user, not the agent: what the next prompt would take along."""
        selection = self._workspace.documents.selection
        if not selection or not selection.text:
            return None
        name = self.files.name(Path(_where(selection.document)))
        if self._chip_is_withheld is None:  # It is asked for with every word that streams, and is only for show.
            self._chip_is_withheld = bool(selection.document.withheld(self._judge()))
        if self._chip_is_withheld or selection.made_at == self._refused_selection:
            return {"name": name, "withheld": True}
        return {"name": name, "lines": [selection.span[0][0] + 1, last_line(selection.span) + 1]}

    def _forget_chip(self) -> None:
        self._chip_is_withheld = None

    def unsaved_files(self) -> list[str]:
        judge = self._judge()
        dirty = (one for one in self._workspace.documents if one.path and one.is_dirty)
        return sorted({_where(one) for one in dirty if not one.withheld(judge)})

    def gave(self, selected: SelectedText) -> None:
        lines = f"lines {selected.span[0][0] + 1}-{last_line(selected.span) + 1}"
        detail = f"{lines}, {count(len(selected.text), 'character')}" if selected.text else "that the file is open"
        self.record("selection", selected.path, detail)

    def open_files(self, *, as_update: bool = False) -> list[OpenFile]:
        """`as_update` is for an agent that is kept up to date: only what is new since the last time is recorded."""
        judge, found = self._judge(), dict[str, OpenFile]()
        known, self._listed = self._listed if as_update else set(), set()
        for order, document in enumerate(self._workspace.documents):
            if (where := _where(document)) in found:
                continue
            denial = document.withheld(judge)
            self._listed.add((where, denial))
            if (where, denial) not in known and self._offers(judge, document, "open file"):
                self.record("open file", where)
            if denial is None:
                found[where] = OpenFile(where, document.language, document.is_dirty, is_active=order == 0)
        return list(found.values())

    async def diagnostics(self, path: Path | None = None, *, within: float | None = None) -> dict[str, FileDiagnostics]:
        """One file's, or those of every file that anything is known about. It waits briefly for fresh ones."""
        workspace = self._workspace
        # Claude Code asks right after it writes, and that is the only word that it has.
        for watched in workspace.proposals.write_verifier.paths:
            workspace.refresh(watched)

        def allowed(judge: PathPolicy) -> list[Path]:
            return [self._named(path, "diagnostics", judge)] if path else self._with_diagnostics(judge)

        wanted = allowed(judge := self._judge())
        if within is None:
            within = _WAIT_FOR_ONE if path else _WAIT_FOR_ALL
        if await workspace.diagnostics.settle(wanted, within):
            wanted = allowed(judge := self._judge())
        found = {}
        for real in wanted:
            findings = workspace.diagnostics.of(real)
            if findings.freshness is not Freshness.UNCHECKED:
                found[str(real)] = _without_withheld(judge, findings)
                self.record(
                    "diagnostics", str(real), f"{count(len(findings.batch.items), 'item')}, {findings.freshness}"
                )
        return found

    def _with_diagnostics(self, judge: PathPolicy) -> list[Path]:
        documents, diagnostics = self._workspace.documents, self._workspace.diagnostics
        verdicts = [(document.path, document.withheld(judge)) for document in documents if document.path]
        verdicts += [(names[-1], judge.withheld_of(names)) for names in diagnostics.names]
        denials = {real: denial for real, denial in verdicts if denial}
        for real, denial in denials.items():
            if (document := documents.latest(real)) and document.reported.now().batch.items:
                self.record("diagnostics", str(real), withheld=denial)
        return list(dict.fromkeys(real for real, _ in verdicts if real not in denials))

    def readable(self, paths: Iterable[Path], what: str) -> list[Path]:
        """Those of `paths` that Read rules let through, for a search. The agent hears nothing of the rest."""
        judge, found = self._judge(), []
        for path in paths:
            if denial := judge.denial(path):
                self.record(what, str(path), withheld=denial)
            else:
                found.append(path)
        return found

    def inside(self, path: Path, what: str) -> Path:
        """The full name of a file in the workspace that the agent asks for, if it may."""
        self._named(path, what)
        return self._start / path

    def check_editable(self, path: Path) -> None:
        """Edit rules, for a change that Pillion writes for an outside agent."""
        if denial := self._workspace.gate.judge(self.scopes, "Edit").denial(path):
            raise PillionError(f"{path} may not be changed{f': {denial.reason}' * (not os.path.islink(path))}.")

    def holds(self, path: Path) -> bool:
        return real_path(self._start / path).is_relative_to(self.root)

    def still_offers(self, mention: Mention) -> bool:
        """Whether a mention that has waited may still leave: its buffer is open, and no new rule denies it."""
        documents, judge = self._workspace.documents.of(mention.path), self._judge()
        if denial := first_denial(document.denial(judge) for document in documents):
            self.record("mention", str(mention.path), withheld=denial)
        return bool(documents) and not denial

    def is_dirty(self, path: Path) -> bool | None:
        """None if no editor has the file open."""
        document = self._workspace.documents.latest(self._named(path, "dirty state"))
        return document.is_dirty if document else None

    def read(self, path: Path) -> str:
        """The file's unsaved text if it has any, else the disk's."""
        real = self._named(path, "text")
        document = self._workspace.documents.latest(real)
        if document and document.is_dirty:
            text = document.buffer.text
        elif on_disk := self._workspace.disk.read(real):
            text = well_formed(on_disk.raw)
        else:
            raise PillionError(f"{path} does not exist.")
        self.record("text", str(real), count(len(text), "character"))
        return text

    async def save(self, path: Path) -> bool | None:
        """Whether the file is now saved. None if no editor has it open."""
        document = self._workspace.documents.latest(self._named(path, "save"))
        return (not document.is_dirty or await document.editor.save(document)) if document else None

    async def show(
        self, path: Path, first: str, last: str, *, line: int | None = None, to_line_end: bool, take_focus: bool
    ) -> bool:
        """Show a file, and in it a line or the text from `first` to `last`. False if that place is not there."""
        real = self._named(path, "open")
        document = self._workspace.documents.latest(real)
        if not document and not os.path.isfile(real):
            raise PillionError(f"{path} is not a file.")
        span = None
        if first or line:
            text = document.buffer.text if document else self.read(path)
            span = (
                span_between(text, first, last, to_line_end=to_line_end)
                if first or not line
                else span_of_line(text, line - 1)
            )
        editor = document.editor if document else self._workspace.active_editor()
        if editor is None:
            raise PillionError("no editor is connected.")
        if not await editor.reveal(real, span, take_focus=take_focus):
            raise PillionError(f"{editor.name} did not show the file.")
        return bool(span) or not (first or line)

    async def propose(self, path: Path, contents: str) -> str | None:
        """Put new text up for review. Returns what the agent is to write, or None for nothing."""
        return await self.review(path, await self._proposed(path, contents))

    async def check_proposal(self, path: Path, contents: str) -> Text:
        """The new text, unless it cannot be reviewed."""
        proposed = await self._proposed(path, contents)
        self._workspace.disk.read_to_change(self._named(path, "diff"))
        await yield_if_large(proposed)
        return proposed

    async def _proposed(self, path: Path, contents: str) -> Text:
        self.active_at = time.monotonic()
        name = f"the new text for {self._workspace.disk.name(self._named(path, 'diff'))}"
        check_size(len(contents), name)  # Before it is copied.
        await yield_if_large(contents)
        try:
            data = contents.encode()
        except UnicodeEncodeError:
            data = well_formed(contents).encode()
        await yield_if_large(contents)
        proposed = Text.decode(data, name)
        await yield_if_large(proposed)
        return proposed

    async def review(self, path: Path, proposed: Text, *, carries_answers: bool = True) -> str | None:
        """Earlier answers carry over only for an agent that says when its turns begin."""
        real = self._named(path, "diff")
        if not carries_answers:
            self._author.unwritten.clear()
        self._workspace.diagnostics.of(real)  # A checker can start while the user decides.
        verdict = await self._workspace.proposals.ask(self._author, self._start / path, proposed)
        if verdict.after is None or not (verdict.changes_file or (not verdict.review and verdict.after.is_utf8)):
            return None
        # While the user was deciding, a rule may have been added, or a link pointed at another file.
        if self._named(path, "diff") != respelled(verdict.review.path if verdict.review else real):
            self.warn(f"{self._workspace.disk.name(path)} now leads to another file.", "The agent was given nothing.")
            raise PillionError(f"{path} now leads to another file than the one that was reviewed. Read it again.")
        self.record("diff", str(real), "the file with the accepted hunks")
        return well_formed(verdict.after.raw)

    async def mention(self, document: Document, span: Span | None, note: str = "") -> None:
        """The user sends a place on purpose, so only Read rules can stop it."""
        if document.path is None or not (disk := self._workspace.disk.read(document.path)):
            raise PillionError("save this buffer first: the agent reads it from disk.")
        lines = None
        if span:
            unsaved = await changes_between(document.buffer.lines, disk.lines)
            start, end = follow(span[0][0], last_line(span) + 1, unsaved)
            lines = (start, max(start, end - 1))
        if denial := document.denial(self._judge()):
            self.record("mention", str(document.path), withheld=denial)
            raise PillionError(f"{self._workspace.disk.name(document.path)} is withheld: {denial.reason}.")
        self.record("mention", str(document.path), f"lines {lines[0] + 1}-{lines[1] + 1}" if lines else "")
        whole, text = ((0, 0), (0, 0)), ""
        if span:
            whole = (span[0][0], 0), (last_line(span), len(document.buffer.line(last_line(span))))
            text = document.buffer.slice(whole) + f"\n\n{note}" * bool(note)
        excerpt = SelectedText(str(document.path), document.in_utf16(whole), text, time.time())
        self.mentioned(Mention(document.path, lines, excerpt, excerpt if note and span else None))

    @property
    def _start(self) -> Path:
        return next((scope.start for scope in self.scopes if scope.start), self.root)

    def _judge(self) -> PathPolicy:
        return self._workspace.gate.judge(self.scopes)

    def _offers(self, judge: PathPolicy, document: Document, what: str, *, tell: bool = False) -> bool:
        """Whether a document may be part of automatic context. If not, the agent hears nothing of it."""
        if denial := document.withheld(judge):
            self.record(what, _where(document), withheld=denial)
            if not self._preview and (tell or denial.ground is DenialKind.BROKEN):
                self._workspace.report_withheld(document, denial)
        return denial is None

    def _named(self, path: Path, what: str, judge: PathPolicy | None = None, *, anywhere: bool = False) -> Path:
        """The real path of a file that the agent asks for by name, if it may."""
        path = self._start / path
        names = spellings(path)  # Once, so that the file that is judged is the file that is read.
        real = names[-1]
        if not anywhere and not real.is_relative_to(self.root):
            raise PillionError(f"{path} is outside the workspace {self.root}.")
        judge = judge or self._judge()
        by_its_name = judge.denial_of(names)
        buffers = self._workspace.documents.of(real)
        if denial := by_its_name or first_denial(document.denial(judge) for document in buffers):
            self.record(what, str(real), withheld=denial)
            if not self._preview:
                self._workspace.report_withheld(real, denial)
            if by_its_name and not os.path.islink(path):
                raise PillionError(f"{path} is withheld: {denial.reason}.")
            raise PillionError(f"{path} is withheld.")  # The rule would name a file that the agent did not.
        return real

    def record(self, what: str, path: str, detail: str = "", *, withheld: Denial | None = None) -> None:
        entry = AuditEntry(self.name, what, path, detail, withheld.reason if withheld else None)
        (self.previewed.append if self._preview else self._workspace.sent.add)(entry)


def _where(document: Document) -> str:
    return str(document.path or document.uri)


def _without_withheld(judge: PathPolicy, findings: FileDiagnostics) -> FileDiagnostics:
    if not findings.batch.has_related:
        return findings
    related = {one.paths for item in findings.batch.items for one in item.related}
    denied = {paths for paths in related if any(map(judge.withheld, paths))}
    items = (
        replace(item, related=tuple(one for one in item.related if one.paths not in denied))
        for item in findings.batch.items
    )
    return replace(findings, batch=Batch(tuple(items))) if denied else findings
