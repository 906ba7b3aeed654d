"""Checking the paths that a shell command uses, and the files that it would reach through them.

A command can reach files that it does not name: `grep -r` reads everything below a folder, `rm -r` removes it, and
`git diff` prints tracked files. Each of those files is checked, up to a limit.
"""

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
_GIT_ACCESSES = (FileAccess.TRACKED, FileAccess.COMMITTED)


def printable_files(touch: FileAccess, word: Word, cwd: Path | None) -> list[Path] | None:
    """The files whose text one use of a path could print, or None if unknown. `ReachChecker` checks the same."""
    if touch in (FileAccess.LIST, FileAccess.WRITE, FileAccess.REMOVE) or word.text in _STREAMS:
        return []
    path = _path_of(word, cwd)
    if path is None or not word.is_known:
        return None
    if touch in _GIT_ACCESSES:
        files = _files_in_git(touch, word, path)
    elif touch is FileAccess.SEARCH:
        files = _entries_below(path) or [path]
    else:
        files = [path]
    return None if files is None or len(files) > _MAX_FILES else files


class ReachChecker:
    """Finds the concerns about the paths of one simple command, run in one folder."""

    def __init__(
        self, access: Access, cwd: Path | None, *, is_approved: bool, is_vouched: bool, exact: Sequence[str]
    ) -> None:
        self._access = access
        self._cwd = cwd  # None if only running the command would tell.
        self._is_approved = is_approved  # A rule allows the command.
        self._is_vouched = is_vouched  # That rule is for this very command, or for every command.
        self._exact_rule = exact  # The allow rule for just this command, if there can be one.

    def touch(self, touch: FileAccess, word: Word) -> Iterator[Concern]:
        """The concerns about using one word of the command as a path."""
        if word.text in _STREAMS and touch is not FileAccess.REMOVE:
            return
        access = self._access
        path = self._path(word)
        changing = touch in (FileAccess.WRITE, FileAccess.REMOVE)
        if changing and access.mode is Mode.PLAN:
            yield deny("plan mode changes no files")
        elif path is None or not word.is_known:
            yield from self._unknown_path_concerns(touch, path, changing=changing)
        elif touch is FileAccess.MENTION:
            yield from access.rules(path, changing=False, is_named=not word.is_match)
        elif changing:
            yield from access.change(path, is_named=not word.is_match, is_approved=self._is_approved)
            if touch is FileAccess.REMOVE:
                yield from self._removal_concerns(path, is_match=word.is_match)
        elif touch is FileAccess.LIST and word.is_match and access.is_inside(real_path(path)):
            return  # Listing the file's folder would show as much.
        else:
            yield from access.read(path, is_named=not word.is_match, is_granted=self._is_vouched)
            if touch in _GIT_ACCESSES:
                yield from self._tracked_concerns(_files_in_git(touch, word, path))
            elif word.is_match:
                yield from self._secret_concerns(path)
            if touch is FileAccess.SEARCH:
                yield from self._search_concerns(path)

    def copy(self, source: Word, target: Word) -> Iterator[Concern]:
        """The concerns about the files that copying or moving `source` to `target` would write."""
        source_path = self._path(source)
        target_path = self._path(target)
        if not (source_path and target_path and source.is_known and target.is_known):
            yield from self.touch(FileAccess.WRITE, Word(target.text, is_known=False))
            return
        if target.text in _STREAMS:
            return
        inside_target = target_path / os.path.basename(source.text.rstrip("/"))
        entries = _entries_below(source_path)[:_MAX_FILES]
        # An earlier step may make the target a folder, so a target that is not one yet is checked both ways.
        destinations = [inside_target] if os.path.isdir(target_path) else [target_path, inside_target]
        for destination in destinations:
            is_guess = destination is inside_target and not os.path.isdir(target_path)
            copies = [destination / entry.relative_to(source_path) for entry in entries]
            for path in (destination, *copies):
                for concern in self._access.change(path, is_named=path == target_path, is_approved=self._is_approved):
                    # A missing allow rule is asked about once, for the likely destination, and not for each file.
                    if not concern.always or (path == destination and not is_guess):
                        yield concern

    def _path(self, word: Word) -> Path | None:
        return _path_of(word, self._cwd)

    def _is_vital(self, path: Path) -> bool:
        return self._access.is_vital(path, self._cwd or Path("/"))

    def _unknown_path_concerns(self, touch: FileAccess, guess: Path | None, *, changing: bool) -> Iterator[Concern]:
        """The concerns about a path that is known only when the command runs. A guess at it is checked too."""
        if guess:
            yield from self._access.rules(guess, changing=changing)
            if touch is FileAccess.REMOVE and self._is_vital(Path(str(guess).removesuffix("*"))):
                yield ask(f"it would remove {guess}", is_firm=True)
        if touch is not FileAccess.MENTION or self._access.has_rules(changing=False):
            yield from self._unchecked_concerns("it uses a path that is known only when it runs", changing=changing)

    def _unchecked_concerns(self, reason: str, *, changing: bool) -> Iterator[Concern]:
        """The question about files that could not be checked. It is firm if any rule could have covered them."""
        if self._access.has_rules(changing=changing):
            yield ask(reason, is_firm=True)
        elif not self._is_vouched:
            yield ask(reason, *self._exact_rule, is_containable=True)

    def _secret_concerns(self, path: Path) -> Iterator[Concern]:
        if self._is_vouched:
            return
        looks_secret = is_secret(path) or is_secret(real_path(path))
        if looks_secret and self._access.unallowed("Read", path):
            yield ask("it could reach a file of a kind that usually holds secrets", *self._exact_rule)

    def _search_concerns(self, folder: Path) -> Iterator[Concern]:
        entries = _entries_below(folder)
        for path in entries[:_MAX_FILES]:
            if path.is_symlink():
                yield from self._access.read(path, is_named=False, is_granted=self._is_vouched)
            else:
                yield from self._access.rules(path, changing=False, is_named=False)
            yield from self._secret_concerns(path)
        if len(entries) > _MAX_FILES:
            yield from self._unchecked_concerns(f"{folder} holds too many files to check", changing=False)

    def _tracked_concerns(self, tracked: list[Path] | None) -> Iterator[Concern]:
        if tracked is None or len(tracked) > _MAX_FILES:
            yield from self._unchecked_concerns("the files that git tracks cannot all be checked", changing=False)
        for path in (tracked or [])[:_MAX_FILES]:
            for concern in self._access.rules(path, changing=False, is_named=False):
                if concern.decision is Decision.DENY:
                    # git would print the file only if it changed, so the denial becomes a question.
                    yield ask("git tracks a file that Read rules deny, and could print it", is_firm=True)
                else:
                    yield concern
            yield from self._secret_concerns(path)

    def _removal_concerns(self, path: Path, *, is_match: bool) -> Iterator[Concern]:
        if self._is_vital(path) or (is_match and path.parent == Path.home()):
            yield ask(f"it would remove {os.path.normpath(path)}", is_firm=True)
            return
        entries = _entries_below(path, follow=False)
        for entry in entries[:_MAX_FILES]:
            yield from self._access.rules(entry, changing=True, is_named=False)
            if self._access.is_protected(entry):
                yield ask(f"{path} holds a protected path", is_firm=self._access.mode is Mode.AUTO)
        if len(entries) > _MAX_FILES:
            yield from self._unchecked_concerns(f"{path} holds too many files to check", changing=True)


def _path_of(word: Word, cwd: Path | None) -> Path | None:
    if cwd:
        return cwd / word.text
    return Path("/", word.text) if os.path.isabs(word.text) else None


def _files_in_git(touch: FileAccess, word: Word, path: Path) -> list[Path] | None:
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


def _entries_below(top: Path, *, follow: bool = True) -> list[Path]:
    """Everything in a folder, shallowest first. The walk stops soon after it has more than `_MAX_FILES` entries."""
    found: list[Path] = []
    folders = [top]
    seen = set()
    for folder in folders:  # The list grows as the loop runs.
        if len(found) > _MAX_FILES:
            break
        real = os.path.realpath(folder)
        if real in seen:
            continue
        seen.add(real)
        try:
            with os.scandir(folder) as entries:
                for entry in entries:
                    path = folder / entry.name
                    found.append(path)
                    if follow and entry.is_symlink():
                        is_folder = os.path.isdir(entry)
                    else:
                        is_folder = entry.is_dir(follow_symlinks=False)
                    if is_folder:
                        folders.append(path)
        except OSError:
            continue
    return found
