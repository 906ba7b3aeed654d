"""A project's MEMORY.md. It is where Claude Code keeps its own, so that the two share it."""

import hashlib
import os
import re
from dataclasses import dataclass
from pathlib import Path

from pillion import home
from pillion.config.item import Item, LoadStatus
from pillion.config.loader import Loader, Source
from pillion.policy.settings import layers
from pillion.policy.settings.effective import EffectiveSettings
from pillion.policy.settings.layers import Level

MAX_LINES = 200
MAX_BYTES = 25 * 1024
LIMIT = f"{MAX_LINES} lines or {MAX_BYTES // 1024} KB"
_MAX_NAME_LENGTH = 200


@dataclass(frozen=True, slots=True)
class Notes:
    file: Path
    text: str = ""  # As much as is loaded.
    cut: str = ""  # A clause that says what is not.


def notes(book: EffectiveSettings) -> tuple[Notes | None, list[Item]]:
    """None if memory is turned off, or its file cannot be read."""
    shelf = Loader(book)
    switches = (one.values["autoMemoryEnabled"] for _, one in book.chosen if "autoMemoryEnabled" in one.values)
    if next(switches, True) is False:
        return None, []
    if not os.path.lexists(file := _folder(shelf) / "MEMORY.md"):
        return Notes(file), shelf.items
    with shelf.trying("memory", file.name, file):
        found = _within_limit(file, shelf.text(file, Source(file.parent, Level.USER), "memory").rstrip())
        return found, [*shelf.items, Item("memory", file.name, str(file), remark=found.cut)]
    return None, shelf.items


def _within_limit(file: Path, whole: str) -> Notes:
    text = "\n".join(whole.split("\n", MAX_LINES)[:MAX_LINES])
    if len(data := text.encode(errors="replace")) > MAX_BYTES:
        text = (data[: MAX_BYTES + 1].rpartition(b"\n")[0] or data[:MAX_BYTES]).decode(errors="ignore")
    if text == whole:
        return Notes(file, text)
    kept, lines = text.count("\n") + 1, whole.count("\n") + 1
    where = f"after line {kept} of {lines:,}" if whole[len(text)] == "\n" else "in its first line"
    return Notes(file, text, f"it is cut {where}, since only {LIMIT} are loaded")


def _folder(shelf: Loader) -> Path:
    book = shelf.book
    for layer, settings in book.chosen:
        if (named := settings.values.get("autoMemoryDirectory")) is None:
            continue
        folder = Path(os.path.expanduser(named)) if isinstance(named, str) and "\0" not in named else Path()
        if layer.is_repositorys:  # The agent writes there without asking.
            remark = "only your own settings can move it"
        elif not folder.is_absolute() or Path.home().is_relative_to(os.path.normpath(folder)):
            remark = "it must be a folder of its own, whose path starts with / or ~/"
        else:
            return Path(os.path.normpath(folder))
        where = settings.where("autoMemoryDirectory")
        shelf.items.append(Item("setting", "autoMemoryDirectory", where, LoadStatus.SKIPPED, remark))
    project = layers.main_checkout(book.root, must_be_mutual=True)
    if len(name := re.sub(r"[^A-Za-z0-9]", "-", str(project))) > _MAX_NAME_LENGTH:
        name = f"{name[:_MAX_NAME_LENGTH]}-{hashlib.sha256(os.fsencode(project)).hexdigest()[:12]}"
    return Path(book.scope.claude_folder or home.claude_folder(), "projects", name, "memory")
