"""The record of trusted workspaces: those whose own configuration may run programs and grant rights."""

import json
import os
import re
from collections.abc import Collection
from pathlib import Path

from pillion import home, limits
from pillion.errors import PillionError
from pillion.files import write_atomically
from pillion.policy.settings import quarantine

# git configuration that can make git run a program: a filter, another file of configuration, or a lazy fetch.
_NAMES_PROGRAMS = re.compile(rb"\[\s*(filter|include)|promisor|partialclone", re.IGNORECASE)


def _trust_file() -> Path:
    return Path(home.state_folder(), "trusted.json")


def _load_trusted() -> dict[str, list[str]]:
    """The root of each trusted workspace, with its seals."""
    try:
        roots = json.loads(_trust_file().read_bytes())
    except FileNotFoundError:
        return {}
    except (OSError, ValueError):
        roots = None
    if not isinstance(roots, dict) or not all(isinstance(value, list) for value in roots.values()):
        raise PillionError(f"cannot read {_trust_file()}, so no workspace is trusted. Remove it, and trust them again.")
    return roots


def is_trusted(root: Path) -> bool:
    """Whether the user trusts this workspace. Trust does not reach a repository that is cloned inside it."""
    try:
        return str(root) in _load_trusted()
    except PillionError:
        return False


def seals(root: Path) -> Collection[str]:
    """The items of a workspace's configuration that the user was shown and trusted one by one.

    Trusting the workspace is not enough for these, because the agent could write such an item without asking.
    """
    try:
        return _load_trusted().get(str(root), ())
    except PillionError:
        return ()


def set_trust(root: Path, *, trusted: bool, seals: Collection[str] = ()) -> None:
    if trusted:
        quarantine.lift(root)
    roots = _load_trusted()
    roots.pop(str(root), None)
    if trusted:
        roots[str(root)] = sorted(seals)
    _trust_file().parent.mkdir(0o700, parents=True, exist_ok=True)
    write_atomically(_trust_file(), json.dumps(roots, indent=2).encode(), mode=0o600)


def may_run_git(root: Path) -> bool:
    """Whether it is safe to run git in a workspace.

    Even `git status` runs the filters that a repository's config names, and an archive can ship a `.git`.
    """
    if quarantine.is_git_quarantined(root):
        return False
    if is_trusted(root):
        return True
    try:
        git_folder = root / ".git"
        if os.path.isfile(git_folder):  # In a worktree or a submodule, `.git` is a file that names the folder.
            git_folder = root / os.fsdecode(_read_git_file(git_folder)).removeprefix("gitdir:").strip()
        common_folder = git_folder / os.fsdecode(_read_git_file(git_folder / "commondir")).strip()
        configs = (common_folder / "config", git_folder / "config.worktree")
        return not any(_NAMES_PROGRAMS.search(_read_git_file(config)) for config in configs)
    except (OSError, ValueError):
        return False


def _read_git_file(file: Path) -> bytes:
    """The bytes of a file, or none if it is missing. Raises ValueError unless it is a small regular file."""
    if not os.path.lexists(file):
        return b""
    if not file.is_file() or file.stat().st_size > limits.SETTINGS_BYTES:
        raise ValueError(file)
    return file.read_bytes()
