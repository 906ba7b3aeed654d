"""Protected paths that do not exist, or are links. A mount cannot guard those, and Pillion itself would obey them."""

import os
import secrets
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from pathlib import Path

from pillion.policy.settings import quarantine
from pillion.policy.settings.layers import SETTINGS_FOLDERS

_FOLDERS = (*SETTINGS_FOLDERS, ".git/hooks")
_FILES = (".mcp.json", *quarantine.OF_GIT)  # A stand-in for one of these would be read, or committed.

# Removing a folder unmounts it in every sandbox, so a path is released by the last command of any session to need it.
_users: Counter[Path] = Counter()


def guard(checkouts: Iterable[Path], held: ExitStack, tell: Callable[[str], None]) -> None:
    """Until `held` closes, a missing folder has an empty stand-in, and a file that appears is doubted."""
    for top in checkouts:
        for path in (top / name for name in _FILES):
            if path.is_symlink() or not os.path.exists(path):
                quarantine.watch(path)
                _users[path] += 1
                held.callback(_release_file, path, tell)
        for folder in (top / name for name in _FOLDERS):
            with suppress(OSError):
                if folder.is_symlink():
                    held.callback(_restore_link, folder, os.readlink(folder), tell)
                    continue
                if not (_users[folder] and folder.is_dir()):
                    folder.mkdir()
                _users[folder] += 1
                held.callback(_release_folder, folder)


def _leave(path: Path) -> bool:
    """Returns whether nobody else needs it."""
    _users[path] -= 1
    return not _users[path] and not _users.pop(path)


def _release_folder(folder: Path) -> None:
    with suppress(OSError):  # The user has put something in it.
        if _leave(folder):
            folder.rmdir()


def _release_file(path: Path, tell: Callable[[str], None]) -> None:
    with suppress(OSError):
        is_last = _leave(path)
        if quarantine.is_doubted(path):
            tell(f"Pillion will not use {path}: {quarantine.WHY}.")
        elif is_last:
            quarantine.unwatch(path)


def _restore_link(path: Path, link: str, tell: Callable[[str], None]) -> None:
    with suppress(OSError):
        if not (path.is_symlink() and os.readlink(path) == link):
            if os.path.lexists(path):
                path.rename(aside := path.with_name(f"{path.name}.from-sandbox-{secrets.token_hex(2)}"))
                tell(
                    f"The link {path} was replaced while a sandboxed command ran. What replaced it is now {aside.name}."
                )
            path.symlink_to(link)
