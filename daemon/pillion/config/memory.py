"""Reads a project's MEMORY.md. The file is where Claude Code keeps its own, so that the two agents share it."""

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
    """The agent's notes about a project. The file need not exist yet."""

    file: Path
    text: str = ""  # As much of the file as fits the limit.
    cut: str = ""  # A clause that says where the text was cut, if it was.


def notes(book: EffectiveSettings) -> tuple[Notes | None, list[Item]]:
    """Return the notes, or None if memory is off or its file cannot be read, and what became of the file."""
    loader = Loader(book)
    if not _is_enabled(book):
        return None, []
    file = _memory_folder(loader) / "MEMORY.md"
    if not os.path.lexists(file):
        return Notes(file), loader.items
    with loader.trying("memory", file.name, file):
        text = loader.text(file, Source(file.parent, Level.USER), "memory")
        found = _within_limit(file, text.rstrip())
        return found, [*loader.items, Item("memory", file.name, str(file), remark=found.cut)]
    return None, loader.items


def _is_enabled(effective: EffectiveSettings) -> bool:
    for _, settings in effective.chosen:
        if "autoMemoryEnabled" in settings.values:
            return settings.values["autoMemoryEnabled"] is not False
    return True


def _within_limit(file: Path, whole: str) -> Notes:
    text = "\n".join(whole.split("\n", MAX_LINES)[:MAX_LINES])
    data = text.encode(errors="replace")
    if len(data) > MAX_BYTES:
        whole_lines = data[: MAX_BYTES + 1].rpartition(b"\n")[0]
        text = (whole_lines or data[:MAX_BYTES]).decode(errors="ignore")
    if text == whole:
        return Notes(file, text)
    kept_lines = text.count("\n") + 1
    all_lines = whole.count("\n") + 1
    where = f"after line {kept_lines} of {all_lines:,}" if whole[len(text)] == "\n" else "in its first line"
    return Notes(file, text, f"it is cut {where}, since only {LIMIT} are loaded")


def _memory_folder(loader: Loader) -> Path:
    """Return the first acceptable `autoMemoryDirectory`, or else Claude Code's usual folder for the project."""
    effective = loader.book
    for layer, settings in effective.chosen:
        value = settings.values.get("autoMemoryDirectory")
        if value is None:
            continue
        folder = Path(os.path.expanduser(value)) if isinstance(value, str) and "\0" not in value else Path()
        if layer.is_repositorys:  # The agent writes in this folder without asking.
            remark = "only your own settings can move it"
        elif not folder.is_absolute() or Path.home().is_relative_to(os.path.normpath(folder)):
            remark = "it must be a folder of its own, whose path starts with / or ~/"
        else:
            return Path(os.path.normpath(folder))
        where = settings.where("autoMemoryDirectory")
        loader.items.append(Item("setting", "autoMemoryDirectory", where, LoadStatus.SKIPPED, remark))
    project = layers.main_checkout(effective.root, must_be_mutual=True)
    name = re.sub(r"[^A-Za-z0-9]", "-", str(project))
    if len(name) > _MAX_NAME_LENGTH:
        name = f"{name[:_MAX_NAME_LENGTH]}-{hashlib.sha256(os.fsencode(project)).hexdigest()[:12]}"
    return Path(effective.scope.claude_folder or home.claude_folder(), "projects", name, "memory")
