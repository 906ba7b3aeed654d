"""`Read(...)` deny rules, in gitignore syntax with Claude Code's anchors.

Where Claude Code's documentation is silent (letter case, braces, `../`, whether `./name` floats), a rule
denies more rather than less.
"""

import enum
import fnmatch
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

_RULE = re.compile(r"([^(]*)(?:\((.*?)\)?)?", re.DOTALL)
_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")
_WILDCARD = re.compile(r"[*?\[{\\]")
_MOST_ALTERNATIVES = 256


class Anchor(enum.Enum):
    FILESYSTEM = "//"
    HOME = "~/"
    SOURCE = "/"
    WORKING = ""


@dataclass(frozen=True, slots=True)
class ReadRule:
    text: str
    anchor: Anchor
    pattern: re.Pattern[str]
    negated: bool = False
    levels_up: int = 0
    literal: str = ""  # The pattern's leading segments that hold no wildcard. They may name a symlink.

    def matches(self, relative: str) -> bool:
        return bool(self.pattern.search(relative))


def split_rule(text: str) -> tuple[str, str | None]:
    """A rule's tool and specifier. A missing closing parenthesis is forgiven."""
    found = _RULE.fullmatch(text.strip())
    assert found
    return found[1].strip(), found[2]


def parse_read_rules(deny: Iterable[object]) -> tuple[ReadRule, ...]:
    return tuple(rule for text in deny if isinstance(text, str) and (rule := _parse(text)))


@lru_cache(maxsize=4096)
def _parse(text: str) -> ReadRule | None:
    tool, specifier = split_rule(text)
    if not fnmatch.fnmatchcase("Read", tool):
        return None
    path = unicodedata.normalize("NFC", (specifier or "").strip())
    if path in ("", "*"):
        return ReadRule(text, Anchor.FILESYSTEM, re.compile(""))
    negated = path.startswith("!")
    path = "~/" if path == "~" else path.removeprefix("!")
    anchor = next(anchor for anchor in Anchor if path.startswith(anchor.value))
    if negated and anchor is not Anchor.WORKING:
        return None
    segments, levels_up = _normalise(path.removeprefix(anchor.value))
    pattern = "/".join(segments) or "**"
    if path.endswith("/") and segments and segments[-1] != "**":
        pattern += "/"
    elif pattern.endswith("/**") and not negated:
        pattern = pattern.removesuffix("**")  # It blocks the folder itself, so that `!` cannot reopen it.
    if anchor is not Anchor.WORKING or levels_up:
        pattern = "/" + pattern
    regex = "|".join(_regex(alternative) for alternative in _alternatives(pattern))
    fixed = next((index for index, segment in enumerate(segments) if _WILDCARD.search(segment)), len(segments))
    flags = re.DOTALL if negated else re.DOTALL | re.IGNORECASE
    return ReadRule(text, anchor, re.compile(regex, flags), negated, levels_up, "/".join(segments[:fixed]))


def _normalise(path: str) -> tuple[list[str], int]:
    segments: list[str] = []
    levels_up = 0
    for segment in path.split("/"):
        if segment == ".." and segments:
            segments.pop()
        elif segment == "..":
            levels_up += 1
        elif segment not in ("", "."):
            segments.append(segment)
    return segments, levels_up


def _alternatives(pattern: str) -> list[str]:
    """The pattern as written, and each expansion of its braces."""
    patterns = [pattern]
    for candidate in patterns:
        if found := _BRACES.search(candidate):
            options = found[1].split(",") if len(patterns) < _MOST_ALTERNATIVES else ["*"]
            patterns += [candidate[: found.start()] + option + candidate[found.end() :] for option in options]
    return patterns


def _regex(pattern: str) -> str:
    """The pattern as a glob, or as the very path that it spells: `app/[id]/key` is often a real name."""
    found = []
    for spelling in dict.fromkeys((pattern, re.sub(r"([\[\]\\])", r"\\\1", pattern))):
        try:
            compiled = GitIgnoreSpecPattern(re.sub(r"^([#!])", r"\\\1", spelling)).regex
        except (ValueError, re.error):
            continue
        if compiled:
            found.append(re.sub(r"\(\?P<\w+>", "(?:", str(compiled.pattern)))
    return "|".join(f"(?:{regex})" for regex in found) or "(?!)"


def deciding_rule(rules: Sequence[ReadRule], relative: str) -> ReadRule | None:
    """The rule of one source that denies `relative`. A folder's path ends in a slash.

    As in gitignore, the last match wins at each level, and nothing below a denied folder can be reopened.
    """
    matching = [rule for rule in rules if rule.matches(relative)]
    parent = ""
    for step in re.findall(r"[^/]+/?", relative) if matching else ():
        path = parent + step
        for rule in reversed(matching):
            if rule.matches(path) and not rule.negated:
                return rule
            if rule.matches(path) and not (parent and rule.matches(parent)):
                break
        parent = path
    return None
