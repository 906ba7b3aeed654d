"""Lists everything in a set-up, for `pillion doctor` and `pillion trust`."""

import os
from collections.abc import Sequence
from pathlib import Path

from pillion.config import hooks, instructions, keys, sandbox, servers
from pillion.config.agents import agent_types
from pillion.config.item import Item
from pillion.config.memory import notes
from pillion.config.reminders import reminder_rules
from pillion.config.skills import skills
from pillion.policy.paths import ignore_files
from pillion.policy.settings.effective import EffectiveSettings
from pillion.policy.settings.layers import SETTINGS_FOLDERS

_SETUP_NAMES = frozenset((*SETTINGS_FOLDERS, "CLAUDE.md", "CLAUDE.local.md", "AGENTS.md", *ignore_files.NAMES))
_NOT_SEARCHED = frozenset((*SETTINGS_FOLDERS, ".git", ".venv", "node_modules", "site-packages", "venv", "__pycache__"))
_MAX_FOLDERS_SEARCHED = 20_000


def survey(book: EffectiveSettings, folders: Sequence[Path]) -> list[Item]:
    """Return the items of every reader, without repeats. `folders` are subfolders whose own set-up is included."""
    items = [
        *instructions.survey(book, folders),
        *notes(book)[1],
        *skills(book, [folder / "file" for folder in folders])[1],
        *agent_types(book)[1],
        *reminder_rules(book)[1],
        *hooks.survey(book),
        *servers.survey(book),
        *sandbox.survey(book),
        *keys.survey(book),
    ]
    return list(dict.fromkeys(items))


def folders_with_a_setup(root: Path) -> list[Path]:
    """Return the folders at or below `root` that have instructions, a settings folder or an ignore file."""
    found = []
    for visited, (folder, subfolders, files) in enumerate(os.walk(root)):
        if visited > _MAX_FOLDERS_SEARCHED:
            break
        if not _SETUP_NAMES.isdisjoint([*subfolders, *files]):
            found.append(Path(folder))
        subfolders[:] = sorted((name for name in subfolders if name not in _NOT_SEARCHED), key=_likeliest_first)
    return found


def _likeliest_first(name: str) -> tuple[bool, str]:
    """A sort key that puts caches and build output last, since they could use up the limit on the search."""
    return name.startswith(".") or name in ("target", "build", "dist"), name
