"""The files that a shell command would reach, beyond those that it names."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from pillion.policy.calls import Decision, Mode
from pillion.policy.decisions import Concern, ask, deny
from pillion.policy.paths.access import Access
from pillion.policy.paths.identity import folded, real_path
from pillion.policy.paths.sensitive import is_secret
from pillion.policy.shell import git
from pillion.policy.shell.effects import FileAccess
from pillion.policy.shell.words import Word

_MAX_FILES = 10_000
_STREAMS = ("/dev/null", "/dev/stdin", "/dev/stdout", "/dev/stderr")
_IN_GIT = (FileAccess.TRACKED, FileAccess.COMMITTED)


def printable_files(touch: FileAccess, word: Word, cwd: Path | None) -> list[Path] | None:
    """The files whose text one touch could print, which are those that `Reach` judges. None if they are not known."""
    if touch in (FileAccess.LIST, FileAccess.WRITE, FileAccess.REMOVE) or word.text in _STREAMS:
        return []
    path = _path_of(word, cwd)
    if path is None or not word.is_known:
        return None
    if touch in _IN_GIT:
        files = _in_git(touch, word, path)
    elif touch is FileAccess.SEARCH:
        files = _below(path) or [path]
    else:
        files = [path]
    return None if files is None or len(files) > _MAX_FILES else files


class Reach:
    """The paths of one simple command, run in one folder."""

    def __init__(
        self, access: Access, cwd: Path | None, *, is_approved: bool, is_vouched: bool, exact: Sequence[str]
    ) -> None:
        self._access, self._cwd = access, cwd
        self._is_approved = is_approved  # A rule allows the command.
        self._is_vouched = is_vouched  # That rule is for this very command, or for every command.
        self._exact = exact

    def touch(self, touch: FileAccess, word: Word) -> Iterator[Concern]:
        if word.text in _STREAMS and touch is not FileAccess.REMOVE:
            return
        access, path, changing = self._access, self._path(word), touch in (FileAccess.WRITE, FileAccess.REMOVE)
        if changing and access.mode is Mode.PLAN:
            yield deny("plan mode changes no files")
        elif path is None or not word.is_known:
            yield from access.rules(path, changing=changing) if path else ()
            if touch is FileAccess.REMOVE and path and self._is_vital(Path(str(path).removesuffix("*"))):
                yield ask(f"it would remove {path}", is_firm=True)
            if touch is not FileAccess.MENTION or access.has_rules(changing=False):
                yield from self._unsure("it uses a path that is known only when it runs", changing=changing)
        elif touch is FileAccess.MENTION:
            yield from access.rules(path, changing=False, is_named=not word.is_match)
        elif changing:
            yield from access.change(path, is_named=not word.is_match, is_approved=self._is_approved)
            if touch is FileAccess.REMOVE:
                yield from self._removal(path, is_match=word.is_match)
        elif touch is FileAccess.LIST and word.is_match and access.is_inside(real_path(path)):
            return  # Listing its folder would show as much.
        else:
            yield from access.read(path, is_named=not word.is_match, is_granted=self._is_vouched)
            if touch in _IN_GIT:
                yield from self._tracked(_in_git(touch, word, path))
            elif word.is_match:
                yield from self._secret(path)
            if touch is FileAccess.SEARCH:
                yield from self._search(path)

    def copy(self, source: Word, target: Word) -> Iterator[Concern]:
        old, new = self._path(source), self._path(target)
        if not (old and new and source.is_known and target.is_known):
            yield from self.touch(FileAccess.WRITE, Word(target.text, is_known=False))
            return
        if target.text in _STREAMS:
            return
        # An earlier step may make the target a folder, so both readings are judged.
        into = new / os.path.basename(source.text.rstrip("/"))
        below = _below(old)
        for top in [into] if os.path.isdir(new) else [new, into]:
            is_guess = top is into and not os.path.isdir(new)
            for path in (top, *(top / one.relative_to(old) for one in below[:_MAX_FILES])):
                concerns = self._access.change(path, is_named=path == new, is_approved=self._is_approved)
                yield from (one for one in concerns if not (one.always and (is_guess or path != top)))

    def _path(self, word: Word) -> Path | None:
        return _path_of(word, self._cwd)

    def _is_vital(self, path: Path) -> bool:
        return self._access.is_vital(path, self._cwd or Path("/"))

    def _unsure(self, reason: str, *, changing: bool) -> Iterator[Concern]:
        if self._access.has_rules(changing=changing):
            yield ask(reason, is_firm=True)
        elif not self._is_vouched:
            yield ask(reason, *self._exact, is_containable=True)

    def _secret(self, path: Path) -> Iterator[Concern]:
        if (
            not self._is_vouched
            and (is_secret(path) or is_secret(real_path(path)))
            and self._access.unallowed("Read", path)
        ):
            yield ask("it could reach a file of a kind that usually holds secrets", *self._exact)

    def _search(self, folder: Path) -> Iterator[Concern]:
        below = _below(folder)
        for path in below[:_MAX_FILES]:
            if path.is_symlink():
                yield from self._access.read(path, is_named=False, is_granted=self._is_vouched)
            else:
                yield from self._access.rules(path, changing=False, is_named=False)
            yield from self._secret(path)
        if len(below) > _MAX_FILES:
            yield from self._unsure(f"{folder} holds too many files to check", changing=False)

    def _tracked(self, tracked: list[Path] | None) -> Iterator[Concern]:
        if tracked is None or len(tracked) > _MAX_FILES:
            yield from self._unsure("the files that git tracks cannot all be checked", changing=False)
        for path in (tracked or [])[:_MAX_FILES]:
            for concern in self._access.rules(path, changing=False, is_named=False):
                # Only a file that changed would be printed, so this is a question and no denial.
                is_denied = concern.decision is Decision.DENY
                yield (
                    ask("git tracks a file that Read rules deny, and could print it", is_firm=True)
                    if is_denied
                    else concern
                )
            yield from self._secret(path)

    def _removal(self, path: Path, *, is_match: bool) -> Iterator[Concern]:
        if self._is_vital(path) or (is_match and path.parent == Path.home()):
            yield ask(f"it would remove {os.path.normpath(path)}", is_firm=True)
            return
        below = _below(path, follow=False)
        for one in below[:_MAX_FILES]:
            yield from self._access.rules(one, changing=True, is_named=False)
            if self._access.is_protected(one):
                yield ask(f"{path} holds a protected path", is_firm=self._access.mode is Mode.AUTO)
        if len(below) > _MAX_FILES:
            yield from self._unsure(f"{path} holds too many files to check", changing=True)


def _path_of(word: Word, cwd: Path | None) -> Path | None:
    return Path(cwd or "/", word.text) if cwd or os.path.isabs(word.text) else None


def _in_git(touch: FileAccess, word: Word, path: Path) -> list[Path] | None:
    """The files at `path` that git could print, or None if git will not say."""
    real = real_path(path)
    folder = next(folder for folder in (real, *real.parents) if os.path.isdir(folder))
    tracked = git.tracked_files(folder)
    committed = git.committed_files(folder) if touch is FileAccess.COMMITTED else []
    if tracked is None or committed is None:
        return None
    files = list(dict.fromkeys([*tracked, *committed]))
    if not word.text or word.text.endswith("/"):
        return files
    within = folded(os.path.join(real, ""))  # git may have recorded a name in another letter case than the disk has.
    return [file for file in files if folded(f"{file}/").startswith(within)]


def _below(top: Path, *, follow: bool = True) -> list[Path]:
    """What is in a folder, shallowest first. It stops soon after there is too much to judge."""
    found: list[Path] = []
    folders, seen = [top], set()
    for folder in folders:
        if len(found) > _MAX_FILES:
            break
        if (real := os.path.realpath(folder)) in seen:
            continue
        seen.add(real)
        try:
            with os.scandir(folder) as entries:
                for entry in entries:
                    found.append(folder / entry.name)
                    if os.path.isdir(entry) if follow and entry.is_symlink() else entry.is_dir(follow_symlinks=False):
                        folders.append(found[-1])
        except OSError:
            continue
    return found
