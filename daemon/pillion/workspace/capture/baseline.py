"""What a workspace's files held when they were last looked at. It blocks, so it is used from a thread.

No watcher is involved, since one can drop events in silence: each look compares everything.
"""

import contextlib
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
from pillion.workspace.capture.git import Index, NoGit
from pillion.workspace.capture.walk import walk

SNAPSHOT_BYTES = 64 * limits.MB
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
        self._modes: dict[str, int] = {}  # Of every tracked file, since git knows only whether it is executable.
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
            return Look(self._compare({name for name in names if self._is_followed(name)}))
        began = time.time_ns()
        try:
            head, names = self._candidates()
        except NoGit:
            self._take()
            return Look([])
        if head == self.head:
            found = self._compare(names | self._held.keys())
            self._looked_at = began
            return Look(found)
        return self._after_a_move(names)

    def _is_followed(self, name: str) -> bool:
        if name in self._held or name in self._modes:
            return True
        try:
            return name in self._candidates()[1]  # It is new, and may be ignored.
        except NoGit:
            return False

    def _after_a_move(self, names: set[str]) -> Look:
        """A checkout's own changes are git's to undo. Only what it leaves uncommitted, or found so, is listed."""
        was_dirty = set(self._held)
        try:
            fresh = Index(self._root, self._scratch)
            with contextlib.closing(fresh):
                differences = fresh.differences()
            found = self._compare(was_dirty | (names & (differences.tracked | differences.untracked)))
        except NoGit:
            found = []
        self._take()
        return Look(found, has_moved=True)

    def _take(self) -> None:
        self.close()
        self._held, self._modes, self._room, began = {}, {}, self._snapshot_bytes, time.time_ns()
        try:
            self._index = Index(self._root, self._scratch)
            self.head, names = self._candidates()
            for name in self._index.tracked():
                with contextlib.suppress(OSError):
                    self._modes[name] = os.lstat(f"{self._root}/{name}").st_mode
        except NoGit:
            self.close()
            self.head, names = self._candidates()
        for name in sorted(names):
            self._hold(name, self._read(name, self._room))
        self._looked_at = began

    def _candidates(self) -> tuple[str, set[str]]:
        if self._index is None:
            return "", walk(self._root)
        differences = self._index.differences()
        return differences.head, differences.tracked | differences.untracked

    def _compare(self, names: Collection[str]) -> list[Found]:
        changed = {}
        for name in sorted(names):
            held = self._held.get(name)
            if held and held.stamp and (stamp := self._stamp(name)) and self._is_as_held(held, stamp):
                continue
            now = self._read(name, limits.FILE_BYTES)
            is_new = name not in self._held and name not in self._modes
            if is_new and now and now.stamp and now.stamp.identity[3] < self._looked_at - _CLOCK_SLACK_NS:
                self._hold(name, now)  # It was there all along, and has only stopped being ignored.
            else:
                changed[name] = now
        earlier = self._from_git([name for name in changed if name not in self._held and name in self._modes])
        found = []
        for name, now in changed.items():
            before = self._held.get(name) or earlier.get(name)
            self._hold(name, now)
            if not _alike(before, now):
                found.append(Found(self._root / name, before, now))
        return found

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
        if version or name in self._modes:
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
        if self.is_private(self._root / name):
            return Version(mode, None, "a secret or denied file is never copied", stamp)
        try:
            return Version.of(path.read_bytes(), mode, stamp)
        except OSError as error:
            return Version(mode, None, str(error.strerror).lower(), stamp)

    def _from_git(self, names: list[str]) -> dict[str, Version]:
        found = {
            name: Version(stat.S_IMODE(self._modes[name]), None, "git cannot give its earlier bytes") for name in names
        }
        if self._index and (allowed := [name for name in names if not self.is_private(self._root / name)]):
            with tempfile.TemporaryDirectory(dir=self._scratch) as folder:
                with contextlib.suppress(NoGit):
                    self._index.check_out(allowed, Path(folder))
                for name in allowed:
                    if version := self._read(name, limits.FILE_BYTES, Path(folder)):
                        found[name] = Version(found[name].mode, version.packed, version.unknown)
        return found


def _alike(before: Version | None, after: Version | None) -> bool:
    if before is None or after is None:
        return before is after
    return before.packed is not None and (before.packed, before.mode) == (after.packed, after.mode)
