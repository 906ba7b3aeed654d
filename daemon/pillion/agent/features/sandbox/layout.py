"""What a confined command may do with each part of the disk."""

import enum
import os
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pillion import home
from pillion.errors import PillionError
from pillion.policy.paths.identity import real_path_or_same
from pillion.policy.paths.path_policy import WORKTREES
from pillion.policy.paths.protected import is_protected
from pillion.policy.paths.sensitive import is_secret
from pillion.policy.sandbox.denied_files import take_census
from pillion.policy.sandbox.settings import SandboxSettings
from pillion.policy.settings import layers
from pillion.policy.settings.effective import EffectiveSettings

MAX_PLACES = 1000
_DECIDING_FOR_GIT = ("hooks", "config", "config.worktree", "commondir", "gitdir", "info/attributes")


class Right(enum.Enum):
    WRITE = enum.auto()
    READ = enum.auto()
    NONE = enum.auto()


@dataclass(frozen=True, slots=True)
class Layout:
    places: Mapping[Path, Right]  # Real paths, outermost first. Each holds for all below it. Elsewhere it is READ.
    is_whole: bool  # Whether every denied file was found.


def lay_out(confinement: SandboxSettings, scratch: Path, environment: Mapping[str, str]) -> Layout:
    """It reads the disk, so callers keep it off the event loop."""
    book, working = confinement.book, confinement.book.working_folders()
    unreadable = confinement.listed("filesystem.denyRead", "credentials.files")
    unwritable = confinement.listed("filesystem.denyWrite")
    wild = [
        f"{tool}(/{one})" for tool, all in (("Read", unreadable), ("Edit", unwritable)) for one in all if "*" in one
    ]
    census = take_census(book, working, wild)
    trees = checkouts(book)
    writable = _real([*trees, *confinement.listed("filesystem.allowWrite"), scratch, *_shared_git_folders(book.root)])
    protected = _real(_protected(book, writable))

    # Here the innermost wins, so a workspace stays open in a home that is not. At one path the last wins.
    wanted = dict.fromkeys(_real([*unreadable, *_secrets_at_home(environment)]), Right.NONE)
    wanted |= dict.fromkeys(writable, Right.WRITE)
    for path in sorted(_real([*confinement.listed("filesystem.allowRead"), sys.base_prefix])):
        if right_at(wanted, path) is Right.NONE:
            wanted[path] = Right.WRITE if any(map(path.is_relative_to, writable)) else Right.READ
    wanted |= {path: Right.READ for path in protected if right_at(wanted, path) is Right.WRITE}
    # Nothing reopens these.
    frozen = census.unwritable | _real(unwritable)
    for path in {*frozen, *(path for path in wanted if not frozen.isdisjoint(path.parents))}:
        if right_at(wanted, path) is Right.WRITE:
            wanted[path] = Right.READ
    sealed = census.unreadable | _real(_own(book, environment))
    wanted = {path: right for path, right in wanted.items() if sealed.isdisjoint(path.parents)}
    return Layout(_needed(wanted | dict.fromkeys(sealed, Right.NONE)), census.is_whole)


def right_at(places: Mapping[Path, Right], path: Path) -> Right:
    return next((places[one] for one in (path, *path.parents) if one in places), Right.READ)


def checkouts(book: EffectiveSettings) -> list[Path]:
    """Where a set-up is read: the working directories, those above the start, and the agent's worktrees."""
    made = [one for one in _children(book.root / WORKTREES) if real_path_or_same(one) == one]
    between = [one for one in real_path_or_same(book.start).parents if one.is_relative_to(book.root)]
    return list(dict.fromkeys([*book.working_folders(), *between, *made]))


def _needed(wanted: Mapping[Path, Right]) -> dict[Path, Right]:
    places: dict[Path, Right] = {}
    for path in sorted(wanted):
        if (around := right_at(places, path)) is wanted[path]:
            continue
        # A mount point cannot be renamed. Any other folder could be, and take a file out from under its rule.
        for folder in reversed(path.parents) if around is Right.WRITE else ():
            if right_at(places, folder) is Right.WRITE:
                places[folder] = Right.WRITE
        places[path] = wanted[path]
    if len(places) > MAX_PLACES:
        raise PillionError(
            f"the sandbox can guard {MAX_PLACES:,} paths, and the deny rules make {len(places):,}. "
            "Deny folders in place of the files in them."
        )
    return places


def _protected(book: EffectiveSettings, writable: Iterable[Path]) -> Iterator[Path]:
    for top in writable:
        yield from (one for one in _children(top) if is_protected(Path("/", one.name)) and not _is_git_folder(one))
        folders = [one for one in (top, top / ".git") if _is_git_folder(one)]
        for folder in folders:
            yield from (folder / name for name in _DECIDING_FOR_GIT)
            folders += [*_children(folder / "worktrees"), *_submodules(folder / "modules")]
    yield from (layer.source for layer in book.layers if isinstance(layer.source, Path))
    yield from filter(None, (book.scope.claude_folder, layers.MANAGED_FOLDER, Path.home() / ".config/git"))


def _is_git_folder(path: Path) -> bool:
    return path.name == ".git" and os.path.isdir(path)


def _submodules(folder: Path) -> Iterator[Path]:
    for one in _children(folder):
        if not one.is_symlink():
            yield from [one] if os.path.exists(one / "HEAD") else _submodules(one)


def _shared_git_folders(root: Path) -> Iterator[Path]:
    """A linked worktree commits to its main checkout's folder. That must name it back, or a file could claim any."""
    with suppress(OSError, ValueError):
        own = real_path_or_same(layers.pointed_to(root / ".git", "gitdir:"))
        is_named_back = real_path_or_same(layers.pointed_to(own / "gitdir")) == root / ".git"
        if is_named_back and own.parent.name == "worktrees" and _is_git_folder(own.parent.parent):
            yield own.parent.parent


def _own(book: EffectiveSettings, environment: Mapping[str, str]) -> Iterator[Path | str]:
    """Our socket and keys, and the files that give agents their tokens."""
    yield from (home.state_folder(), home.config_folder(), os.path.dirname(home.socket_file()))
    for folder in filter(None, {book.scope.claude_folder, Path(home.claude_folder()), Path.home() / ".claude"}):
        yield from (folder / "ide", folder / ".credentials.json", folder / ".claude.json")
    for temporary in {environment.get("TMPDIR") or "/tmp", tempfile.gettempdir()}:
        yield from (Path(temporary, "gemini/ide"), Path(temporary, f"gemini-ide-{os.getuid()}"))


def _secrets_at_home(environment: Mapping[str, str]) -> Iterator[Path]:
    return (one for one in _children(Path(environment.get("HOME") or Path.home())) if is_secret(Path(one.name)))


def _children(folder: Path) -> list[Path]:
    try:
        return list(folder.iterdir())
    except OSError:
        return []


def _real(paths: Iterable[Path | str]) -> set[Path]:
    """Only those that exist, since mounting over any other would create it in the real folder."""
    return {real_path_or_same(path) for path in paths if os.path.exists(path)}
