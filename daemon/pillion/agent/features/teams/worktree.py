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
_HANDED = "pillion-handed"  # In git's folder for the worktree, so it goes when that does.
_CACHES = ("node_modules", ".venv", "venv", "__pycache__", ".tox", ".gradle", ".DS_Store")
_ABSENT, _PLAIN_MODES = "000000", ("100644", "100755")


@dataclass(frozen=True, slots=True)
class Difference:
    name: str
    obstacle: str = ""  # Why no review can carry it.
    residue: str = ""  # What the worktree still has once it has been carried.


class Worktree:
    def __init__(self, root: Path, name: str) -> None:
        if not _NAME.fullmatch(name) or ".." in name or name.endswith((".", ".lock")):
            raise PillionError(f"{name!r} cannot name a worktree. Use up to 64 letters, digits, dots and dashes.")
        self.name, self.path = name, root / WORKTREES / name
        self._root = root

    def make(self) -> None:
        """From HEAD, unless it is there already."""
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
            self._inside("rev-parse", "HEAD")
            return
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(FileExistsError), (self.path.parent / ".gitignore").open("x") as ignore:
            ignore.write("*\n")
        taken = self._git("branch", "--format=%(refname:lstrip=2)").decode(errors="replace").split()
        branches = (f"worktree-{self.name}{f'-{number}' * (number > 1)}" for number in itertools.count(1))
        branch = next(one for one in branches if one not in taken)
        self._git("worktree", "add", "--quiet", "-b", branch, "--", str(self.path), "HEAD")

    def differences(self) -> list[Difference]:
        """All that would be lost with it, since it parted from the main tree."""
        listed = names_in(self._inside("diff", "--raw", "-z", "--no-renames", "--no-ext-diff", self._base, "--"))
        found = {name: _tracked(name, about) for about, name in zip(listed[::2], listed[1::2], strict=True)}
        others = ("ls-files", "-z", "--others", "--exclude-standard")
        for name in names_in(self._inside(*others)):
            is_plain = (self.path / name).is_file() and not (self.path / name).is_symlink()
            found[name] = Difference(name, "" if is_plain else "it is not a plain file.")
        found = {name: Difference(name) for name in self._handed} | found
        changed = ("diff", "-z", "--name-only", "--no-renames")
        for name in set(names_in(self._inside(*changed, "--cached"))) & set(names_in(self._inside(*changed))):
            found[name] = replace(found.get(name, Difference(name)), residue="another version of it is staged.")
        for entry in names_in(self._inside("ls-files", "-zv")):
            if entry[0] in "hsS" and os.path.lexists(self.path / entry[2:]):
                found[entry[2:]] = Difference(entry[2:], "git has been told to overlook it.")
        for name in names_in(self._inside(*others, "--ignored", "--directory")):
            if not _is_cache(self.path / name):
                found[name] = Difference(name, "git ignores it.")
        if not self._inside("for-each-ref", "--count=1", "--contains=HEAD", "refs/heads", "refs/tags"):
            found["HEAD"] = Difference("HEAD", "it has commits that are on no branch.")
        return list(found.values())

    def original(self, name: str) -> bytes | None:
        """What the main tree last had from here, or else what both began with. None is no file."""
        if name in self._handed:
            _, exists, data = self._record_of(name).read_bytes().split(b"\0", 2)
            return data if exists else None
        if not self._inside("--literal-pathspecs", "ls-tree", self._base, "--", name):
            return None
        return self._inside("cat-file", "--filters", f"{self._base}:{name}")

    def note_handed(self, name: str, data: bytes | None) -> None:
        (file := self._record_of(name)).parent.mkdir(exist_ok=True)
        write_atomically(file, b"\0".join([os.fsencode(name), b"" if data is None else b"file", data or b""]))

    def remove(self) -> str | None:
        """Returns its branch if that stays, as one with commits of its own does."""
        branch = self._inside("branch", "--show-current").decode().strip()
        self._git("worktree", "remove", "--force", "--", str(self.path))
        with contextlib.suppress(NoGit):
            if branch.startswith(f"worktree-{self.name}"):
                git(self._root, "branch", "--delete", branch)
                return None
        return branch or None

    def _record_of(self, name: str) -> Path:
        return self._git_folder / _HANDED / hashlib.sha256(os.fsencode(name)).hexdigest()

    @cached_property
    def _handed(self) -> set[str]:
        records = (self._git_folder / _HANDED).glob("[0-9a-f]*")
        return {os.fsdecode(file.read_bytes().partition(b"\0")[0]) for file in records}

    @cached_property
    def _base(self) -> str:
        return self._git("merge-base", "HEAD", self._inside("rev-parse", "HEAD").decode().strip()).decode().strip()

    @cached_property
    def _git_folder(self) -> Path:
        """By the repository's own records. The agent can rewrite the `.git` file inside, to name any config."""
        common = self._root / os.fsdecode(self._git("rev-parse", "--git-common-dir")).removesuffix("\n")
        for record in common.glob("worktrees/*/gitdir"):
            if real_path(record.parent / os.fsdecode(record.read_bytes()).strip()) == self.path / ".git":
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
    return Difference(name)


def _is_cache(path: Path) -> bool:
    return path.name in _CACHES or path.suffix in (".pyc", ".egg-info") or (path / "CACHEDIR.TAG").is_file()
