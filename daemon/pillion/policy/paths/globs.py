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
    segments: tuple[re.Pattern[str] | None, ...]  # None is `**`.
    folders_only: bool

    @classmethod
    def of(cls, segments: Sequence[str], *, folders_only: bool, ignore_case: bool) -> "Glob":
        flags = re.IGNORECASE if ignore_case else re.NOFLAG
        return cls(tuple(None if one == "**" else re.compile(_regex(one), flags) for one in segments), folders_only)

    def depths(self, parts: Sequence[str], *, is_folder: bool) -> set[int]:
        """Each n for which the pattern matches the first n parts of a path."""
        reached = {0}
        for segment in self.segments:
            if segment is None:
                reached = set(range(min(reached), len(parts) + 1))
            elif not (reached := {n + 1 for n in reached if n < len(parts) and segment.match(parts[n])}):
                break
        return reached - {len(parts)} if self.folders_only and not is_folder else reached


def opened_braces(text: str) -> list[str]:
    """`text` with each choice in its first `{a,b}`, or nothing if it has none. Callers limit how far this goes."""
    found = _BRACES.search(text)
    return [text[: found.start()] + choice + text[found.end() :] for choice in found[1].split(",")] if found else []


def _regex(segment: str) -> str:
    """The segment as a glob, or as the very name that it spells: `[id]` is often a real folder."""
    glob = re.sub(r"\[:(\w+):\]", lambda found: _CLASSES.get(found[1], "!-~"), segment).replace("[^", "[!")
    glob = re.sub(r"\\(.)", lambda found: f"[{found[1]}]" if found[1] in "*?[" else found[1], glob)
    spelled = re.sub(r"[\[*?]" if re.search(r"\\[*?]", segment) else r"\[", r"[\g<0>]", segment)
    return "|".join(map(fnmatch.translate, dict.fromkeys((glob, spelled))))
