"""`Read(...)` and `Edit(...)` rules, in gitignore syntax with Claude Code's anchors.

Where Claude Code's documentation is silent (letter case, braces, `../`, whether `./name` floats), a rule
denies more and allows less.
"""

import enum
import fnmatch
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
    FILESYSTEM = "//"
    HOME = "~/"
    SOURCE = "/"
    WORKING = ""


@dataclass(frozen=True, slots=True)
class ReadRule:
    text: str
    anchor: Anchor
    globs: tuple[Glob, ...]
    negated: bool = False
    levels_up: int = 0
    literal: str = ""  # The pattern's leading segments that hold no wildcard. They may name a symlink.


def split_rule(text: str) -> tuple[str, str | None]:
    """A rule's tool and specifier. A missing closing parenthesis is forgiven."""
    found = _RULE.fullmatch(text.strip())
    assert found
    tool = found[1].strip()
    return "Agent" if tool == "Task" else tool, found[2]  # Its former name.


def parse_read_rules(deny: Iterable[object]) -> tuple[ReadRule, ...]:
    return parse_path_rules(deny, "Read")


def parse_path_rules(texts: Iterable[object], tool: str, *, allowing: bool = False) -> tuple[ReadRule, ...]:
    parse = _parse_allow if allowing else _parse
    return tuple(rule for text in texts if isinstance(text, str) and (rule := parse(text, tool)))


@lru_cache(maxsize=4096)
def _parse_allow(text: str, wanted: str) -> ReadRule | None:
    tool, specifier = split_rule(text)
    path = unicodedata.normalize("NFC", "//**" if specifier in (None, "*") else (specifier or "").strip())
    if tool != wanted or not path or path.startswith("!"):
        return None
    anchor = next(anchor for anchor in Anchor if path.startswith(anchor.value))
    segments, levels_up = _normalise(path.removeprefix(anchor.value))
    is_folder = path.endswith("/")
    if len(segments) > 1 and segments[-1] == "**":
        segments, is_folder = segments[:-1], True
    elif anchor is Anchor.WORKING and "/" not in path.rstrip("/") and segments:
        segments = ["**", *segments]
    glob = Glob.of(segments or ["**"], folders_only=is_folder, ignore_case=False)
    return ReadRule(text, anchor, (glob,), levels_up=levels_up)


@lru_cache(maxsize=4096)
def _parse(text: str, wanted: str) -> ReadRule | None:
    tool, specifier = split_rule(text)
    if not fnmatch.fnmatchcase(wanted, tool):
        return None
    path = unicodedata.normalize("NFC", (specifier or "").strip())
    if path in ("", "*"):
        path = "//**"
    negated = path.startswith("!")
    path = "~/" if path == "~" else path.removeprefix("!")
    anchor = next(anchor for anchor in Anchor if path.startswith(anchor.value))
    if negated and anchor is not Anchor.WORKING:
        return None
    segments, levels_up = _normalise(path.removeprefix(anchor.value))
    floats = anchor is Anchor.WORKING and not levels_up
    globs = tuple(
        _glob(one.split("/"), floats=floats, is_folder=path.endswith("/"), negated=negated)
        for one in _alternatives("/".join(segments) or "**")
    )
    fixed = next((index for index, segment in enumerate(segments) if _WILDCARD.search(segment)), len(segments))
    return ReadRule(text, anchor, globs, negated, levels_up, "/".join(segments[:fixed]))


def _glob(segments: list[str], *, floats: bool, is_folder: bool, negated: bool) -> Glob:
    if segments[-1] == "**" and (negated or len(segments) == 1):
        segments, is_folder = [*segments, "*"], False
    elif segments[-1] == "**":  # It blocks the folder itself, so that `!` cannot reopen it.
        segments, is_folder = segments[:-1], True
    if floats and len(segments) == 1:
        segments = ["**", *segments]
    return Glob.of(segments, folders_only=is_folder, ignore_case=not negated)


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
    """The pattern as written, and each expansion of its braces. Too many of those count as wildcards."""
    patterns = [pattern]
    for candidate in patterns:
        if len(patterns) > _MAX_ALTERNATIVES:
            return [pattern, re.sub(r"\{[^/]*\}", "*", pattern)]
        patterns += opened_braces(candidate)
    return patterns


def deciding_rule(rules: Sequence[ReadRule], relative: str) -> ReadRule | None:
    """The rule of one source that denies `relative`. A folder's path ends in a slash.

    As in gitignore, the last match wins at each level, and nothing below a denied folder can be reopened.
    """
    parts, is_folder = [part for part in relative.split("/") if part], relative.endswith("/")
    last = {n: rule for rule in rules for glob in rule.globs for n in glob.depths(parts, is_folder=is_folder) if n}
    return next((last[depth] for depth in sorted(last) if not last[depth].negated), None)
