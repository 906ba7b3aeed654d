"""One git worktree below the workspace. All of this blocks, so callers keep it off the event loop."""

import contextlib
import hashlib
import itertools
import os
import re
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from pillion.errors import PillionError
from pillion.files import write_atomically
from pillion.git import names_in
from pillion.policy.paths.identity import real_path
from pillion.policy.paths.path_policy import WORKTREES
from pillion.policy.settings.trust import may_run_git
from pillion.workspace.history.git import NoGit, git

_NAME = re.compile(r"\w[\w.-]{0,63}", re.ASCII)
# The folder that records each file as it was when it was last merged into the main tree. It is inside git's own folder
# for the worktree, so it is deleted with the worktree.
_MERGE_RECORDS = "pillion-handed"
_CACHES = ("node_modules", ".venv", "venv", "__pycache__", ".tox", ".gradle", ".DS_Store")
_ABSENT_MODE = "000000"
_PLAIN_MODES = ("100644", "100755")


@dataclass(frozen=True, slots=True)
class Difference:
    """A file in which a worktree differs from the main tree. The name `HEAD` stands for commits on no branch."""

    name: str
    blocker: str = ""  # Why it cannot be merged as an edit, if it cannot.
    residue: str = ""  # What only the worktree would still have after that edit.


class Worktree:
    """A named worktree, which may not exist yet. It caches what git says, so make a new object for each use."""

    def __init__(self, root: Path, name: str) -> None:
        if not _NAME.fullmatch(name) or ".." in name or name.endswith((".", ".lock")):
            raise PillionError(f"{name!r} cannot name a worktree. Use up to 64 letters, digits, dots and dashes.")
        self.name = name
        self.path = root / WORKTREES / name
        self._root = root

    def make(self) -> None:
        """Create the worktree from HEAD, on a new branch, unless it exists already."""
        if real_path(self.path) != self.path:
            raise PillionError(f"{self.path} leads elsewhere through a link, so no worktree can go there.")
        if not may_run_git(self._root):
            raise PillionError(
                "this repository's git config can run programs, so a worktree waits for `pillion trust`."
            )
        try:
            git(self._root, "rev-parse", "--verify", "HEAD")
        except NoGit:
            raise PillionError("a worktree needs a git repository with at least one commit.") from None
        if self.path.exists():
            self._git_inside("rev-parse", "HEAD")  # This raises if the folder is not a usable worktree.
            return
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(FileExistsError), (self.path.parent / ".gitignore").open("x") as ignore:
            ignore.write("*\n")
        self._git("worktree", "add", "--quiet", "-b", self._unused_branch(), "--", str(self.path), "HEAD")

    def differences(self) -> list[Difference]:
        """Everything that would be lost if the worktree were removed. A later finding on a file replaces an earlier."""
        # A file that was merged may since have been changed back, and then git would not list it.
        found = {name: Difference(name) for name in self._merged_names}

        raw = names_in(self._git_inside("diff", "--raw", "-z", "--no-renames", "--no-ext-diff", self._base, "--"))
        for header, name in zip(raw[::2], raw[1::2], strict=True):
            found[name] = _tracked_difference(name, header)

        list_untracked = ("ls-files", "-z", "--others", "--exclude-standard")
        for name in names_in(self._git_inside(*list_untracked)):
            is_plain = (self.path / name).is_file() and not (self.path / name).is_symlink()
            found[name] = Difference(name, "" if is_plain else "it is not a plain file.")

        list_changed = ("diff", "-z", "--name-only", "--no-renames")
        staged = set(names_in(self._git_inside(*list_changed, "--cached")))
        unstaged = set(names_in(self._git_inside(*list_changed)))
        for name in staged & unstaged:
            found[name] = replace(found.get(name, Difference(name)), residue="another version of it is staged.")

        for entry in names_in(self._git_inside("ls-files", "-zv")):
            name = entry[2:]
            # These tags mark files that are assume-unchanged, skip-worktree or both.
            if entry[0] in "hsS" and os.path.lexists(self.path / name):
                found[name] = Difference(name, "git has been told to overlook it.")

        for name in names_in(self._git_inside(*list_untracked, "--ignored", "--directory")):
            if not _is_cache(self.path / name):
                found[name] = Difference(name, "git ignores it.")

        if not self._git_inside("for-each-ref", "--count=1", "--contains=HEAD", "refs/heads", "refs/tags"):
            found["HEAD"] = Difference("HEAD", "it has commits that are on no branch.")
        return list(found.values())

    def original(self, name: str) -> bytes | None:
        """A file as it was last merged into the main tree, or else as both trees began. None means no file."""
        if name in self._merged_names:
            _, exists, data = self._record_of(name).read_bytes().split(b"\0", 2)
            return data if exists else None
        if not self._git_inside("--literal-pathspecs", "ls-tree", self._base, "--", name):
            return None
        return self._git_inside("cat-file", "--filters", f"{self._base}:{name}")

    def note_handed(self, name: str, data: bytes | None) -> None:
        """Record the content with which a file was merged into the main tree. None means that it was deleted."""
        record = self._record_of(name)
        record.parent.mkdir(exist_ok=True)
        exists = b"" if data is None else b"file"
        write_atomically(record, b"\0".join([os.fsencode(name), exists, data or b""]))

    def remove(self) -> str | None:
        """Remove the worktree and its branch. Return the branch if it stays, as one with commits of its own does."""
        branch = self._git_inside("branch", "--show-current").decode().strip()
        self._git("worktree", "remove", "--force", "--", str(self.path))
        with contextlib.suppress(NoGit):
            if branch.startswith(f"worktree-{self.name}"):
                git(self._root, "branch", "--delete", branch)
                return None
        return branch or None

    def _unused_branch(self) -> str:
        taken = self._git("branch", "--format=%(refname:lstrip=2)").decode(errors="replace").split()
        stem = f"worktree-{self.name}"
        if stem not in taken:
            return stem
        branches = (f"{stem}-{number}" for number in itertools.count(2))
        return next(branch for branch in branches if branch not in taken)

    def _record_of(self, name: str) -> Path:
        return self._git_folder / _MERGE_RECORDS / hashlib.sha256(os.fsencode(name)).hexdigest()

    @cached_property
    def _merged_names(self) -> set[str]:
        records = (self._git_folder / _MERGE_RECORDS).glob("[0-9a-f]*")
        return {os.fsdecode(file.read_bytes().partition(b"\0")[0]) for file in records}

    @cached_property
    def _base(self) -> str:
        """The last commit that the worktree has in common with the main tree."""
        head = self._git_inside("rev-parse", "HEAD").decode().strip()
        return self._git("merge-base", "HEAD", head).decode().strip()

    @cached_property
    def _git_folder(self) -> Path:
        """The folder in which git keeps this worktree's state, according to the main repository's records.

        The worktree's own `.git` file is not trusted, because the agent can rewrite it to name any config.
        """
        common = self._root / os.fsdecode(self._git("rev-parse", "--git-common-dir")).removesuffix("\n")
        for record in common.glob("worktrees/*/gitdir"):
            if real_path(record.parent / os.fsdecode(record.read_bytes()).strip()) == self.path / ".git":
                return record.parent
        raise PillionError(f"{self.path} is not a worktree of this repository.")

    def _git_inside(self, *arguments: str) -> bytes:
        return self._git("-C", str(self.path), f"--git-dir={self._git_folder}", "--work-tree=.", *arguments)

    def _git(self, *arguments: str) -> bytes:
        try:
            return git(self._root, *arguments)
        except NoGit as error:
            cause = os.fsdecode(getattr(error.__cause__, "stderr", b"")).strip().rpartition("\n")[2]
            raise PillionError(f"git cannot work on the worktree {self.name}: {cause or 'it failed'}.") from None


def _tracked_difference(name: str, header: str) -> Difference:
    """`header` is what `git diff --raw` prints before the name. It begins with the old and the new mode."""
    old_mode, new_mode = header.removeprefix(":").split()[:2]
    if not {old_mode, new_mode} <= {_ABSENT_MODE, *_PLAIN_MODES}:
        return Difference(name, blocker="it is not a plain file.")
    if old_mode != new_mode and _ABSENT_MODE not in (old_mode, new_mode):
        return Difference(name, blocker="its mode has changed, which a review cannot show.")
    return Difference(name)


def _is_cache(path: Path) -> bool:
    return path.name in _CACHES or path.suffix in (".pyc", ".egg-info") or (path / "CACHEDIR.TAG").is_file()
