"""`Read(...)` and `Edit(...)` rules, in gitignore syntax with Claude Code's anchors.

Where Claude Code's documentation is silent (letter case, braces, `../`, whether `./name` floats), a rule
denies more and allows less.
"""

import enum
import fnmatch
import itertools
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from pillion.policy.paths.globs import Glob, opened_braces

_RULE = re.compile(r"([^(]*)(?:\((.*?)\)?)?", re.DOTALL)
_WILDCARD = re.compile(r"[*?\[{\\]")
_MAX_ALTERNATIVES = 256


class Anchor(enum.Enum):
    """What a rule's path is relative to. Each value is the prefix that selects it, and they are tried in this order."""

    FILESYSTEM = "//"
    HOME = "~/"
    SOURCE = "/"  # The folder that the settings file belongs to.
    WORKING = ""  # The folder where the agent started.


@dataclass(frozen=True, slots=True)
class ReadRule:
    """One parsed rule on paths. Edit rules and the lines of ignore files take this form too."""

    text: str
    anchor: Anchor
    globs: tuple[Glob, ...]  # The pattern, and each expansion of its braces.
    negated: bool = False  # The pattern starts with `!`, and exempts paths from earlier rules.
    levels_up: int = 0  # How many leading `..` segments the pattern has.
    literal: str = ""  # The pattern's leading segments that hold no wildcard. They may name a symlink.


def split_rule(text: str) -> tuple[str, str | None]:
    """A rule's tool and specifier. A missing closing parenthesis is forgiven."""
    found = _RULE.fullmatch(text.strip())
    assert found
    tool = found[1].strip()
    if tool == "Task":  # The Agent tool's former name.
        tool = "Agent"
    return tool, found[2]


def parse_read_rules(deny: Iterable[object]) -> tuple[ReadRule, ...]:
    return parse_path_rules(deny, "Read")


def parse_path_rules(texts: Iterable[object], tool: str, *, allowing: bool = False) -> tuple[ReadRule, ...]:
    """Parse those of `texts` that are rules for `tool`. `allowing` reads them narrowly, as allow rules."""
    parse = _parse_allow if allowing else _parse_deny
    return tuple(rule for text in texts if isinstance(text, str) and (rule := parse(text, tool)))


@lru_cache(maxsize=4096)
def _parse_allow(text: str, wanted_tool: str) -> ReadRule | None:
    """Parse an allow rule. It is case-sensitive, and has no braces, no `!` and no wildcard in its tool's name."""
    tool, specifier = split_rule(text)
    if specifier is None or specifier == "*":
        specifier = "//**"
    path = unicodedata.normalize("NFC", specifier.strip())
    if tool != wanted_tool or not path or path.startswith("!"):
        return None
    anchor = _anchor_of(path)
    segments, levels_up = _normalise(path.removeprefix(anchor.value))
    is_folder = path.endswith("/")
    if len(segments) > 1 and segments[-1] == "**":
        segments = segments[:-1]
        is_folder = True
    elif anchor is Anchor.WORKING and "/" not in path.rstrip("/") and segments:
        segments = ["**", *segments]
    glob = Glob.of(segments or ["**"], folders_only=is_folder, ignore_case=False)
    return ReadRule(text, anchor, (glob,), levels_up=levels_up)


@lru_cache(maxsize=4096)
def _parse_deny(text: str, wanted_tool: str) -> ReadRule | None:
    """Parse a deny or ask rule."""
    tool, specifier = split_rule(text)
    if not fnmatch.fnmatchcase(wanted_tool, tool):
        return None
    path = unicodedata.normalize("NFC", (specifier or "").strip())
    if path in ("", "*"):
        path = "//**"
    negated = path.startswith("!")
    path = "~/" if path == "~" else path.removeprefix("!")
    anchor = _anchor_of(path)
    if negated and anchor is not Anchor.WORKING:
        return None
    segments, levels_up = _normalise(path.removeprefix(anchor.value))
    floats = anchor is Anchor.WORKING and not levels_up
    globs = tuple(
        _glob(alternative.split("/"), floats=floats, is_folder=path.endswith("/"), negated=negated)
        for alternative in _alternatives("/".join(segments) or "**")
    )
    literal_segments = itertools.takewhile(lambda segment: not _WILDCARD.search(segment), segments)
    return ReadRule(text, anchor, globs, negated, levels_up, "/".join(literal_segments))


def _anchor_of(path: str) -> Anchor:
    return next(anchor for anchor in Anchor if path.startswith(anchor.value))


def _glob(segments: list[str], *, floats: bool, is_folder: bool, negated: bool) -> Glob:
    """Compile a deny or ask rule's pattern. With `floats`, a pattern of one segment matches at any depth."""
    if segments[-1] == "**" and (negated or len(segments) == 1):
        segments = [*segments, "*"]
        is_folder = False
    elif segments[-1] == "**":  # Deny the folder itself, so that `!` cannot reopen anything in it.
        segments = segments[:-1]
        is_folder = True
    if floats and len(segments) == 1:
        segments = ["**", *segments]
    return Glob.of(segments, folders_only=is_folder, ignore_case=not negated)


def _normalise(path: str) -> tuple[list[str], int]:
    """A path's segments with `.` and `..` resolved, and the number of levels that it climbs above its start."""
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
    """The pattern as written, and each expansion of its braces. If there are too many, the braces act as a star."""
    patterns = [pattern]
    for candidate in patterns:  # The list grows as the loop runs.
        if len(patterns) > _MAX_ALTERNATIVES:
            return [pattern, re.sub(r"\{[^/]*\}", "*", pattern)]
        patterns += opened_braces(candidate)
    return patterns


def deciding_rule(rules: Sequence[ReadRule], relative: str) -> ReadRule | None:
    """The rule of one source that denies `relative`. A folder's path ends in a slash.

    As in gitignore, the last match wins at each level, and nothing below a denied folder can be reopened.
    """
    parts = [part for part in relative.split("/") if part]
    is_folder = relative.endswith("/")
    last_match: dict[int, ReadRule] = {}
    for rule in rules:
        for glob in rule.globs:
            for depth in glob.depths(parts, is_folder=is_folder):
                if depth > 0:
                    last_match[depth] = rule
    for depth in sorted(last_match):
        if not last_match[depth].negated:
            return last_match[depth]
    return None
