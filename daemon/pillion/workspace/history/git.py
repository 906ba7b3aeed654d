"""Asking git what differs, through a private copy of the index. Nothing in the repository is ever written."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from pillion.policy.settings.trust import may_run_git

# The untracked cache spares a second look at folders that have not changed.
_CONFIG = (
    "core.fsmonitor=false",
    "core.hooksPath=/dev/null",
    "core.splitIndex=false",
    "core.untrackedCache=true",
    "status.showUntrackedFiles=all",
)


class NoGit(Exception):
    """Git is missing, or cannot work here."""


@dataclass(frozen=True, slots=True)
class Differences:
    head: str
    tracked: set[str]
    untracked: set[str]


def git(root: Path, *arguments: str, index: Path | None = None, stdin: bytes = b"") -> bytes:
    if not may_run_git(root):
        raise NoGit
    environment = dict(os.environ, GIT_CEILING_DIRECTORIES=str(root.parent))
    environment |= {"GIT_INDEX_FILE": str(index)} if index else {"GIT_OPTIONAL_LOCKS": "0"}
    command = ["git", *(word for setting in _CONFIG for word in ("-c", setting)), *arguments]
    try:
        return subprocess.run(command, cwd=root, env=environment, input=stdin, capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError) as error:
        raise NoGit from error


def names_in(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


def committed_since(root: Path, old_head: str) -> set[str]:
    is_first = old_head == "(initial)"
    listing = ("ls-tree", "-rz", "--name-only") if is_first else ("diff", "-z", "--name-only", "--no-renames", old_head)
    return set(names_in(git(root, *listing, "HEAD", "--")))


def committed(root: Path, name: str) -> bytes | None:
    try:
        return git(root, "cat-file", "--filters", f"HEAD:{name}")
    except NoGit:
        return None


class Index:
    """The index as it was at one moment. Whatever is staged or committed later, it still names the earlier bytes."""

    def __init__(self, root: Path, scratch: Path) -> None:
        self._root = root
        real = root / os.fsdecode(git(root, "rev-parse", "--git-path", "index")).removesuffix("\n")
        self._folder = tempfile.TemporaryDirectory(dir=scratch)
        self._file = Path(self._folder.name, "index")
        if real.exists():
            shutil.copy2(real, self._file)  # Git goes by the copy's time to tell which entries it can trust.

    def close(self) -> None:
        self._folder.cleanup()

    def tracked(self) -> list[tuple[str, bool]]:
        """Each name, and whether it is marked so that `git status` passes it over."""
        return [
            (entry[2:], entry[0] in "hsS") for entry in names_in(git(self._root, "ls-files", "-zv", index=self._file))
        ]

    def differences(self) -> Differences:
        arguments = ("status", "--porcelain=v2", "-z", "--branch", "--no-ahead-behind", "--no-renames")
        found, head = Differences("", set(), set()), ""
        for entry in names_in(git(self._root, *arguments, "--ignore-submodules=all", index=self._file)):
            if entry.startswith("# branch.oid "):
                head = entry.split()[2]
            elif entry.startswith("? ") and not entry.endswith("/"):
                found.untracked.add(entry[2:])
            elif entry.startswith("u ") or (entry.startswith("1 ") and entry[3] != "."):
                found.tracked.add(entry.split(" ", 10 if entry[0] == "u" else 8)[-1])
        return Differences(head, found.tracked, found.untracked)

    def check_out(self, names: Collection[str], folder: Path) -> None:
        """Write these files below `folder` as a checkout would, line endings and filters included."""
        listed = b"".join(os.fsencode(name) + b"\0" for name in names)
        git(self._root, "checkout-index", "-qfz", "--stdin", f"--prefix={folder}/", index=self._file, stdin=listed)
