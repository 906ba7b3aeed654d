"""The file patterns that a model writes: `*`, `**`, `?`, `[a-z]` and `{a,b}`."""

import re
from collections.abc import Sequence

from pillion.errors import PillionError
from pillion.policy.paths.globs import Glob, opened_braces

_MAX_ALTERNATIVES = 256
_MAX_LENGTH = 1000


class Wildcard:
    """A compiled search pattern. Its methods take a relative path as a sequence of segments."""

    def __init__(self, pattern: str, *, floats: bool = False) -> None:
        """With `floats`, a pattern that has no slash matches at any depth, and commas need no braces."""
        if len(pattern) > _MAX_LENGTH:
            raise PillionError(f"a glob may have at most {_MAX_LENGTH} characters.")
        if floats:
            pattern = "{" + pattern + ",}"
        self._globs = []
        for alternative in _alternatives(pattern):
            segments = [segment for segment in alternative.strip().split("/") if segment not in ("", ".")]
            if not segments:
                continue
            if floats and "/" not in alternative:
                segments = ["**", *segments]
            if segments[-1] == "**":
                segments.append("*")  # `a/**` is what is in a folder, never a file named `a`.
            self._globs.append(Glob.of(segments, folders_only=False, ignore_case=False))

    def matches(self, parts: Sequence[str]) -> bool:
        return any(len(parts) in glob.depths(parts, is_folder=False) for glob in self._globs)

    def covers(self, parts: Sequence[str]) -> bool:
        """Whether the pattern matches the file or a folder above it."""
        return any(glob.depths(parts, is_folder=False) for glob in self._globs)

    def may_match_below(self, folder: Sequence[str]) -> bool:
        return any(_leads_into(glob, folder) for glob in self._globs)


def split_fixed(pattern: str) -> tuple[str, str]:
    """Split a pattern into its leading folders that hold no wildcard, and the rest."""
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
    expanded = []
    pending = [pattern]
    while pending:
        candidate = pending.pop()
        if choices := opened_braces(candidate):
            pending += choices
        else:
            expanded.append(candidate)
        if len(expanded) + len(pending) > _MAX_ALTERNATIVES:
            raise PillionError("the glob has too many alternatives. Use fewer braces.")
    return list(dict.fromkeys(expanded))
