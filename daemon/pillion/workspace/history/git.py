"""Asking git what differs, through a private copy of the index. Nothing in the repository is ever written."""

import os
import shutil
import tempfile
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from pillion.git import GitError, names_in, run_git
from pillion.policy.settings.trust import may_run_git

_TIMEOUT = 300.0
_OPTIONS = (
    *("-c", "core.hooksPath=/dev/null"),
    *("-c", "core.splitIndex=false"),
    *("-c", "core.untrackedCache=true"),  # This spares a second look at folders that have not changed.
    *("-c", "status.showUntrackedFiles=all"),
)


class NoGit(Exception):
    """Git is missing, or cannot work here."""


@dataclass(frozen=True, slots=True)
class Differences:
    """The commit that is checked out, and the names of the files that differ from the index."""

    head: str
    tracked: set[str]
    untracked: set[str]


def git(root: Path, *arguments: str, index: Path | None = None, stdin: bytes = b"") -> bytes:
    """Run git in a workspace's own repository, if that is safe. `index` takes the place of the real index."""
    if not may_run_git(root):
        raise NoGit
    environment = dict(os.environ, GIT_CEILING_DIRECTORIES=str(root.parent))
    if index:
        environment["GIT_INDEX_FILE"] = str(index)
    else:
        environment["GIT_OPTIONAL_LOCKS"] = "0"
    try:
        return run_git(root, *_OPTIONS, *arguments, environment=environment, timeout=_TIMEOUT, stdin=stdin)
    except GitError as error:
        raise NoGit from error


def committed_since(root: Path, old_head: str) -> set[str]:
    """The names of the files that differ between that commit and the one that is checked out now."""
    if old_head == "(initial)":  # This is what `git status` calls the head of a repository without commits.
        listing = ["ls-tree", "-rz", "--name-only"]
    else:
        listing = ["diff", "-z", "--name-only", "--no-renames", old_head]
    return set(names_in(git(root, *listing, "HEAD", "--")))


def committed(root: Path, name: str) -> bytes | None:
    """A file as a checkout of the head commit would write it, or None if that commit lacks it."""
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
        """Each tracked name, and whether it is marked assume-unchanged or skip-worktree, which `git status` skips."""
        entries = names_in(git(self._root, "ls-files", "-zv", index=self._file))
        return [(entry[2:], entry[0] in "hsS") for entry in entries]

    def differences(self) -> Differences:
        arguments = ("status", "--porcelain=v2", "-z", "--branch", "--no-ahead-behind", "--no-renames")
        head = ""
        tracked: set[str] = set()
        untracked: set[str] = set()
        for entry in names_in(git(self._root, *arguments, "--ignore-submodules=all", index=self._file)):
            if entry.startswith("# branch.oid "):
                head = entry.split()[2]
            elif entry.startswith("? ") and not entry.endswith("/"):
                untracked.add(entry[2:])
            elif entry.startswith("u "):  # The file is unmerged.
                tracked.add(entry.split(" ", 10)[-1])
            elif entry.startswith("1 ") and entry[3] != ".":  # The file differs from the index.
                tracked.add(entry.split(" ", 8)[-1])
        return Differences(head, tracked, untracked)

    def check_out(self, names: Collection[str], folder: Path) -> None:
        """Write these files below `folder` as a checkout would, line endings and filters included."""
        listed = b"".join(os.fsencode(name) + b"\0" for name in names)
        git(self._root, "checkout-index", "-qfz", "--stdin", f"--prefix={folder}/", index=self._file, stdin=listed)
