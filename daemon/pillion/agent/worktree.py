"""One git worktree below the workspace. All of this blocks, so callers keep it off the event loop."""

import contextlib
import os
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pillion.errors import PillionError
from pillion.policy.judge import WORKTREES
from pillion.workspace.capture.git import NoGit, git, names_in

_NAME = re.compile(r"\w[\w.-]{0,63}", re.ASCII)
_ABSENT, _PLAIN_MODES = "000000", ("100644", "100755")


@dataclass(frozen=True, slots=True)
class Difference:
    name: str
    is_new: bool = False
    obstacle: str = ""  # Why no review can carry it.


class Worktree:
    def __init__(self, root: Path, name: str) -> None:
        if not _NAME.fullmatch(name) or ".." in name or name.endswith((".", ".lock")):
            raise PillionError(f"{name!r} cannot name a worktree. Use up to 64 letters, digits, dots and dashes.")
        self.name, self.branch, self.path = name, f"worktree-{name}", root / WORKTREES / name
        self._root = root

    def make(self) -> None:
        """From HEAD, unless it is there already."""
        if Path(os.path.realpath(self.path)) != self.path:
            raise PillionError(f"{self.path} leads elsewhere through a link, so no worktree can go there.")
        try:
            git(self._root, "rev-parse", "--verify", "HEAD")
        except NoGit:
            raise PillionError("a worktree needs a git repository with at least one commit.") from None
        if self.path.exists():
            self._inside("rev-parse", "HEAD")
            return
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(FileExistsError), (self.path.parent / ".gitignore").open("x") as ignore:
            ignore.write("*\n")
        self._git("worktree", "add", "--quiet", "-b", self.branch, "--", str(self.path), "HEAD")

    def differences(self) -> list[Difference]:
        """Since it parted from the main tree, committed or not. Ignored folders, which builds fill, are left out."""
        listed = names_in(self._inside("diff", "--raw", "-z", "--no-renames", "--no-ext-diff", self._base, "--"))
        found = {name: _tracked(name, about) for about, name in zip(listed[::2], listed[1::2], strict=True)}
        others = ("ls-files", "-z", "--others", "--exclude-standard")
        for name in names_in(self._inside(*others)):
            is_plain = (self.path / name).is_file() and not (self.path / name).is_symlink()
            found[name] = Difference(name, name not in found, "" if is_plain else "it is not a plain file.")
        for name in names_in(self._inside(*others, "--ignored", "--directory")):
            if not name.endswith("/"):
                found[name] = Difference(name, obstacle="git ignores it.")
        return list(found.values())

    def original(self, name: str) -> bytes:
        return self._inside("cat-file", "--filters", f"{self._base}:{name}")

    def remove(self) -> bool:
        """Returns whether the branch went too. One with commits of its own stays."""
        self._git("worktree", "remove", "--force", "--", str(self.path))
        with contextlib.suppress(NoGit):
            return git(self._root, "branch", "--delete", self.branch) is not None
        return False

    @cached_property
    def _base(self) -> str:
        return self._git("merge-base", "HEAD", self._inside("rev-parse", "HEAD").decode().strip()).decode().strip()

    @cached_property
    def _git_folder(self) -> Path:
        """By the repository's own records. The agent can rewrite the `.git` file inside, to name any config."""
        common = self._root / os.fsdecode(self._git("rev-parse", "--git-common-dir")).removesuffix("\n")
        for record in common.glob("worktrees/*/gitdir"):
            if (record.parent / os.fsdecode(record.read_bytes()).strip()).resolve() == self.path / ".git":
                return record.parent
        raise PillionError(f"{self.path} is not a worktree of this repository.")

    def _inside(self, *arguments: str) -> bytes:
        return self._git("-C", str(self.path), f"--git-dir={self._git_folder}", "--work-tree=.", *arguments)

    def _git(self, *arguments: str) -> bytes:
        try:
            return git(self._root, *arguments)
        except NoGit as error:
            said = os.fsdecode(getattr(error.__cause__, "stderr", b"")).strip().rpartition("\n")[2]
            raise PillionError(f"git cannot work on the worktree {self.name}: {said or 'it failed'}.") from None


def _tracked(name: str, about: str) -> Difference:
    before, after = about.removeprefix(":").split()[:2]
    if not {before, after} <= {_ABSENT, *_PLAIN_MODES}:
        return Difference(name, obstacle="it is not a plain file.")
    if before != after and _ABSENT not in (before, after):
        return Difference(name, obstacle="its mode has changed, which a review cannot show.")
    return Difference(name, before == _ABSENT)
