"""Every file on the disk that deny rules cover, for a sandbox, which must be given them by name.

Judging each file of a large tree would take seconds. So the walk carries what is left of each pattern, goes only where
one can still match, and asks the judges only about a name that completes one.
"""

import os
import re
import unicodedata
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

from pillion.errors import PillionError
from pillion.policy.paths.identity import real_path_or_same
from pillion.policy.paths.path_policy import DenialKind, PathPolicy
from pillion.policy.settings import layers
from pillion.policy.settings.effective import EffectiveSettings

MAX_OUTSIDE = 20_000  # Entries that a `**` is followed through, outside the working directories.

_Rest = tuple[re.Pattern[str] | None, ...]  # What is left of a pattern. None is `**`.
_ANYWHERE: _Rest = (None, re.compile(r"(?!)"))  # It keeps the walk going, since any folder may have settings.


@dataclass(slots=True)
class DeniedFiles:
    unreadable: set[Path] = field(default_factory=set)  # Real paths. A folder stands for all that is in it.
    unwritable: set[Path] = field(default_factory=set)
    is_whole: bool = True


def take_census(book: EffectiveSettings, working: Sequence[Path], more: Sequence[str] = ()) -> DeniedFiles:
    """`more` are further deny rules. It reads the disk, so callers keep it off the event loop."""
    scopes = [replace(book.scope, denied=(*book.scope.denied, *more))]
    judges = [PathPolicy(book.files, book.root, scopes, tool) for tool in ("Read", "Edit")]
    census, seen, outside = DeniedFiles(), set(), 0
    inside = tuple(f"{folder}/" for folder in working)
    starts: dict[str, set[_Rest]] = {str(book.root): {_ANYWHERE}}
    for folder, glob in (one for judge in judges for one in judge.patterns()):
        starts.setdefault(folder, set()).add(glob.segments)
    waiting = deque((folder, frozenset(rests)) for folder, rests in starts.items())
    while waiting:
        folder, rests = waiting.popleft()
        if _is_shut(folder):
            census.unreadable.add(_real(folder))
            continue
        entries = _entries(folder)
        if _ANYWHERE in rests and (names := [name for name, _ in entries if name in layers.SETTINGS_FOLDERS]):
            found = {one for judge in judges for one in judge.patterns(Path(folder)) if folder != str(book.root)}
            rests |= {glob.segments for start, glob in found if start == folder}
            waiting += [(start, frozenset([glob.segments])) for start, glob in found if start != folder]
            if found:  # Or a command could lift those rules for the next.
                census.unwritable.update(_real(Path(folder, name)) for name in names if Path(folder, name).exists())
        ahead, floating, any_match = _step(rests)
        if floating and not f"{folder}/".startswith(inside):
            outside += len(entries)
        for name, is_folder in entries:
            plain = name if name.isascii() else unicodedata.normalize("NFC", name)
            if not any_match(plain):
                if is_folder and floating:
                    path = os.path.join(folder, name)
                    if outside <= MAX_OUTSIDE or _is_on_the_way(f"{path}/", inside):
                        waiting.append((path, floating))
                    else:
                        census.is_whole = False
                continue
            path = os.path.join(folder, name)
            left = {rest[1:] for rest in ahead if rest[0] and rest[0].match(plain)}
            if any(not any(rest) for rest in left) and _judge(Path(path), judges, census):
                continue
            onward = frozenset(filter(None, left)) | (floating if is_folder else frozenset())
            if onward and (is_folder or os.path.isdir(path)) and (key := (_real(path), onward)) not in seen:
                seen.add(key)
                waiting.append((path, onward))
    return census


def _is_on_the_way(folder: str, working: tuple[str, ...]) -> bool:
    return folder.startswith(working) or any(one.startswith(folder) for one in working)


def _is_shut(folder: str) -> bool:
    """One command could shut a folder to this walk, and the next open it again."""
    try:
        return (
            not os.access(folder, os.R_OK | os.X_OK) and os.path.isdir(folder) and os.stat(folder).st_uid == os.getuid()
        )
    except OSError:
        return False


def _entries(folder: str) -> list[tuple[str, bool]]:
    if folder in ("/proc", "/sys"):
        return []
    try:
        with os.scandir(folder) as entries:
            return [(entry.name, entry.is_dir(follow_symlinks=False)) for entry in entries]
    except OSError:
        return []


def _judge(path: Path, judges: Iterable[PathPolicy], census: DeniedFiles) -> bool:
    """Returns whether it is unreadable, so that nothing in it matters."""
    for judge, found in zip(judges, (census.unreadable, census.unwritable), strict=True):
        if os.path.exists(path) and (denial := judge.denial(path)):
            if denial.ground is DenialKind.BROKEN:
                raise PillionError(f"{denial.reason}.")
            found.add(_real(path))
            return found is census.unreadable
    return False


@lru_cache(maxsize=1024)
def _step(rests: frozenset[_Rest]) -> tuple[frozenset[_Rest], frozenset[_Rest], Callable[[str], object]]:
    """What a name here is matched against, what goes on below whatever its name, and one test for any match."""
    ahead = list(rests)
    for rest in ahead:
        if rest[0] is None:
            ahead.append(rest[1:] or (re.compile(""),))
    firsts = {f"(?{'i' * bool(one.flags & re.IGNORECASE)}:{one.pattern})" for rest in ahead if (one := rest[0])}
    floating = frozenset(rest for rest in ahead if rest[0] is None)
    return frozenset(ahead), floating, re.compile("|".join(firsts) or "(?!)").match


def _real(path: Path | str) -> Path:
    return real_path_or_same(path)
