"""What a workspace needs from an editor."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from pillion.text.buffer import Span
from pillion.text.diff import Change

if TYPE_CHECKING:
    from pillion.workspace.buffers.document import Document
    from pillion.workspace.notices import Notice


class Editor(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def prompts_on_edit(self) -> bool:
        """Whether an edit after a disk change would stop the user with a question."""

    @property
    def typing_pause(self) -> float:
        """How long typing must have paused before an edit can be sent without disturbing the user."""

    async def apply(
        self, document: "Document", changes: Sequence[Change], final_newline: bool | None, *, makes_safe: bool
    ) -> bool:
        """Ask for an edit to the document as it is now. False means refused; True proves nothing.

        With `makes_safe`, the buffer will then hold all that is on disk.
        """

    async def reveal(self, path: Path, span: Span | None, *, take_focus: bool) -> bool: ...

    async def save(self, document: "Document") -> bool: ...

    def tell(self, notice: "Notice") -> None: ...

    def merged(self, document: "Document", *, edited: bool, conflicts: bool) -> None:
        """The buffer has caught up with the disk, though the editor may still think it out of date."""

    def keep_base(self, document: "Document") -> None:
        """Hold the document's base somewhere that outlives the daemon."""
