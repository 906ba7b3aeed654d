"""Quarantine for files that decide what runs, and that a sandboxed command could have created.

Before a command starts, `watch` writes a marker for each such path. A path is then in one of three states:

- Unwatched: it has no marker.
- Watched: it has a marker, and is still missing or still the same symlink. `unwatch` removes the marker.
- Quarantined: it has a marker, and something else has appeared there. Pillion does not use the file until
  `pillion trust` calls `lift`.

The marker is on the disk, so it holds while the command runs and after a crash.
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
    """Start watching a path that is missing or a symlink. Anything else that is found there later is quarantined."""
    if not is_doubted(path):
        home.make_private(str(_marker_file(path).parent))
        write_atomically(_marker_file(path), json.dumps([str(path), _link_target(path)]).encode(), mode=0o600)


def unwatch(path: Path) -> None:
    """Stop watching a path, unless it is quarantined."""
    if not is_doubted(path):
        _marker_file(path).unlink(missing_ok=True)


def is_doubted(path: Path) -> bool:
    """Whether `path` is quarantined. It is if its marker cannot be read."""
    try:
        _, target = json.loads(_marker_file(path).read_bytes())
    except FileNotFoundError:
        return False
    except (OSError, ValueError):
        return True
    if not os.path.lexists(path):
        return False
    is_same_link = bool(target) and target == _link_target(path)
    return not is_same_link


def is_git_quarantined(root: Path) -> bool:
    """Whether any of a repository's git configuration is quarantined. git runs the programs that it names."""
    return any(is_doubted(root / name) for name in OF_GIT)


def lift(root: Path) -> None:
    """Release every quarantined path under `root`."""
    for marker in _marker_file(root).parent.glob("*.json"):
        with suppress(OSError, ValueError):
            path = Path(json.loads(marker.read_bytes())[0])
            if path.is_relative_to(root) and is_doubted(path):
                marker.unlink()


def _marker_file(path: Path) -> Path:
    real = os.path.join(os.path.realpath(path.parent), path.name)
    digest = hashlib.sha256(os.fsencode(real)).hexdigest()[:32]
    return Path(home.state_folder(), "doubted", f"{digest}.json")


def _link_target(path: Path) -> str | None:
    return os.readlink(path) if path.is_symlink() else None
