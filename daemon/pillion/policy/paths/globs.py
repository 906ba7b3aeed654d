"""gitignore patterns, matched a segment at a time.

A repository's deny rules hold without trust, so matching must be quick whatever they say. One regular expression
for a whole pattern, as gitignore libraries make, can take exponential time.
"""

import fnmatch
import re
from collections.abc import Sequence
from dataclasses import dataclass

_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")
_CLASSES = {
    "alnum": "a-zA-Z0-9",
    "alpha": "a-zA-Z",
    "blank": " \t",
    "digit": "0-9",
    "lower": "a-z",
    "space": " \t\n\r",
    "upper": "A-Z",
    "xdigit": "0-9a-fA-F",
}


@dataclass(frozen=True, slots=True)
class Glob:
    """A compiled pattern for paths, with one regular expression for each segment."""

    segments: tuple[re.Pattern[str] | None, ...]  # None is `**`.
    folders_only: bool

    @classmethod
    def of(cls, segments: Sequence[str], *, folders_only: bool, ignore_case: bool) -> "Glob":
        flags = re.IGNORECASE if ignore_case else re.NOFLAG
        compiled = tuple(None if segment == "**" else re.compile(_regex(segment), flags) for segment in segments)
        return cls(compiled, folders_only)

    def depths(self, parts: Sequence[str], *, is_folder: bool) -> set[int]:
        """Each n for which the pattern matches the first n parts of a path.

        `len(parts)` is a match of the path itself, and a smaller number is a match of a folder above it.
        """
        reached = {0}
        for segment in self.segments:
            if segment is None:
                reached = set(range(min(reached), len(parts) + 1))
            else:
                reached = {depth + 1 for depth in reached if depth < len(parts) and segment.match(parts[depth])}
                if not reached:
                    break
        if self.folders_only and not is_folder:
            reached.discard(len(parts))
        return reached


def opened_braces(text: str) -> list[str]:
    """Expand the first `{a,b}` in `text`, giving one string for each choice, or none if there are no such braces.

    Callers repeat this for further braces, and must limit how many strings they make.
    """
    found = _BRACES.search(text)
    if not found:
        return []
    return [text[: found.start()] + choice + text[found.end() :] for choice in found[1].split(",")]


def _regex(segment: str) -> str:
    """A regular expression that reads the segment both as a glob and as a plain name: `[id]` is often a real folder."""
    # fnmatch has no character classes, no `[^...]` and no backslash escapes, so each is rewritten.
    as_glob = re.sub(r"\[:(\w+):\]", lambda found: _CLASSES.get(found[1], "!-~"), segment).replace("[^", "[!")
    as_glob = re.sub(r"\\(.)", lambda found: f"[{found[1]}]" if found[1] in "*?[" else found[1], as_glob)
    has_escaped_wildcard = re.search(r"\\[*?]", segment)
    literal_characters = r"[\[*?]" if has_escaped_wildcard else r"\["
    as_name = re.sub(literal_characters, r"[\g<0>]", segment)
    return "|".join(map(fnmatch.translate, dict.fromkeys((as_glob, as_name))))
