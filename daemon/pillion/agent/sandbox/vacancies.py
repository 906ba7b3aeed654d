"""Protected paths that do not exist, or are links. A mount cannot guard those, and Pillion itself would obey them."""

import os
import secrets
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from pathlib import Path

from pillion.policy.layers import SETTINGS_FOLDERS

_FOLDERS = (*SETTINGS_FOLDERS, ".git/hooks")
_FILES = (".mcp.json", ".git/commondir")  # An empty stand-in for one of these would be an error to its readers.

# Removing a folder unmounts it in every sandbox, so the last command of any session to need a stand-in removes it.
_stand_ins: Counter[Path] = Counter()


def guard(checkouts: Iterable[Path], held: ExitStack, tell: Callable[[str], None]) -> None:
    """Until `held` closes, a missing folder has an empty stand-in. Then a file that has appeared is set aside."""
    for top in checkouts:
        for folder in (top / name for name in _FOLDERS):
            with suppress(OSError):
                if not (_stand_ins[folder] and folder.is_dir()):
                    folder.mkdir()
                _stand_ins[folder] += 1
                held.callback(_release, folder)
        for path in (top / name for name in (*_FOLDERS, *_FILES)):
            if path.is_symlink() or (path.parent.is_dir() and not path.exists()):
                held.callback(_put_back, path, _link(path), tell)


def _release(folder: Path) -> None:
    _stand_ins[folder] -= 1
    if not _stand_ins[folder]:
        del _stand_ins[folder]
        with suppress(OSError):  # The user has put something in it.
            folder.rmdir()


def _put_back(path: Path, link: str | None, tell: Callable[[str], None]) -> None:
    if link and _link(path) == link:
        return
    with suppress(OSError):
        if os.path.lexists(path):
            path.rename(aside := path.with_name(f"{path.name}.from-sandbox-{secrets.token_hex(2)}"))
            tell(f"{path} decides what runs, and appeared while a sandboxed command ran. It is now {aside.name}.")
        if link:
            path.symlink_to(link)


def _link(path: Path) -> str | None:
    return os.readlink(path) if path.is_symlink() else None
