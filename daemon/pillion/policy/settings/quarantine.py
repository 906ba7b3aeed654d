"""Files that decide what runs, and that a sandboxed command could have made. Each waits for `pillion trust`.

The mark is made before the command starts, and on the disk, so it holds while that runs and after a crash.
"""

import hashlib
import json
import os
from contextlib import suppress
from pathlib import Path

from pillion import home
from pillion.files import write_atomically

OF_GIT = (".git", ".git/config", ".git/commondir")
WHY = "it appeared while a sandboxed command ran. Look at it, then run `pillion trust`"


def watch(path: Path) -> None:
    """`path` is missing or a link. Anything else that is found there later is doubted."""
    if not is_doubted(path):
        home.make_private(str(_mark(path).parent))
        write_atomically(_mark(path), json.dumps([str(path), _link(path)]).encode(), mode=0o600)


def unwatch(path: Path) -> None:
    if not is_doubted(path):
        _mark(path).unlink(missing_ok=True)


def is_doubted(path: Path) -> bool:
    try:
        _, link = json.loads(_mark(path).read_bytes())
    except FileNotFoundError:
        return False
    except (OSError, ValueError):
        return True
    return os.path.lexists(path) and not (link and link == _link(path))


def doubts_git(root: Path) -> bool:
    """git runs the programs that its configuration names."""
    return any(is_doubted(root / name) for name in OF_GIT)


def lift(root: Path) -> None:
    for mark in _mark(root).parent.glob("*.json"):
        with suppress(OSError, ValueError):
            path = Path(json.loads(mark.read_bytes())[0])
            if path.is_relative_to(root) and is_doubted(path):
                mark.unlink()


def _mark(path: Path) -> Path:
    real = os.path.join(os.path.realpath(path.parent), path.name)
    return Path(home.state_folder(), "doubted", f"{hashlib.sha256(os.fsencode(real)).hexdigest()[:32]}.json")


def _link(path: Path) -> str | None:
    return os.readlink(path) if path.is_symlink() else None
