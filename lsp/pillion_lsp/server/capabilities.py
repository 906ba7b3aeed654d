"""What one editor can do and what it gets wrong, worked out once from `initialize`."""

import re
from dataclasses import dataclass

from lsprotocol import types

from pillion.text.display import printable
from pillion.workspace.notices import Notice
from pillion_lsp.protocol import messages

_FORCE_SAVE = {"neovim": ":w!", "helix": ":w!", "eglot": "saving anyway"}
_NEOVIM_LINE = 54  # What is left of 80 columns beside Neovim's own prefix and ruler.


@dataclass(frozen=True, slots=True)
class Capabilities:
    """One editor's features and quirks. The defaults hold until its `initialize` request has arrived."""

    name: str = "editor"
    encoding: str = "utf-16"
    refreshes_lenses: bool = False
    has_plugin: bool = False
    shows_progress: bool = False
    takes_edits: bool = True
    shows_documents: bool = True
    process_id: int | None = None

    @classmethod
    def of(cls, params: types.InitializeParams, encoding: str) -> "Capabilities":
        workspace = params.capabilities.workspace
        window = params.capabilities.window
        options = params.initialization_options
        applies_edits = workspace.apply_edit if workspace else None
        checks_versions = workspace.workspace_edit.document_changes if workspace and workspace.workspace_edit else None
        return cls(
            has_plugin=isinstance(options, dict) and options.get("pillionPlugin") == messages.PLUGIN_PROTOCOL,
            name=printable(params.client_info.name)[:40] if params.client_info else "editor",
            encoding=encoding,
            process_id=params.process_id,
            shows_progress=bool(window and window.work_done_progress),
            # Small clients leave out what they can do, so only a plain no counts. An edit with no version is not safe.
            takes_edits=False not in (applies_edits, checks_versions),
            shows_documents=window.show_document.support if window and window.show_document else True,
            refreshes_lenses=bool(workspace and workspace.code_lens and workspace.code_lens.refresh_support),
        )

    @property
    def is_neovim(self) -> bool:
        return self.name.lower() == "neovim"

    @property
    def prompts_on_edit(self) -> bool:
        return self.name.lower() == "eglot"

    @property
    def typing_pause(self) -> float:
        """How many seconds typing must have paused before an edit is sent.

        Neovim holds back changes for 150 ms, and meets a stale edit with a message that waits for Enter.
        """
        return 0.25 if self.is_neovim and not self.has_plugin else 0.0

    @property
    def force_save(self) -> str:
        """How to save over a file that has changed on disk, to which every editor objects."""
        return _FORCE_SAVE.get(self.name.lower(), "overwriting")

    def edit_version(self, version: int) -> int:
        """The version to put on an edit to a document that is at `version`.

        Neovim skips its staleness check for version 0. It accepts 1 just as well, and its first change is past that.
        """
        return max(version, 1) if self.is_neovim and not self.has_plugin else version

    def message(self, notice: Notice) -> str:
        """A notice as one line of text.

        In Neovim a message of more than a line stops everything until Enter is pressed. Without the plugin, a long
        message therefore loses its detail, then the folders of its paths, and then its end.
        """
        wording = notice.beside_hunks if self.has_plugin and notice.beside_hunks else str(notice)
        text = printable(wording.replace("\n", " "))
        if not self.is_neovim or self.has_plugin or len(text) <= _NEOVIM_LINE:
            return text
        if not notice.headline.endswith(":"):
            text = printable(notice.headline.partition("\n")[0])
        if len(text) > _NEOVIM_LINE:
            text = re.sub(r"(?<![^ ])[^ (]*/(?=[^ /])", "", text)
        return text if len(text) <= _NEOVIM_LINE else text[: _NEOVIM_LINE - 1] + "…"
