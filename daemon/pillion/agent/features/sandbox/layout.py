"""Works out which paths a confined command may write, only read, or not open at all."""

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
# The files in a git folder that decide which programs git runs, directly or by naming another git folder.
_GIT_CONTROL_FILES = ("hooks", "config", "config.worktree", "commondir", "gitdir", "info/attributes")


class Right(enum.Enum):
    """What a command may do with a path. WRITE includes reading."""

    WRITE = enum.auto()
    READ = enum.auto()
    NONE = enum.auto()


@dataclass(frozen=True, slots=True)
class Layout:
    """The rights of one command on the whole file system.

    `places` holds real paths, outermost first. A right applies to everything below its path, down to the next entry.
    A path under no entry may be read.
    """

    places: Mapping[Path, Right]
    is_whole: bool  # Whether the search for denied files was complete.


def lay_out(settings: SandboxSettings, scratch: Path, environment: Mapping[str, str]) -> Layout:
    """The layout for a command whose temporary folder is `scratch`. This reads the disk, so call it in a thread."""
    effective = settings.book
    working = effective.working_folders()
    unreadable = settings.listed("filesystem.denyRead", "credentials.files")
    unwritable = settings.listed("filesystem.denyWrite")
    wildcard_rules = [f"Read(/{pattern})" for pattern in unreadable if "*" in pattern]
    wildcard_rules += [f"Edit(/{pattern})" for pattern in unwritable if "*" in pattern]
    denied = take_census(effective, working, wildcard_rules)
    trees = checkouts(effective)
    writable = _existing(
        [*trees, *settings.listed("filesystem.allowWrite"), scratch, *_shared_git_folders(effective.root)]
    )
    protected = _existing(_protected(effective, writable))

    # In these steps the innermost path wins, so a workspace stays open inside a home folder that is hidden. For one and
    # the same path, the later step wins.
    wanted = dict.fromkeys(_existing([*unreadable, *_secrets_at_home(environment)]), Right.NONE)
    wanted |= dict.fromkeys(writable, Right.WRITE)
    for path in sorted(_existing([*settings.listed("filesystem.allowRead"), sys.base_prefix])):
        if right_at(wanted, path) is Right.NONE:
            wanted[path] = Right.WRITE if any(map(path.is_relative_to, writable)) else Right.READ
    wanted |= {path: Right.READ for path in protected if right_at(wanted, path) is Right.WRITE}

    # What is denied from here on stays denied all the way down, whatever an inner path was given above.
    frozen = denied.unwritable | _existing(unwritable)
    below_frozen = [path for path in wanted if not frozen.isdisjoint(path.parents)]
    for path in {*frozen, *below_frozen}:
        if right_at(wanted, path) is Right.WRITE:
            wanted[path] = Right.READ
    sealed = denied.unreadable | _existing(_private_paths(effective, environment))
    wanted = {path: right for path, right in wanted.items() if sealed.isdisjoint(path.parents)}
    return Layout(_mount_points(wanted | dict.fromkeys(sealed, Right.NONE)), denied.is_whole)


def right_at(places: Mapping[Path, Right], path: Path) -> Right:
    """The right that the innermost entry at or above `path` gives."""
    for candidate in (path, *path.parents):
        if candidate in places:
            return places[candidate]
    return Right.READ


def checkouts(effective: EffectiveSettings) -> list[Path]:
    """The folders from which project configuration is read.

    These are the working directories, the project's folders above the one where the session started, and the agent's
    worktrees.
    """
    worktrees = [folder for folder in _children(effective.root / WORKTREES) if real_path_or_same(folder) == folder]
    above_start = [
        folder for folder in real_path_or_same(effective.start).parents if folder.is_relative_to(effective.root)
    ]
    return list(dict.fromkeys([*effective.working_folders(), *above_start, *worktrees]))


def _mount_points(wanted: Mapping[Path, Right]) -> dict[Path, Right]:
    """The entries that need a mount: those that differ from their surroundings, and the writable folders above them."""
    places: dict[Path, Right] = {}
    for path in sorted(wanted):
        surrounding = right_at(places, path)
        if surrounding is wanted[path]:
            continue
        if surrounding is Right.WRITE:
            # A mount point cannot be renamed. Any other folder could be, and take a file out from under its rule.
            for folder in reversed(path.parents):
                if right_at(places, folder) is Right.WRITE:
                    places[folder] = Right.WRITE
        places[path] = wanted[path]
    if len(places) > MAX_PLACES:
        raise PillionError(
            f"the sandbox can guard {MAX_PLACES:,} paths, and the deny rules make {len(places):,}. "
            "Deny folders in place of the files in them."
        )
    return places


def _protected(effective: EffectiveSettings, writable: Iterable[Path]) -> Iterator[Path]:
    """The paths that stay read-only inside writable folders, since settings or programs are loaded from them."""
    for top in writable:
        for child in _children(top):
            if is_protected(Path("/", child.name)) and not _is_git_folder(child):
                yield child
        # A git folder stays writable so that commands can commit, apart from its control files.
        git_folders = [folder for folder in (top, top / ".git") if _is_git_folder(folder)]
        while git_folders:
            folder = git_folders.pop(0)
            yield from (folder / name for name in _GIT_CONTROL_FILES)
            git_folders += [*_children(folder / "worktrees"), *_submodules(folder / "modules")]
    yield from (layer.source for layer in effective.layers if isinstance(layer.source, Path))
    for config_folder in (effective.scope.claude_folder, layers.MANAGED_FOLDER, Path.home() / ".config/git"):
        if config_folder:
            yield config_folder


def _is_git_folder(path: Path) -> bool:
    return path.name == ".git" and os.path.isdir(path)


def _submodules(folder: Path) -> Iterator[Path]:
    """The git folders of submodules, which lie at any depth below a git folder's `modules`."""
    for child in _children(folder):
        if child.is_symlink():
            continue
        if os.path.exists(child / "HEAD"):
            yield child
        else:
            yield from _submodules(child)


def _shared_git_folders(root: Path) -> Iterator[Path]:
    """The main checkout's git folder, if `root` is a linked worktree, since commits are written there.

    That folder must point back to the worktree. Otherwise a `.git` file could make any folder writable.
    """
    with suppress(OSError, ValueError):
        git_folder = real_path_or_same(layers.pointed_to(root / ".git", "gitdir:"))
        is_named_back = real_path_or_same(layers.pointed_to(git_folder / "gitdir")) == root / ".git"
        if is_named_back and git_folder.parent.name == "worktrees" and _is_git_folder(git_folder.parent.parent):
            yield git_folder.parent.parent


def _private_paths(effective: EffectiveSettings, environment: Mapping[str, str]) -> Iterator[Path | str]:
    """The daemon's socket and keys, and the files that give other agents their tokens."""
    yield from (home.state_folder(), home.config_folder(), os.path.dirname(home.socket_file()))
    for folder in filter(None, {effective.scope.claude_folder, Path(home.claude_folder()), Path.home() / ".claude"}):
        yield from (folder / "ide", folder / ".credentials.json", folder / ".claude.json")
    for temporary in {environment.get("TMPDIR") or "/tmp", tempfile.gettempdir()}:
        yield from (Path(temporary, "gemini/ide"), Path(temporary, f"gemini-ide-{os.getuid()}"))


def _secrets_at_home(environment: Mapping[str, str]) -> list[Path]:
    home_folder = Path(environment.get("HOME") or Path.home())
    return [child for child in _children(home_folder) if is_secret(Path(child.name))]


def _children(folder: Path) -> list[Path]:
    try:
        return list(folder.iterdir())
    except OSError:
        return []


def _existing(paths: Iterable[Path | str]) -> set[Path]:
    """The real paths of those that exist. Mounting over any other path would create it in the real folder."""
    return {real_path_or_same(path) for path in paths if os.path.exists(path)}
