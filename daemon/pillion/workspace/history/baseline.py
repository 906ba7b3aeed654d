"""The baseline: a snapshot of what a workspace's files held when they were last looked at.

No watcher is involved, since one can drop events in silence: each look compares everything. A look blocks, so it is
run in a thread. A file's *name* is its path relative to the workspace's root.
"""

import contextlib
import itertools
import os
import stat
import tempfile
import time
import zlib
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

from pillion import limits
from pillion.files import Stamp
from pillion.policy.paths.walk import list_files
from pillion.workspace.history.git import Index, NoGit
from pillion.workspace.history.names import DiskNames

SNAPSHOT_BYTES = 64 * limits.MB
_PRIVATE = "a secret or denied file is never copied"
_CLOCK_SLACK_NS = 50_000_000


@dataclass(frozen=True, slots=True)
class Version:
    """A file at one moment."""

    mode: int
    packed: bytes | None  # Its bytes, compressed, or None if they were not kept.
    unknown: str = ""  # Why its bytes were not kept.
    stamp: Stamp | None = None

    @classmethod
    def of(cls, data: bytes, mode: int, stamp: Stamp | None = None) -> "Version":
        return cls(mode, zlib.compress(data, 1), stamp=stamp)

    @property
    def data(self) -> bytes | None:
        return None if self.packed is None else zlib.decompress(self.packed)


@dataclass(frozen=True, slots=True)
class Found:
    """A change to one file. `before` is None for a new file, and `after` for a deleted one."""

    path: Path
    before: Version | None
    after: Version | None
    moved_from: Path | None = None
    respelled_from: Path | None = None  # Its earlier name, if that differed only in letter case or Unicode form.


@dataclass(frozen=True, slots=True)
class _Tracked:
    """What git does not know of a clean file. Its size tells whether git can give its very bytes back."""

    mode: int
    identity: tuple[int, ...] = ()  # Inode, size and mtime, which a rename keeps.


@dataclass(frozen=True, slots=True)
class Look:
    """The result of one look."""

    changes: list[Found]
    has_moved: bool = False  # Whether git's HEAD has moved since the last look.


class Baseline:
    """The snapshot. Clean tracked files are left to git's objects, and the rest are held in memory, up to a bound."""

    def __init__(self, root: Path, scratch: Path, snapshot_bytes: int = SNAPSHOT_BYTES) -> None:
        self._root = root
        self._scratch = scratch
        self._snapshot_bytes = snapshot_bytes
        self._index: Index | None = None
        self.head = ""
        self._held: dict[str, Version | None] = {}  # None for a tracked file that has been deleted.
        self._tracked: dict[str, _Tracked] = {}
        self._hidden: set[str] = set()  # Tracked, but git has been told not to look at them.
        self._dirty: set[str] = set()  # The files that may have differed from git's at the last look.
        self._once_private: set[str] = set()  # Private files that have been renamed, under their new names.
        self._disk_names = DiskNames(root)
        self._room = 0  # How many more bytes may be held.
        self._looked_at = 0  # When the last look at all files began, in nanoseconds. 0 if there is no snapshot.
        self.is_private: Callable[[Path], bool] = lambda _: False

    def close(self) -> None:
        if self._index:
            self._index.close()
        self._index = None
        self._looked_at = 0

    def look(self, only: Collection[Path] | None = None) -> Look:
        """Find what has changed since the last look, in all files or in some, and bring the snapshot up to date."""
        if not self._looked_at:
            self._take_snapshot()
            return Look([])
        if only is not None:
            names = {str(path.relative_to(self._root)) for path in only if path.is_relative_to(self._root)}
            changes = self._compare({name for name in names if self._is_followed(name)})
            self._dirty.update(str(found.path.relative_to(self._root)) for found in changes)
            return Look(changes)
        began = time.time_ns()
        try:
            head, names = self._candidates()
        except NoGit:
            self._take_snapshot()
            return Look([])
        if head != self.head:
            return self._look_after_head_moved()
        changes = self._compare(names | self._held.keys())
        self._dirty = names
        self._looked_at = began
        return Look(changes)

    def _is_followed(self, name: str) -> bool:
        """Whether the file belongs in the snapshot, which an ignored file does not."""
        if name in self._held or name in self._tracked or self._known_names_of([name]):
            return True
        try:
            _, candidates = self._candidates()
        except NoGit:
            return False
        return name in candidates

    def _known_names_of(self, names: Collection[str]) -> dict[str, str]:
        new_names = [name for name in names if name not in self._held and name not in self._tracked]
        return self._disk_names.known_names_of(new_names, itertools.chain(self._held, self._tracked))

    def _look_after_head_moved(self) -> Look:
        """List only the files that were uncommitted before the move, or are so after it.

        A checkout's own changes are git's to undo.
        """
        changes = self._compare(self._dirty)
        with contextlib.suppress(NoGit):
            self._held = {}
            earlier_index = self._index
            self._index = Index(self._root, self._scratch)
            if earlier_index:
                earlier_index.close()
            differences = self._index.differences()
            self._tracked = {
                name: _Tracked(self._tracked[name].mode if name in self._tracked else 0o644)
                for name in differences.tracked
            }
            changes += self._compare((differences.tracked | differences.untracked) - self._dirty)
        self._take_snapshot()
        return Look(changes, has_moved=True)

    def _take_snapshot(self) -> None:
        self.close()
        self._held = {}
        self._tracked = {}
        self._hidden = set()
        self._room = self._snapshot_bytes
        began = time.time_ns()
        try:
            self._index = Index(self._root, self._scratch)
            for name, is_hidden in self._index.tracked():
                with contextlib.suppress(OSError):
                    status = os.lstat(f"{self._root}/{name}")
                    self._tracked[name] = _Tracked(stat.S_IMODE(status.st_mode), _rename_identity(Stamp.of(status)))
                    if is_hidden:
                        self._hidden.add(name)
            self.head, self._dirty = self._candidates()
        except NoGit:
            self.close()
            self.head, self._dirty = self._candidates()
        for name in sorted(self._dirty):
            self._hold(name, self._read(name, self._room))
        self._disk_names.start_over(self._tracked.keys() | self._held.keys())
        self._looked_at = began

    def _candidates(self) -> tuple[str, set[str]]:
        """Git's HEAD, and the files that may differ from git's. Without git, that is every file that is not ignored."""
        if self._index is None:
            return "", list_files(self._root)
        differences = self._index.differences()
        return differences.head, differences.tracked | differences.untracked | self._hidden

    def _compare(self, names: Collection[str]) -> list[Found]:
        """Compare these files with the snapshot, and hold the present version of each that has changed."""
        known_names = self._known_names_of(names)
        snapshot_names = sorted({known_names.get(name, name) for name in names})
        stamps = {name: self._stamp(name) for name in snapshot_names}
        # Respelling a folder leaves the stamps of its files as they were.
        respelled = {old for new, old in known_names.items() if new != self._disk_names.of(old)}
        moves = self._moves(stamps)
        afters = {}
        for name, stamp in stamps.items():
            if name not in respelled and _is_unchanged(self._held.get(name), stamp):
                continue
            if name in moves and self._must_not_copy(moves[name]):
                self._once_private.add(name)
            afters[name] = self._read(name, limits.FILE_BYTES)
        only_in_git = [name for name in afters if name not in self._held and name in self._tracked]
        from_git = self._from_git(only_in_git, afters)
        befores = {name: self._held.get(name) or from_git.get(name) for name in afters}
        ignores_changed = any(name.endswith(".gitignore") and before for name, before in befores.items())
        changes = []
        for name, after in afters.items():
            is_new = name not in self._held and name not in self._tracked and name not in moves
            self._hold(name, after)
            if is_new and after and after.stamp:
                _, _, mtime, ctime = after.stamp.identity
                last_look = self._looked_at - _CLOCK_SLACK_NS
                if ctime < last_look:
                    continue  # The file was there all along, and has only stopped being ignored.
                if mtime < last_look or ignores_changed:  # Undoing would delete what may be the user's only copy.
                    after = Version(after.mode, None, "it may be older than this, and was ignored", after.stamp)
            if change := self._change(name, befores[name], after, moves.get(name)):
                changes.append(change)
        return changes

    def _change(self, name: str, before: Version | None, after: Version | None, moved_from: str | None) -> Found | None:
        """What has become of one file, under the name that the disk uses for it."""
        old_name = self._disk_names.of(name)
        new_name = self._disk_names.look_up(name) if after else old_name
        if before and new_name != old_name:
            return Found(self._root / new_name, before, after, respelled_from=self._root / old_name)
        if _are_known_equal(before, after):
            return None
        old_path = self._root / self._disk_names.of(moved_from) if moved_from else None
        return Found(self._root / new_name, before, after, moved_from=old_path)

    def _moves(self, stamps: dict[str, Stamp | None]) -> dict[str, str]:
        """The new name of each file that was renamed, and the name that it had."""
        gone: dict[tuple[int, ...], str] = {}
        for name, stamp in stamps.items():
            if stamp is not None:
                continue
            held = self._held.get(name)
            if held and held.stamp:
                gone[_rename_identity(held.stamp)] = name
            elif name in self._tracked:
                gone[self._tracked[name].identity] = name
        moves = {}
        for name, stamp in stamps.items():
            is_new = not self._held.get(name) and name not in self._tracked
            if stamp and is_new and _rename_identity(stamp) in gone:
                moves[name] = gone[_rename_identity(stamp)]
        return moves

    def _must_not_copy(self, name: str) -> bool:
        return name in self._once_private or self.is_private(self._root / name)

    def _stamp(self, name: str) -> Stamp | None:
        try:
            return Stamp.of(os.lstat(f"{self._root}/{name}"))
        except OSError:
            return None

    def _hold(self, name: str, version: Version | None) -> None:
        """Put a version in the snapshot, without its bytes if there is no room for them."""
        self._room += _packed_size(self._held.pop(name, None))
        if version and _packed_size(version) > self._room:
            version = Version(version.mode, None, "it did not fit in the snapshot", version.stamp)
        self._room -= _packed_size(version)
        if version or name in self._tracked:
            self._held[name] = version

    def _read(self, name: str, room: int, folder: Path | None = None) -> Version | None:
        """The file as it is now in the workspace, or else in `folder`. None if there is no such file."""
        path = (folder or self._root) / name
        try:
            status = path.lstat()
        except OSError:
            return None
        mode = stat.S_IMODE(status.st_mode)
        stamp = Stamp.of(status)
        if stat.S_ISDIR(status.st_mode):
            return None
        if not stat.S_ISREG(status.st_mode):
            return Version(mode, None, "it is not a regular file", stamp)
        if status.st_size > limits.FILE_BYTES:
            return Version(mode, None, f"it is larger than {limits.FILE_BYTES // limits.MB} MB", stamp)
        if room <= 0:
            return Version(mode, None, "it did not fit in the snapshot", stamp)
        if self._must_not_copy(name):
            return Version(mode, None, _PRIVATE, stamp)
        try:
            return Version.of(path.read_bytes(), mode, stamp)
        except OSError as error:
            return Version(mode, None, str(error.strerror).lower(), stamp)

    def _from_git(self, names: list[str], afters: dict[str, Version | None]) -> dict[str, Version]:
        """The earlier versions of tracked files that were clean, checked out from git into a temporary folder."""
        if not names:
            return {}
        with tempfile.TemporaryDirectory(dir=self._scratch) as folder:
            allowed = {name for name in names if not self.is_private(self._root / name)}
            if self._index and allowed:
                with contextlib.suppress(NoGit):
                    self._index.check_out(allowed, Path(folder))
            versions = {}
            for name in names:
                tracked = self._tracked[name]
                mode = _earlier_mode(tracked, afters[name])
                if name not in allowed:
                    versions[name] = Version(mode, None, _PRIVATE)
                    continue
                checked_out = self._read(name, limits.FILE_BYTES, Path(folder))
                if checked_out is None or _has_other_size(checked_out, tracked):
                    versions[name] = Version(mode, None, "git does not have its exact earlier bytes")
                else:
                    versions[name] = Version(mode, checked_out.packed, checked_out.unknown)
            return versions


def _earlier_mode(tracked: _Tracked, after: Version | None) -> int:
    """The mode to restore. Git does not see the user's own chmod, so only a change that it does see is the agent's."""
    if after and (after.mode & stat.S_IXUSR) == (tracked.mode & stat.S_IXUSR):
        return after.mode
    return tracked.mode


def _has_other_size(checked_out: Version, tracked: _Tracked) -> bool:
    """Whether git has given back another number of bytes than the file had, as a change of line endings would."""
    if not checked_out.packed or not checked_out.stamp or not tracked.identity:
        return False
    return checked_out.stamp.identity[1] != tracked.identity[1]


def _rename_identity(stamp: Stamp) -> tuple[int, ...]:
    """The inode, size and mtime, which a rename keeps."""
    return stamp.identity[:3]


def _packed_size(version: Version | None) -> int:
    return len(version.packed) if version and version.packed else 0


def _is_unchanged(held: Version | None, stamp: Stamp | None) -> bool:
    """Whether a file need not be read again. If its bytes were not kept, an equal stamp is all there is to go by."""
    if held is None or held.stamp is None or stamp is None:
        return False
    return held.stamp.vouches_for(stamp) or (held.packed is None and held.stamp == stamp)


def _are_known_equal(before: Version | None, after: Version | None) -> bool:
    if before is None or after is None:
        return before is after
    return before.packed is not None and (before.packed, before.mode) == (after.packed, after.mode)
