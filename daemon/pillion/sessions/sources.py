"""Which files an event's text came from, so that a rule which is added later can still withhold that text.

An event's `paths` hold every name that each file had when it was read. A command can reach thousands of files, so
those go in a *source list*: a file in the state folder, whose own path stands for them in `paths`. A saved copy of a
long result has a source list too.
"""

import asyncio
import contextlib
import hashlib
import json
import shutil
import zlib
from collections.abc import Iterable
from pathlib import Path

from pillion import home
from pillion.errors import PillionError
from pillion.files import write_atomically
from pillion.policy.paths.identity import real_path, spellings
from pillion.policy.shell.exposure import Exposure
from pillion.workspace.view import AgentView

WITHHELD = "(Withheld: it may quote a file that you may not see.)"
_JUDGED_AT_ONCE = 128  # The gate runs on the event loop.


def all_names(paths: Iterable[Path]) -> tuple[Path, ...]:
    """Every name that these files have now, each once."""
    names: list[Path] = []
    for path in paths:
        if is_source_list(path):
            names.append(path)
            continue
        try:
            names += spellings(path)
        except PillionError:  # The gate denies a path that cannot be resolved.
            names.append(path)
    return tuple(dict.fromkeys(names))


def is_source_list(path: Path) -> bool:
    return path.parent.parent == _folder_of("")


def store_sources(session: str, exposure: Exposure) -> Path:
    """Write a source list, and return the path that stands for it."""
    data = _encode(exposure)
    file = _folder_of(session) / hashlib.sha256(data).hexdigest()[:32]
    if not file.exists():
        with contextlib.suppress(OSError, PillionError):  # A list that is missing counts as incomplete.
            _write(file, data)
    return file


def store_sources_of_copy(copy: Path, paths: Iterable[Path]) -> None:
    """Record that the saved result `copy` quotes `paths`."""
    _write(_list_of_copy(copy), _encode(sources_of(paths)))


def forget_copy(copy: Path) -> None:
    _list_of_copy(copy).unlink(missing_ok=True)


def results_folder(session: str) -> Path:
    """Where the saved copies of a session's long results are."""
    return Path(home.state_folder(), "results", session)


def clear_sources(session: str) -> None:
    shutil.rmtree(_folder_of(session), ignore_errors=True)


def clear_results(session: str) -> None:
    """Delete a session's saved results, and its source lists."""
    shutil.rmtree(results_folder(session), ignore_errors=True)
    clear_sources(session)


def sources_of(paths: Iterable[Path | str]) -> Exposure:
    """The files that an event's `paths` stand for."""
    unique = {Path(path) for path in paths}
    lists = set(filter(is_source_list, unique))
    found = [Exposure(frozenset(map(str, unique - lists))), *map(_read, lists)]
    if unique:
        copies = f"{real_path(Path(home.state_folder(), 'results'))}/"
        names = {name for exposure in found for name in exposure.files if name.startswith(copies)}
        found += [_read(_list_of_copy(Path(name))) for name in names]
    # A file stays excused only if no other source quotes it without that excuse.
    unexcused = {name for exposure in found for name in exposure.unexcused}
    files = frozenset(name for exposure in found for name in exposure.files)
    return Exposure(files, files - unexcused, all(exposure.is_complete for exposure in found))


def now_denied(view: AgentView, paths: Iterable[Path | str], what: str) -> list[Path]:
    """The files behind `paths` that a rule has come to deny since they were read."""
    return _denied(view, sorted(sources_of(paths).unexcused), what)


async def is_any_denied(view: AgentView, paths: Iterable[Path | str], what: str) -> bool:
    """Whether `now_denied` would find a file. It lets other work run while it judges a long list."""
    names = sorted(sources_of(paths).unexcused)
    for first in range(0, len(names), _JUDGED_AT_ONCE):
        if first:
            await asyncio.sleep(0)
        if _denied(view, names[first : first + _JUDGED_AT_ONCE], what):
            return True
    return False


def _denied(view: AgentView, names: list[str], what: str) -> list[Path]:
    files = list(map(Path, names))
    readable = set(view.readable(files, what)) if files else set()
    return [file for file in files if file not in readable]


def _folder_of(session: str) -> Path:
    return Path(home.state_folder(), "sources", session)


def _list_of_copy(copy: Path) -> Path:
    return _folder_of(copy.parent.name) / copy.name


def _encode(exposure: Exposure) -> bytes:
    fields = [sorted(exposure.files), sorted(exposure.excused), exposure.is_complete]
    return zlib.compress(json.dumps(fields).encode())


def _write(file: Path, data: bytes) -> None:
    home.make_private(str(file.parent))
    write_atomically(file, data, mode=0o600)


def _read(file: Path) -> Exposure:
    try:
        files, excused, is_complete = json.loads(zlib.decompress(file.read_bytes()))
    except (OSError, ValueError, zlib.error):
        return Exposure(is_complete=False)
    return Exposure(frozenset(files), frozenset(excused), is_complete)
