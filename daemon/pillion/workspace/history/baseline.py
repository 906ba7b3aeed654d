"""What a workspace's files held when they were last looked at. It blocks, so it is used from a thread.

No watcher is involved, since one can drop events in silence: each look compares everything.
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
    packed: bytes | None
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
    changes: list[Found]
    has_moved: bool = False  # Git's HEAD has.


class Baseline:
    """Clean tracked files are left to git's objects. The rest is held in memory, up to a bound."""

    def __init__(self, root: Path, scratch: Path, snapshot_bytes: int = SNAPSHOT_BYTES) -> None:
        self._root = root
        self._scratch = scratch
        self._snapshot_bytes = snapshot_bytes
        self._index: Index | None = None
        self.head = ""
        self._held: dict[str, Version | None] = {}
        self._tracked: dict[str, _Tracked] = {}
        self._hidden: set[str] = set()  # Tracked, but git has been told not to look at them.
        self._dirty: set[str] = set()
        self._once_private: set[str] = set()
        self._disk_names = DiskNames(root)
        self._room = 0
        self._looked_at = 0
        self.is_private: Callable[[Path], bool] = lambda _: False

    def close(self) -> None:
        if self._index:
            self._index.close()
        self._index, self._looked_at = None, 0

    def look(self, only: Collection[Path] | None = None) -> Look:
        """What has changed since the last look, in all files or in some."""
        if not self._looked_at:
            self._take()
            return Look([])
        if only is not None:
            names = {str(path.relative_to(self._root)) for path in only if path.is_relative_to(self._root)}
            found = self._compare({name for name in names if self._is_followed(name)})
            self._dirty.update(str(one.path.relative_to(self._root)) for one in found)
            return Look(found)
        began = time.time_ns()
        try:
            head, names = self._candidates()
        except NoGit:
            self._take()
            return Look([])
        if head == self.head:
            found, self._dirty = self._compare(names | self._held.keys()), names
            self._looked_at = began
            return Look(found)
        return self._after_a_move()

    def _is_followed(self, name: str) -> bool:
        if name in self._held or name in self._tracked or self._known_names_of([name]):
            return True
        try:
            return name in self._candidates()[1]  # It is new, and may be ignored.
        except NoGit:
            return False

    def _known_names_of(self, names: Collection[str]) -> dict[str, str]:
        new_names = [name for name in names if name not in self._held and name not in self._tracked]
        return self._disk_names.known_names_of(new_names, itertools.chain(self._held, self._tracked))

    def _after_a_move(self) -> Look:
        """A checkout's own changes are git's to undo. Only what it leaves uncommitted, or found so, is listed."""
        found = self._compare(self._dirty)
        with contextlib.suppress(NoGit):
            self._held = {}
            earlier, self._index = self._index, Index(self._root, self._scratch)
            if earlier:
                earlier.close()
            differences = self._index.differences()
            self._tracked = {
                name: _Tracked(self._tracked.get(name, _Tracked(0o644)).mode) for name in differences.tracked
            }
            found += self._compare((differences.tracked | differences.untracked) - self._dirty)
        self._take()
        return Look(found, has_moved=True)

    def _take(self) -> None:
        self.close()
        self._held, self._tracked, self._hidden, self._room, began = {}, {}, set(), self._snapshot_bytes, time.time_ns()
        try:
            self._index = Index(self._root, self._scratch)
            for name, is_hidden in self._index.tracked():
                with contextlib.suppress(OSError):
                    status = os.lstat(f"{self._root}/{name}")
                    self._tracked[name] = _Tracked(stat.S_IMODE(status.st_mode), Stamp.of(status).identity[:3])
                    self._hidden.update([name] * is_hidden)
            self.head, self._dirty = self._candidates()
        except NoGit:
            self.close()
            self.head, self._dirty = self._candidates()
        for name in sorted(self._dirty):
            self._hold(name, self._read(name, self._room))
        self._disk_names.start_over(self._tracked.keys() | self._held.keys())
        self._looked_at = began

    def _candidates(self) -> tuple[str, set[str]]:
        if self._index is None:
            return "", list_files(self._root)
        differences = self._index.differences()
        return differences.head, differences.tracked | differences.untracked | self._hidden

    def _compare(self, names: Collection[str]) -> list[Found]:
        known_names = self._known_names_of(names)
        stamps = {name: self._stamp(name) for name in sorted({known_names.get(name, name) for name in names})}
        # Renaming a folder leaves the stamps of its files as they were.
        renamed = {old for new, old in known_names.items() if new != self._disk_names.of(old)}
        moves = self._moves(stamps)
        changed = {}
        for name, stamp in stamps.items():
            held = self._held.get(name)
            if name in renamed or not (held and stamp and self._is_as_held(held, stamp)):
                if name in moves and (moves[name] in self._once_private or self.is_private(self._root / moves[name])):
                    self._once_private.add(name)
                changed[name] = self._read(name, limits.FILE_BYTES)
        earlier = self._from_git(
            [name for name in changed if name not in self._held and name in self._tracked], changed
        )
        befores = {name: self._held.get(name) or earlier.get(name) for name in changed}
        ignores_changed = any(name.endswith(".gitignore") and before for name, before in befores.items())
        found = []
        for name, now in changed.items():
            is_new = name not in self._held and name not in self._tracked and name not in moves
            self._hold(name, now)
            if is_new and now and now.stamp:
                modified, touched = (at < self._looked_at - _CLOCK_SLACK_NS for at in now.stamp.identity[2:])
                if touched:
                    continue  # It was there all along, and has only stopped being ignored.
                if modified or ignores_changed:  # Undoing would delete what may be the user's only copy.
                    now = Version(now.mode, None, "it may be older than this, and was ignored", now.stamp)
            if change := self._change(name, befores[name], now, moves.get(name)):
                found.append(change)
        return found

    def _change(self, name: str, before: Version | None, now: Version | None, moved_from: str | None) -> Found | None:
        """What has become of one file, under the name that the disk uses for it."""
        old_name = self._disk_names.of(name)
        new_name = self._disk_names.look_up(name) if now else old_name
        if before and new_name != old_name:
            return Found(self._root / new_name, before, now, respelled_from=self._root / old_name)
        if _alike(before, now):
            return None
        origin = self._root / self._disk_names.of(moved_from) if moved_from else None
        return Found(self._root / new_name, before, now, origin)

    def _moves(self, stamps: dict[str, Stamp | None]) -> dict[str, str]:
        """New names, and the name that each file had."""
        gone = {}
        for name in (name for name, stamp in stamps.items() if stamp is None):
            held, tracked = self._held.get(name), self._tracked.get(name)
            gone[held.stamp.identity[:3] if held and held.stamp else tracked.identity if tracked else ()] = name
        new = ((name, stamp) for name, stamp in stamps.items() if stamp and not self._held.get(name))
        return {
            name: gone[stamp.identity[:3]]
            for name, stamp in new
            if stamp.identity[:3] in gone and name not in self._tracked
        }

    def _is_as_held(self, held: Version, stamp: Stamp) -> bool:
        return held.stamp is not None and (
            held.stamp.vouches_for(stamp) or (held.packed is None and held.stamp == stamp)
        )

    def _stamp(self, name: str) -> Stamp | None:
        try:
            return Stamp.of(os.lstat(f"{self._root}/{name}"))
        except OSError:
            return None

    def _hold(self, name: str, version: Version | None) -> None:
        earlier = self._held.pop(name, None)
        self._room += len(earlier.packed or b"") if earlier else 0
        if version and len(version.packed or b"") > self._room:
            version = Version(version.mode, None, "it did not fit in the snapshot", version.stamp)
        self._room -= len(version.packed or b"") if version else 0
        if version or name in self._tracked:
            self._held[name] = version

    def _read(self, name: str, room: int, folder: Path | None = None) -> Version | None:
        path = (folder or self._root) / name
        try:
            status = path.lstat()
        except OSError:
            return None
        mode, stamp = stat.S_IMODE(status.st_mode), Stamp.of(status)
        if stat.S_ISDIR(status.st_mode):
            return None
        if not stat.S_ISREG(status.st_mode):
            return Version(mode, None, "it is not a regular file", stamp)
        if status.st_size > limits.FILE_BYTES:
            return Version(mode, None, f"it is larger than {limits.FILE_BYTES // limits.MB} MB", stamp)
        if room <= 0:
            return Version(mode, None, "it did not fit in the snapshot", stamp)
        if name in self._once_private or self.is_private(self._root / name):
            return Version(mode, None, _PRIVATE, stamp)
        try:
            return Version.of(path.read_bytes(), mode, stamp)
        except OSError as error:
            return Version(mode, None, str(error.strerror).lower(), stamp)

    def _from_git(self, names: list[str], now: dict[str, Version | None]) -> dict[str, Version]:
        found = {}
        with tempfile.TemporaryDirectory(dir=self._scratch) if names else contextlib.nullcontext("") as folder:
            allowed = {name for name in names if not self.is_private(self._root / name)}
            if self._index and allowed:
                with contextlib.suppress(NoGit):
                    self._index.check_out(allowed, Path(folder))
            for name in names:
                tracked, current = self._tracked[name], now[name]
                # Git does not see the user's own chmod, so only a change that it does see is the agent's.
                mode = current.mode if current and not (current.mode ^ tracked.mode) & stat.S_IXUSR else tracked.mode
                version = (
                    self._read(name, limits.FILE_BYTES, Path(folder))
                    if name in allowed
                    else Version(mode, None, _PRIVATE)
                )
                size = version.stamp.identity[1] if version and version.stamp else None
                if not version or (version.packed and tracked.identity and tracked.identity[1] != size):
                    version = Version(mode, None, "git does not have its exact earlier bytes")
                found[name] = Version(mode, version.packed, version.unknown)
        return found


def _alike(before: Version | None, after: Version | None) -> bool:
    if before is None or after is None:
        return before is after
    return before.packed is not None and (before.packed, before.mode) == (after.packed, after.mode)
