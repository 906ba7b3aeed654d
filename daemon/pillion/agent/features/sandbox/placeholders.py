"""Guards the protected paths that do not exist, or are links, while a sandboxed command runs.

A mount cannot make such a path read-only, and Pillion itself would obey settings that a command put there. So:

- A missing folder gets an empty placeholder, which can be mounted over, and is removed afterwards.
- A missing or linked file is watched, and quarantined if a command writes it.
- A link to a folder is put back if a command replaces it.
"""

import os
import secrets
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from pathlib import Path

from pillion.policy.settings import quarantine
from pillion.policy.settings.layers import SETTINGS_FOLDERS

_FOLDERS = (*SETTINGS_FOLDERS, ".git/hooks")
_FILES = (".mcp.json", *quarantine.OF_GIT)  # A placeholder for one of these would be read, or committed.

# Removing a folder unmounts it in every sandbox, so a path is released by the last command of any session to need it.
_reference_counts: Counter[Path] = Counter()


def guard(checkouts: Iterable[Path], held: ExitStack, report: Callable[[str], None]) -> None:
    """Guard the protected paths in each checkout until `held` closes. `report` is given a message for each breach."""
    for top in checkouts:
        for name in _FILES:
            path = top / name
            if path.is_symlink() or not os.path.exists(path):
                quarantine.watch(path)
                _reference_counts[path] += 1
                held.callback(_release_file, path, report)
        for name in _FOLDERS:
            folder = top / name
            with suppress(OSError):
                if folder.is_symlink():
                    held.callback(_restore_link, folder, os.readlink(folder), report)
                    continue
                if not (_reference_counts[folder] and folder.is_dir()):
                    folder.mkdir()  # This raises for a folder that exists already, which needs no placeholder.
                _reference_counts[folder] += 1
                held.callback(_release_folder, folder)


def _drop_reference(path: Path) -> bool:
    """Record that one command no longer needs `path`, and return whether it was the last."""
    _reference_counts[path] -= 1
    if _reference_counts[path]:
        return False
    del _reference_counts[path]
    return True


def _release_folder(folder: Path) -> None:
    with suppress(OSError):  # The user has put something in it.
        if _drop_reference(folder):
            folder.rmdir()


def _release_file(path: Path, report: Callable[[str], None]) -> None:
    with suppress(OSError):
        is_last = _drop_reference(path)
        if quarantine.is_doubted(path):
            report(f"Pillion will not use {path}: {quarantine.WHY}.")
        elif is_last:
            quarantine.unwatch(path)


def _restore_link(path: Path, link: str, report: Callable[[str], None]) -> None:
    with suppress(OSError):
        if not (path.is_symlink() and os.readlink(path) == link):
            if os.path.lexists(path):
                aside = path.with_name(f"{path.name}.from-sandbox-{secrets.token_hex(2)}")
                path.rename(aside)
                report(
                    f"The link {path} was replaced while a sandboxed command ran. What replaced it is now {aside.name}."
                )
            path.symlink_to(link)
