"""File patterns in frontmatter and settings, matched in the same way as permission rules."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from pillion.policy.paths.rules import ReadRule, deciding_rule, parse_read_rules
from pillion.policy.settings.files import MAX_PATTERN_LENGTH

_QUOTES = " \"'\u2018\u2019\u201c\u201d"
_PATTERN = re.compile(r"(?:\{[^{}]*+\}|[^,])++")  # A comma separates patterns, except in braces such as `*.{js,ts}`.


@dataclass(frozen=True, slots=True)
class Patterns:
    """A list of globs that are relative to `folder`. One that starts with `!` excludes files."""

    folder: Path
    written: tuple[str, ...] = ()
    wanted: tuple[ReadRule, ...] = ()
    unwanted: tuple[ReadRule, ...] = ()

    @classmethod
    def of(cls, folder: Path, lists: Iterable[str], *, floating: bool = False) -> "Patterns":
        """Parse comma-separated lists of globs. With `floating`, a glob that has no slash matches at any depth."""
        stripped = [pattern.strip(_QUOTES) for text in lists for pattern in _PATTERN.findall(text)]
        written = tuple(pattern for pattern in stripped if pattern)
        unwanted = [pattern[1:] for pattern in written if pattern.startswith("!")]
        wanted = [pattern for pattern in written if not pattern.startswith("!")]
        if unwanted and not wanted:
            wanted = ["**"]
        return cls(folder, written, _as_rules(wanted, floating=floating), _as_rules(unwanted, floating=floating))

    def __bool__(self) -> bool:
        return bool(self.written)

    def __str__(self) -> str:
        return ", ".join(self.written)

    def match(self, path: Path) -> bool:
        if not self.wanted or not path.is_relative_to(self.folder):
            return False
        relative = path.relative_to(self.folder).as_posix()
        return bool(deciding_rule(self.wanted, relative)) and not deciding_rule(self.unwanted, relative)


def _as_rules(patterns: Iterable[str], *, floating: bool) -> tuple[ReadRule, ...]:
    rules = []
    for pattern in patterns:
        if len(pattern) <= MAX_PATTERN_LENGTH:
            prefix = "**/" if floating and "/" not in pattern.rstrip("/") else ""
            rules.append(f"Read(/{prefix}{pattern.lstrip('/')})")
    return parse_read_rules(rules)
