"""The workspaces whose own configuration may run programs."""

import json
from pathlib import Path

from pillion import home
from pillion.errors import PillionError
from pillion.files import write_atomically
from pillion.policy import doubts


def _file() -> Path:
    return Path(home.state_folder(), "trusted.json")


def _trusted() -> list[str]:
    try:
        roots = json.loads(_file().read_bytes())
    except FileNotFoundError:
        return []
    except (OSError, ValueError):
        roots = None
    if not isinstance(roots, list):
        raise PillionError(f"cannot read {_file()}, so no workspace is trusted. Remove it, and trust them again.")
    return roots


def is_trusted(root: Path) -> bool:
    """Trust is for one workspace. It does not reach a repository that is cloned inside it."""
    try:
        return str(root) in _trusted()
    except PillionError:
        return False


def set_trust(root: Path, *, trusted: bool) -> None:
    roots = [known for known in _trusted() if known != str(root)] + [str(root)] * trusted
    _file().parent.mkdir(0o700, parents=True, exist_ok=True)
    write_atomically(_file(), json.dumps(roots, indent=2).encode(), mode=0o600)
    if trusted:
        doubts.lift(root)
