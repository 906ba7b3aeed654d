"""The files under a folder that match a pattern and that git would not ignore.

It does not ask git, which would run programs that an untrusted repository's configuration names.
"""

import asyncio
import os
import time
from collections.abc import AsyncGenerator, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pillion.policy.paths.globs import Glob
from pillion.policy.paths.wildcards import Wildcard

VERSION_CONTROL = (".git", ".hg", ".svn", ".jj")
_MAX_IGNORE_FILE_LENGTH = 100_000
_STINT = 0.02


@dataclass(frozen=True, slots=True)
class _Ignore:
    glob: Glob
    depth: int  # Of the folder that the pattern is relative to.
    floats: bool
    negated: bool

    def matches(self, parts: tuple[str, ...], is_folder: bool) -> bool:
        relative = parts[-1:] if self.floats else parts[self.depth :]
        return len(relative) in self.glob.depths(relative, is_folder=is_folder)


async def walk(top: Path, wanted: Wildcard) -> AsyncGenerator[list[str], None]:
    """Names relative to `top`, in batches. The thread works in short stints, since it cannot be cancelled."""
    steps = _steps(top, wanted)

    def stint() -> tuple[list[str], bool]:
        names, deadline = [], time.monotonic() + _STINT
        for name in steps:
            if name:
                names.append(name)
            if time.monotonic() > deadline:
                return names, True
        return names, False

    has_more = True
    while has_more:
        names, has_more = await asyncio.to_thread(stint)
        yield names


def repository_of(folder: Path) -> Path | None:
    return next((one for one in (folder, *folder.parents) if os.path.lexists(one / ".git")), None)


def _steps(top: Path, wanted: Wildcard) -> Iterator[str | None]:
    """One step for each entry, so that the caller can pause where nothing matches."""
    inherited: list[_Ignore] = []
    if repository := repository_of(top):
        inherited += _read(repository / ".git/info/exclude", repository)
        for folder in reversed(top.parents):
            if folder.is_relative_to(repository):
                inherited += _read(folder / ".gitignore", folder)
    waiting = [(top, inherited)]
    while waiting:
        folder, ignores = waiting.pop()
        ignores = ignores + _read(folder / ".gitignore", folder)
        yield None
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                parts = (*folder.parts, entry.name)
                relative = parts[len(top.parts) :]
                is_folder = entry.is_dir(follow_symlinks=False)
                fits = wanted.may_match_below(relative) if is_folder else wanted.matches(relative)
                if fits and entry.name not in VERSION_CONTROL and not _is_ignored(ignores, parts, is_folder):
                    if is_folder:
                        waiting.append((folder / entry.name, ignores))
                    elif os.path.isfile(entry):
                        yield "/".join(relative)
                yield None


def _is_ignored(ignores: list[_Ignore], parts: tuple[str, ...], is_folder: bool) -> bool:
    return next((not one.negated for one in reversed(ignores) if one.matches(parts, is_folder)), False)


def _read(file: Path, folder: Path) -> list[_Ignore]:
    text = ""
    if os.path.isfile(file) and not os.path.islink(file):
        with suppress(OSError), file.open(encoding="utf-8-sig", errors="surrogateescape") as stream:
            text = stream.read(_MAX_IGNORE_FILE_LENGTH)
    found = []
    for line in map(str.rstrip, text.split("\n")):
        pattern = line.removeprefix("!")
        if not line.startswith("#") and (segments := [segment for segment in pattern.split("/") if segment]):
            if segments[-1] == "**":
                segments.append("*")  # `a/**` ignores what is in `a`, and a later line may bring some of it back.
            glob = Glob.of(segments, folders_only=pattern.endswith("/"), ignore_case=False)
            floats = "/" not in pattern.rstrip("/")
            found.append(_Ignore(glob, len(folder.parts), floats, negated=line.startswith("!")))
    return found
