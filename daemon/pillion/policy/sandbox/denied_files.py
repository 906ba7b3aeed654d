"""Every file on the disk that deny rules cover, for a sandbox, which must be given them by name.

Checking each file of a large tree would take seconds. Instead, the walk carries the *remainder* of each pattern: the
segments that are still to be matched below the current folder. It enters only folders where a remainder can still
match, and asks the path policies only about a name that completes a pattern.
"""

import os
import re
import unicodedata
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from pillion.errors import PillionError
from pillion.policy.paths.globs import Glob
from pillion.policy.paths.identity import real_path_or_same
from pillion.policy.paths.path_policy import DenialKind, PathPolicy
from pillion.policy.settings import layers
from pillion.policy.settings.effective import EffectiveSettings

MAX_OUTSIDE = 20_000  # Entries that a `**` is followed through, outside the working directories.

_Remainder = tuple[re.Pattern[str] | None, ...]  # None is `**`.
# A remainder that never completes. It takes the walk through the whole workspace, since any folder may have settings.
_ANYWHERE: _Remainder = (None, re.compile(r"(?!)"))


@dataclass(slots=True)
class DeniedFiles:
    """The existing files that a sandboxed command must not read, and those that it must not write."""

    unreadable: set[Path] = field(default_factory=set)  # Real paths. A folder stands for all that is in it.
    unwritable: set[Path] = field(default_factory=set)
    is_whole: bool = True  # False if the walk stopped at `MAX_OUTSIDE`, so that some files may be missing.


def take_census(book: EffectiveSettings, working: Sequence[Path], more: Sequence[str] = ()) -> DeniedFiles:
    """Find the files that the session's deny rules cover, and those that the further deny rules in `more` cover.

    `working` are the working directories. This reads the disk, so callers keep it off the event loop.
    """
    return _Walk(book, working, more).run()


class _Walk:
    """One breadth-first search for denied files."""

    def __init__(self, effective: EffectiveSettings, working: Sequence[Path], more_rules: Sequence[str]) -> None:
        scopes = [replace(effective.scope, denied=(*effective.scope.denied, *more_rules))]
        self._read_policy = PathPolicy(effective.files, effective.root, scopes, "Read")
        self._edit_policy = PathPolicy(effective.files, effective.root, scopes, "Edit")
        self._root = str(effective.root)
        self._working_prefixes = tuple(f"{folder}/" for folder in working)
        self._denied = DeniedFiles()
        self._queue: deque[tuple[str, frozenset[_Remainder]]] = deque()
        self._seen: set[tuple[Path, frozenset[_Remainder]]] = set()  # By real path, since symlinks can form a loop.
        self._entries_outside = 0

    def run(self) -> DeniedFiles:
        starts: dict[str, set[_Remainder]] = {self._root: {_ANYWHERE}}
        for folder, glob in self._patterns():
            starts.setdefault(folder, set()).add(glob.segments)
        self._queue.extend((folder, frozenset(remainders)) for folder, remainders in starts.items())
        while self._queue:
            self._visit(*self._queue.popleft())
        return self._denied

    def _patterns(self, folder: Path | None = None) -> list[tuple[str, Glob]]:
        return [*self._read_policy.patterns(folder), *self._edit_policy.patterns(folder)]

    def _visit(self, folder: str, remainders: frozenset[_Remainder]) -> None:
        if _is_locked(folder):
            self._denied.unreadable.add(real_path_or_same(folder))
            return
        entries = _entries(folder)
        if _ANYWHERE in remainders and folder != self._root:
            settings_folders = [name for name, _ in entries if name in layers.SETTINGS_FOLDERS]
            if settings_folders:
                remainders |= self._add_folder_rules(folder, settings_folders)
        candidates, floating, matches_any = _prepare(remainders)
        if floating and not f"{folder}/".startswith(self._working_prefixes):
            self._entries_outside += len(entries)

        for name, is_folder in entries:
            nfc_name = name if name.isascii() else unicodedata.normalize("NFC", name)
            if matches_any(nfc_name):
                advanced = {remainder[1:] for remainder in candidates if remainder[0] and remainder[0].match(nfc_name)}
                self._follow_match(os.path.join(folder, name), advanced, floating, is_folder=is_folder)
            elif is_folder and floating:
                path = os.path.join(folder, name)
                if self._entries_outside <= MAX_OUTSIDE or _is_in_or_above(f"{path}/", self._working_prefixes):
                    self._queue.append((path, floating))
                else:
                    self._denied.is_whole = False

    def _add_folder_rules(self, folder: str, settings_folders: Sequence[str]) -> set[_Remainder]:
        """Take on the rules in a subfolder's own settings. Returns the patterns that start in that folder."""
        patterns = set(self._patterns(Path(folder)))
        starting_here = set()
        for start, glob in patterns:
            if start == folder:
                starting_here.add(glob.segments)
            else:
                self._queue.append((start, frozenset([glob.segments])))
        if patterns:  # Protect those settings, or one command could lift their rules for the next.
            for name in settings_folders:
                if Path(folder, name).exists():
                    self._denied.unwritable.add(real_path_or_same(Path(folder, name)))
        return starting_here

    def _follow_match(
        self, path: str, remainders: set[_Remainder], floating: frozenset[_Remainder], *, is_folder: bool
    ) -> None:
        """Handle an entry whose name matched a segment. `remainders` are what is left of the patterns that matched."""
        # A pattern is complete when nothing is left of it, or only `**`.
        completes_a_pattern = any(not any(remainder) for remainder in remainders)
        if completes_a_pattern:
            if self._record_if_denied(Path(path), self._read_policy, self._denied.unreadable):
                return  # Nothing inside an unreadable folder matters.
            self._record_if_denied(Path(path), self._edit_policy, self._denied.unwritable)
        onward = frozenset(remainder for remainder in remainders if remainder)
        if is_folder:  # A `**` does not follow symlinks, but a segment that matches one does.
            onward |= floating
        if onward and (is_folder or os.path.isdir(path)):
            key = (real_path_or_same(path), onward)
            if key not in self._seen:
                self._seen.add(key)
                self._queue.append((path, onward))

    @staticmethod
    def _record_if_denied(path: Path, policy: PathPolicy, denied: set[Path]) -> bool:
        denial = policy.denial(path) if os.path.exists(path) else None
        if not denial:
            return False
        if denial.ground is DenialKind.BROKEN:
            raise PillionError(f"{denial.reason}.")
        denied.add(real_path_or_same(path))
        return True


def _is_in_or_above(folder: str, working_prefixes: tuple[str, ...]) -> bool:
    return folder.startswith(working_prefixes) or any(prefix.startswith(folder) for prefix in working_prefixes)


def _is_locked(folder: str) -> bool:
    """Whether a folder cannot be listed although the user owns it.

    One command could hide a folder from this walk with `chmod`, and the next could open it again.
    """
    try:
        if os.access(folder, os.R_OK | os.X_OK):
            return False
        return os.path.isdir(folder) and os.stat(folder).st_uid == os.getuid()
    except OSError:
        return False


def _entries(folder: str) -> list[tuple[str, bool]]:
    """The name of each entry, and whether it is a folder. A symlink does not count as a folder."""
    if folder in ("/proc", "/sys"):
        return []
    try:
        with os.scandir(folder) as entries:
            return [(entry.name, entry.is_dir(follow_symlinks=False)) for entry in entries]
    except OSError:
        return []


class _Matcher(NamedTuple):
    """A set of remainders, prepared for matching the entries of a folder."""

    candidates: frozenset[_Remainder]  # Those whose first segment a name is matched against.
    floating: frozenset[_Remainder]  # Those that start with `**`, and so go on in every subfolder.
    matches_any: Callable[[str], object]  # One quick test of whether a name matches any candidate.


@lru_cache(maxsize=1024)
def _prepare(remainders: frozenset[_Remainder]) -> _Matcher:
    candidates = list(remainders)
    for remainder in candidates:  # The list grows as the loop runs.
        if remainder[0] is None:  # `**` may match no folders at all. At a pattern's end, it matches any name.
            candidates.append(remainder[1:] or (re.compile(""),))
    first_segments = set()
    for remainder in candidates:
        if segment := remainder[0]:
            flags = "i" if segment.flags & re.IGNORECASE else ""
            first_segments.add(f"(?{flags}:{segment.pattern})")
    return _Matcher(
        candidates=frozenset(candidates),
        floating=frozenset(remainder for remainder in candidates if remainder[0] is None),
        matches_any=re.compile("|".join(first_segments) or "(?!)").match,
    )
