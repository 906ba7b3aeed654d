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

# From text to text, both with LF endings and no BOM.
Edit = Callable[[str], str]


class UnusableFile(Exception):
    """Why an `Edit` cannot work on the text that it was given."""


@dataclass(frozen=True, slots=True)
class Rewrite:
    path: Path
    before: bytes | None  # None stands for no file, here and below.
    after: bytes | None
    receipt: Receipt | None
    removing: bool

    @property
    def _target(self) -> Path:
        return Path(os.path.realpath(self.path))

    def check(self) -> None:
        folder = next(folder for folder in self._target.parents if folder.exists())
        for place in (folder, *[self._target] * (self.before is not None)):
            # Root may write to anything, so the mode counts too.
            if not (os.access(place, os.W_OK) and place.stat().st_mode & 0o222):
                raise PillionError(
                    f"cannot change {self.path}: {place} is read-only. Nothing was changed.\n"
                    "Make it writable, or copy what `--print` shows to wherever the file comes from."
                )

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
            with contextlib.suppress(OSError):  # A folder that holds anything else stays.
                for folder in self.receipt.folders if self.receipt else ():
                    folder.rmdir()
            receipts.drop(self.path)

    def show(self, *, done: bool) -> None:
        verb = "create" if self.before is None else "delete" if self.after is None else "change"
        say(("bold", f"{verb.title()}d {self.path}" if done else f"Would {verb} {self.path}"))
        old, new = (body(Text.decode(data, str(self.path)).lines) if data else [] for data in (self.before, self.after))
        lines = list(difflib.unified_diff(old, new, n=1, lineterm=""))[2:]
        shown = lines[:_DIFF_LINES_SHOWN] if done else lines
        for line in shown:
            say((_STYLES.get(line[0], ""), line))
        if len(shown) < len(lines):
            say(("dim", f"… and {count(len(lines) - len(shown), 'more line')}"))

    def _check_unchanged(self) -> None:
        if _read(self.path) != self.before:
            raise PillionError(f"{self.path} changed just now, and was left alone. Run this again.")


def rewrite(path: Path, *, strip: Edit, add: Edit | None) -> list[Rewrite]:
    """The step, if one is needed, that leaves `path` as `add` makes it or, with no `add`, as it was before setup.

    `add` must bear being run on its own output. `strip` takes setup's lines out of a file that was edited since.
    """
    before, receipt = _read(path), receipts.find(path)
    if before is None:
        original = None
    elif receipt and receipt.written == receipts.digest(before):
        original = receipt.original
    else:
        original = _edited(path, before, strip)
        if original != before and not original.strip():
            original = None
    after = original if add is None else _edited(path, before or b"", add)
    if after == before:
        return []
    if add and after is not None:
        parents = Path(os.path.realpath(path)).parents
        folders = list(itertools.takewhile(lambda folder: not folder.exists(), parents))
        folders = folders or (receipt.folders if receipt else [])
        receipt = Receipt(original=original, written=receipts.digest(after), folders=folders)
    return [Rewrite(path, before, after, receipt, removing=add is None)]


def appended(text: str, lines: str) -> str:
    """`text`, a blank line, and `lines`."""
    return f"{text.removesuffix(chr(10))}\n\n{lines}" if text else lines


def _edited(path: Path, data: bytes, edit: Edit) -> bytes:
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
