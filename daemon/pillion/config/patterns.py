"""The file patterns of a page's frontmatter, matched as permission rules are."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from pillion.policy.paths.rules import ReadRule, deciding_rule, parse_read_rules
from pillion.policy.settings.files import MAX_PATTERN_LENGTH

_QUOTES = " \"'\u2018\u2019\u201c\u201d"
_PATTERN = re.compile(r"(?:\{[^{}]*+\}|[^,])++")


@dataclass(frozen=True, slots=True)
class Patterns:
    folder: Path
    written: tuple[str, ...] = ()
    wanted: tuple[ReadRule, ...] = ()
    unwanted: tuple[ReadRule, ...] = ()

    @classmethod
    def of(cls, folder: Path, lists: Iterable[str], *, floating: bool = False) -> "Patterns":
        """If they are `floating`, one with no slash matches at any depth."""
        written = tuple(filter(None, (one.strip(_QUOTES) for text in lists for one in _PATTERN.findall(text))))

        def rules(patterns: Iterable[str]) -> tuple[ReadRule, ...]:
            return parse_read_rules(
                f"Read(/{'**/' * (floating and '/' not in one.rstrip('/'))}{one.lstrip('/')})"
                for one in patterns
                if len(one) <= MAX_PATTERN_LENGTH
            )

        unwanted = [one[1:] for one in written if one.startswith("!")]
        wanted = [one for one in written if not one.startswith("!")] or ["**"] * bool(unwanted)
        return cls(folder, written, rules(wanted), rules(unwanted))

    def __bool__(self) -> bool:
        return bool(self.written)

    def __str__(self) -> str:
        return ", ".join(self.written)

    def match(self, path: Path) -> bool:
        if not self.wanted or not path.is_relative_to(self.folder):
            return False
        relative = path.relative_to(self.folder).as_posix()
        return bool(deciding_rule(self.wanted, relative)) and not deciding_rule(self.unwanted, relative)
