"""The one way that setup changes a file, and changes it back."""

import contextlib
import difflib
import itertools
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from pillion.cli.setup import receipts
from pillion.cli.setup.receipts import Receipt
from pillion.errors import PillionError
from pillion.files import write_atomically
from pillion.output import say
from pillion.text.content import Text, body
from pillion.text.diff import diff
from pillion.text.display import count

_DIFF_LINES_SHOWN = 40
_STYLES = {"+": "green", "-": "red", "@": "dim"}

# A function from a file's text to its new text. Both have LF endings and no BOM, whatever the file has.
Edit = Callable[[str], str]


class UnusableFile(Exception):
    """Raised by an `Edit` that cannot work on the text that it was given. The message says why."""


@dataclass(frozen=True, slots=True)
class Rewrite:
    """A step that creates, changes or deletes one file. If `path` is a symbolic link, it acts on the link's target."""

    path: Path
    before: bytes | None  # None if the file does not exist yet.
    after: bytes | None  # None if the file is to be deleted.
    receipt: Receipt | None
    removing: bool  # Whether this step is for `--remove`.

    @property
    def _target(self) -> Path:
        return Path(os.path.realpath(self.path))

    def check(self) -> None:
        nearest_folder = next(folder for folder in self._target.parents if folder.exists())
        self._check_writable(nearest_folder)
        if self.before is not None:
            self._check_writable(self._target)

    def apply(self) -> None:
        if self.receipt and not self.removing:
            receipts.keep(self.path, self.receipt)
        if self.after is None:
            self._check_unchanged()
            self._target.unlink()
        else:
            self._target.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(self._target, self.after, last_check=self._check_unchanged)
        if self.removing:
            if self.receipt:
                with contextlib.suppress(OSError):  # A folder that holds anything else stays.
                    for folder in self.receipt.folders:
                        folder.rmdir()
            receipts.drop(self.path)

    def show(self, *, done: bool) -> None:
        if self.before is None:
            verb = "create"
        elif self.after is None:
            verb = "delete"
        else:
            verb = "change"
        say(("bold", f"{verb.title()}d {self.path}" if done else f"Would {verb} {self.path}"))
        unified_diff = difflib.unified_diff(self._lines(self.before), self._lines(self.after), n=1, lineterm="")
        lines = list(unified_diff)[2:]  # The first two lines would name the files.
        shown = lines[:_DIFF_LINES_SHOWN] if done else lines
        for line in shown:
            say((_STYLES.get(line[0], ""), line))
        if len(shown) < len(lines):
            say(("dim", f"… and {count(len(lines) - len(shown), 'more line')}"))

    def _lines(self, data: bytes | None) -> list[str]:
        if not data:
            return []
        return body(Text.decode(data, str(self.path)).lines)

    def _check_writable(self, path: Path) -> None:
        # `os.access` lets root write to anything, so the permission bits are checked too.
        if not (os.access(path, os.W_OK) and path.stat().st_mode & 0o222):
            raise PillionError(
                f"cannot change {self.path}: {path} is read-only. Nothing was changed.\n"
                "Make it writable, or copy what `--print` shows to wherever the file comes from."
            )

    def _check_unchanged(self) -> None:
        if _read(self.path) != self.before:
            raise PillionError(f"{self.path} changed just now, and was left alone. Run this again.")


def rewrite(path: Path, *, strip: Edit, add: Edit | None) -> list[Rewrite]:
    """Plan to apply `add` to a file or, with no `add`, to restore the file to what it was before setup.

    Returns one step, or none if the file is already right. `add` must be safe to run on its own output. `strip` takes
    setup's lines out of a file that the user has edited since.
    """
    before = _read(path)
    receipt = receipts.find(path)
    original = _without_setup(path, before, receipt, strip)
    if add is None:
        if original == before:
            return []
        return [Rewrite(path, before, original, receipt, removing=True)]

    after = _edited(path, before or b"", add)
    if after == before:
        return []
    parents = Path(os.path.realpath(path)).parents
    created_folders = list(itertools.takewhile(lambda folder: not folder.exists(), parents))
    if not created_folders and receipt:  # An earlier run may have created some.
        created_folders = receipt.folders
    new_receipt = Receipt(original=original, written=receipts.digest(after), folders=created_folders)
    return [Rewrite(path, before, after, new_receipt, removing=False)]


def _without_setup(path: Path, current: bytes | None, receipt: Receipt | None, strip: Edit) -> bytes | None:
    """What the file would hold without setup's changes, or None if it would not exist."""
    if current is None:
        return None
    if receipt and receipt.written == receipts.digest(current):
        return receipt.original
    stripped = _edited(path, current, strip)
    if stripped != current and not stripped.strip():  # The file holds nothing but setup's lines.
        return None
    return stripped


def appended(text: str, lines: str) -> str:
    """Add `lines` at the end of `text`, after a blank line."""
    if not text:
        return lines
    return text.removesuffix("\n") + "\n\n" + lines


def _edited(path: Path, data: bytes, edit: Edit) -> bytes:
    """Apply `edit` to a file's bytes, and keep the file's encoding and line endings."""
    text = Text.decode(data, str(path))
    try:
        lines = edit("\n".join(text.lines)).split("\n")
    except UnusableFile as cause:
        raise PillionError(f"cannot use {path}: {cause}.\nNothing was changed. Fix it, and run this again.") from None
    return text.changed(diff(text.lines, lines)).encode()


def _read(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise PillionError(f"cannot read {path}: {error.strerror}. Nothing was changed.") from error
