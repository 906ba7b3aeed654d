"""The files whose text a shell command could print, by the analysis that the permission check uses.

The answer depends on no rule and no mode, so it can be stored and checked against rules that are added later.
"""

import functools
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pillion.errors import PillionError
from pillion.policy.paths.identity import spellings
from pillion.policy.shell.commands import file_accesses_of
from pillion.policy.shell.reach import printable_files
from pillion.policy.shell.script import Script
from pillion.policy.subject_paths import named_files


@dataclass(frozen=True, slots=True)
class Exposure:
    """The files that some text may quote, each by every name that it had at the time."""

    files: frozenset[str] = frozenset()
    # Files that rules denied before the command ran. It ran anyway, because it only mentions them or the user agreed.
    excused: frozenset[str] = frozenset()
    is_complete: bool = True  # False if the text could quote any other file as well.

    @property
    def unexcused(self) -> frozenset[str]:
        return self.files - self.excused

    def __or__(self, other: "Exposure") -> "Exposure":
        return Exposure(self.files | other.files, self.excused | other.excused, self.is_complete and other.is_complete)


def exposure_of(command: str, cwd: Path) -> Exposure:
    """What `command` could print if it ran now. This reads the disk, so callers keep it off the event loop."""
    names: set[str] = set()
    is_complete = True
    try:
        for path in named_files(command, [cwd], is_command=True):
            names.update(map(str, spellings(path)))
        for files in _printable(Script(command, cwd)):
            if files is None:
                is_complete = False
            else:
                names.update(_all_names(files))
    except (PillionError, OSError, ValueError):
        is_complete = False
    return Exposure(frozenset(names), is_complete=is_complete)


def _printable(script: Script) -> Iterator[list[Path] | None]:
    """The files that each path in the script could print, or None wherever they cannot be known."""
    if script.fault or script.doubt:
        yield None
    for step in script.steps:
        for folder in step.folders:
            for touch, word in file_accesses_of(step, folder):
                yield printable_files(touch, word, folder)


def _all_names(files: list[Path]) -> Iterator[str]:
    """Every name of each file. A search reaches thousands of files, so each folder is resolved only once."""
    folder_names = functools.cache(spellings)
    for file in files:
        if len(files) == 1 or os.path.islink(file):
            yield from map(str, spellings(file))
        else:
            for folder in folder_names(file.parent):
                yield os.path.join(folder, file.name)
