"""The file patterns that a model writes: `*`, `**`, `?`, `[a-z]` and `{a,b}`."""

import re
from collections.abc import Sequence

from pillion.errors import PillionError
from pillion.policy.paths.globs import Glob, opened_braces

_MAX_ALTERNATIVES = 256
_MAX_LENGTH = 1000


class Wildcard:
    def __init__(self, pattern: str, *, floats: bool = False) -> None:
        """If it `floats`, a pattern with no slash matches at any depth, and commas need no braces."""
        if len(pattern) > _MAX_LENGTH:
            raise PillionError(f"a glob may have at most {_MAX_LENGTH} characters.")
        self._globs = []
        for one in _alternatives(f"{{{pattern},}}" if floats else pattern):
            if segments := [segment for segment in one.strip().split("/") if segment not in ("", ".")]:
                segments = ["**", *segments] if floats and "/" not in one else segments
                if segments[-1] == "**":
                    segments.append("*")  # `a/**` is what is in a folder, never a file named `a`.
                self._globs.append(Glob.of(segments, folders_only=False, ignore_case=False))

    def matches(self, parts: Sequence[str]) -> bool:
        return any(len(parts) in glob.depths(parts, is_folder=False) for glob in self._globs)

    def covers(self, parts: Sequence[str]) -> bool:
        """Whether it matches the file or a folder above it."""
        return any(glob.depths(parts, is_folder=False) for glob in self._globs)

    def may_match_below(self, folder: Sequence[str]) -> bool:
        return any(_leads_into(glob, folder) for glob in self._globs)


def split_fixed(pattern: str) -> tuple[str, str]:
    """The folder that a pattern begins by naming, and the rest."""
    cut = re.split(r"[*?\[{\\]", pattern, maxsplit=1)[0].rfind("/") + 1
    return pattern[:cut], pattern[cut:]


def _leads_into(glob: Glob, folder: Sequence[str]) -> bool:
    for segment, name in zip(glob.segments, folder, strict=False):
        if segment is None:
            return True
        if not segment.match(name):
            return False
    return len(glob.segments) > len(folder)


def _alternatives(pattern: str) -> list[str]:
    found, waiting = [], [pattern]
    while waiting:
        one = waiting.pop()
        if choices := opened_braces(one):
            waiting += choices
        else:
            found.append(one)
        if len(found) + len(waiting) > _MAX_ALTERNATIVES:
            raise PillionError("the glob has too many alternatives. Use fewer braces.")
    return list(dict.fromkeys(found))
