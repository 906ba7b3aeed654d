"""The workspaces whose own configuration may run programs."""

import json
import os
import re
from collections.abc import Collection
from pathlib import Path

from pillion import home, limits
from pillion.errors import PillionError
from pillion.files import write_atomically
from pillion.policy.settings import quarantine

_NAMES_PROGRAMS = re.compile(rb"\[\s*(filter|include)|promisor|partialclone", re.IGNORECASE)


def _file() -> Path:
    return Path(home.state_folder(), "trusted.json")


def _trusted() -> dict[str, list[str]]:
    try:
        roots = json.loads(_file().read_bytes())
    except FileNotFoundError:
        return {}
    except (OSError, ValueError):
        roots = None
    if not isinstance(roots, dict) or not all(isinstance(one, list) for one in roots.values()):
        raise PillionError(f"cannot read {_file()}, so no workspace is trusted. Remove it, and trust them again.")
    return roots


def is_trusted(root: Path) -> bool:
    """Trust is for one workspace. It does not reach a repository that is cloned inside it."""
    try:
        return str(root) in _trusted()
    except PillionError:
        return False


def seals(root: Path) -> Collection[str]:
    """What the user was shown and trusted one by one, because the agent could write the like of it unasked."""
    try:
        return _trusted().get(str(root), ())
    except PillionError:
        return ()


def set_trust(root: Path, *, trusted: bool, seals: Collection[str] = ()) -> None:
    if trusted:
        quarantine.lift(root)
    roots = {known: its for known, its in _trusted().items() if known != str(root)}
    roots |= {str(root): sorted(seals)} if trusted else {}
    _file().parent.mkdir(0o700, parents=True, exist_ok=True)
    write_atomically(_file(), json.dumps(roots, indent=2).encode(), mode=0o600)


def may_run_git(root: Path) -> bool:
    """Even `git status` runs the filters that a repository's config names, and an archive can ship a `.git`."""
    if quarantine.doubts_git(root):
        return False
    if is_trusted(root):
        return True
    try:
        own = root / ".git"
        own = root / os.fsdecode(_content(own)).removeprefix("gitdir:").strip() if os.path.isfile(own) else own
        common = own / os.fsdecode(_content(own / "commondir")).strip()
        return not any(_NAMES_PROGRAMS.search(_content(one)) for one in (common / "config", own / "config.worktree"))
    except (OSError, ValueError):
        return False


def _content(file: Path) -> bytes:
    if not os.path.lexists(file):
        return b""
    if not file.is_file() or file.stat().st_size > limits.SETTINGS_BYTES:
        raise ValueError(file)
    return file.read_bytes()
