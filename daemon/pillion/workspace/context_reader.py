"""Reading editor context for one agent: the selection, the open files and mentions."""

import time
from pathlib import Path

from pillion.errors import PillionError
from pillion.policy.paths.path_policy import Denial
from pillion.protocol.replies import LiveSelection
from pillion.text.buffer import Span, last_line
from pillion.text.diff import follow
from pillion.text.display import count
from pillion.workspace.agent_access import AgentAccess, path_or_uri
from pillion.workspace.buffers.document import Document, first_denial
from pillion.workspace.buffers.documents import Documents
from pillion.workspace.diff_worker import changes_between
from pillion.workspace.disk import Disk
from pillion.workspace.editor_context import Mention, OpenFile, SelectedText


class ContextReader:
    """The part of an `AgentView` that says what the user has open and selected, as far as the gate allows."""

    def __init__(self, access: AgentAccess, documents: Documents, disk: Disk) -> None:
        self._access = access
        self._documents = documents
        self._disk = disk
        self._refused_selection_at: float | None = None  # A selection is known by the time at which it was made.
        self._last_listed: set[tuple[str, Denial | None]] = set()
        self._chip_is_withheld: bool | None = None  # None until it is next worked out.

    def selection(self) -> SelectedText | None:
        """The user's selection, unless it is withheld or the disk has newer text for its lines."""
        selection = self._documents.selection
        if not selection:
            return None
        document, span = selection.document, selection.span
        if selection.made_at == self._refused_selection_at:
            return None  # Lifting a rule is not a wish to send what was selected under it.
        if not self._access.allows_unasked(self._access.policy(), document, "selection", warn=bool(selection.text)):
            self._refused_selection_at = selection.made_at
            return None
        selected_lines = slice(span[0][0], last_line(span) + 1)
        newer_on_disk = self._documents.ahead_of(document)
        if newer_on_disk and newer_on_disk[selected_lines] != document.buffer.lines[selected_lines]:
            return None
        return SelectedText(path_or_uri(document), document.in_utf16(span), selection.text, selection.made_at)

    def record_selection(self, selected: SelectedText) -> None:
        if selected.text:
            lines = f"lines {selected.span[0][0] + 1}-{last_line(selected.span) + 1}"
            detail = f"{lines}, {count(len(selected.text), 'character')}"
        else:
            detail = "that the file is open"
        self._access.record("selection", selected.path, detail)

    def selection_chip(self) -> LiveSelection | None:
        """A label that shows the user which selection would go with the next prompt. The agent never sees it."""
        selection = self._documents.selection
        if not selection or not selection.text:
            return None
        name = self._disk.name(Path(path_or_uri(selection.document)))
        # The label is asked for with every word that streams, and is only for show, so the check is cached.
        if self._chip_is_withheld is None:
            self._chip_is_withheld = bool(selection.document.withheld(self._access.policy()))
        if self._chip_is_withheld or selection.made_at == self._refused_selection_at:
            return {"name": name, "withheld": True}
        return {"name": name, "lines": [selection.span[0][0] + 1, last_line(selection.span) + 1]}

    def forget_chip(self) -> None:
        self._chip_is_withheld = None

    def unsaved_files(self) -> list[str]:
        policy = self._access.policy()
        dirty = (document for document in self._documents if document.path and document.is_dirty)
        return sorted({path_or_uri(document) for document in dirty if not document.withheld(policy)})

    def open_files(self, *, as_update: bool) -> list[OpenFile]:
        """The open files that are not withheld, the active one first.

        `as_update` is for an agent that is kept up to date: only what is new since the last list is recorded.
        """
        policy = self._access.policy()
        already_recorded = self._last_listed if as_update else set()
        self._last_listed = set()
        files: dict[str, OpenFile] = {}
        for position, document in enumerate(self._documents):
            name = path_or_uri(document)
            if name in files:
                continue
            denial = document.withheld(policy)
            self._last_listed.add((name, denial))
            if (name, denial) not in already_recorded and self._access.allows_unasked(policy, document, "open file"):
                self._access.record("open file", name)
            if denial is None:
                files[name] = OpenFile(name, document.language, document.is_dirty, is_active=position == 0)
        return list(files.values())

    async def make_mention(self, document: Document, span: Span | None, note: str) -> Mention:
        """A mention of some lines, or with no span of the file. It is made on purpose, so only Read rules stop it."""
        path = document.path
        on_disk = self._disk.read(path) if path else None
        if path is None or not on_disk:
            raise PillionError("save this buffer first: the agent reads it from disk.")
        lines = None
        if span:
            unsaved_changes = await changes_between(document.buffer.lines, on_disk.lines)
            start, end = follow(span[0][0], last_line(span) + 1, unsaved_changes)
            lines = (start, max(start, end - 1))
        path = document.path or path  # The file's name may have been respelled during the diff.
        if denial := document.denial(self._access.policy()):
            self._access.record("mention", str(path), withheld=denial)
            raise PillionError(f"{self._disk.name(path)} is withheld: {denial.reason}.")
        self._access.record("mention", str(path), f"lines {lines[0] + 1}-{lines[1] + 1}" if lines else "")
        whole_lines: Span = ((0, 0), (0, 0))
        text = ""
        if span:
            last = last_line(span)
            whole_lines = ((span[0][0], 0), (last, len(document.buffer.line(last))))
            text = document.buffer.slice(whole_lines)
            if note:
                text += f"\n\n{note}"
        excerpt = SelectedText(str(path), document.in_utf16(whole_lines), text, time.time())
        return Mention(path, lines, excerpt, annotated=excerpt if note and span else None)

    def may_still_send(self, mention: Mention) -> bool:
        """Whether a mention that has waited may still be sent: its buffer is open, and no new rule denies it."""
        documents = self._documents.of(mention.path)
        policy = self._access.policy()
        denial = first_denial(document.denial(policy) for document in documents)
        if denial:
            self._access.record("mention", str(mention.path), withheld=denial)
        return bool(documents) and not denial
