"""The ignore files of other coding tools, such as `.cursorignore`. What they name stays out of automatic context."""

import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from pillion.policy.paths.globs import Glob
from pillion.policy.paths.rules import Anchor, ReadRule
from pillion.policy.settings.files import MAX_PATTERN_LENGTH, BrokenSettings, Settings
from pillion.text import jsonc

AI_EXCLUDE = ".aiexclude"
# `.aiderignore` and `.codeiumignore` are left out on purpose: they are about relevance, not secrecy.
NAMES = (".geminiignore", ".cursorignore", ".aiignore", AI_EXCLUDE)


@lru_cache(maxsize=4096)
def ignore_files_in(folder: Path) -> tuple[Path, ...]:
    """The paths of a folder's possible ignore files. They count in any folder, since any can be an editor's root."""
    return tuple(folder / name for name in NAMES)


def parse_ignore_file(origin: str, data: bytes) -> Settings:
    """An ignore file's patterns, as the Read rules of a settings file. They are in gitignore syntax."""
    text = unicodedata.normalize("NFC", jsonc.decode(data))
    is_aiexclude = Path(origin).name == AI_EXCLUDE
    if is_aiexclude and not text.strip():  # Google's tools read an empty one as "everything here".
        text = "*"
    rules = tuple(rule for rule in _parse_lines(origin, text) if not (is_aiexclude and rule.negated))
    return Settings(origin, read_rules=rules)


def _parse_lines(origin: str, text: str) -> Iterator[ReadRule]:
    for number, line in enumerate(text.splitlines(), start=1):
        pattern = line.rstrip()
        if pattern.endswith("\\") and pattern != line:  # A backslash keeps the space after it.
            pattern += " "
        if not pattern.strip("!/") or pattern.startswith("#"):
            continue
        if "\ufffd" in pattern or "\0" in pattern:
            raise BrokenSettings(origin, f"line {number}: it is not UTF-8")
        if len(pattern) > MAX_PATTERN_LENGTH:
            raise BrokenSettings(origin, f"line {number}: a pattern is longer than any path can be")
        yield _parse_pattern(pattern)


def _parse_pattern(pattern: str) -> ReadRule:
    is_negated = pattern.startswith("!")
    path = pattern.removeprefix("!")
    segments = [segment for segment in path.split("/") if segment not in ("", ".")] or ["*"]
    if "/" not in path.rstrip("/"):  # A bare name matches at any depth.
        segments = ["**", *segments]
    if segments[-1] == "**":  # Match what is in the folder and not the folder, so that `!` can bring a file back.
        segments.append("*")
    glob = Glob.of(segments, folders_only=path.endswith("/"), ignore_case=not is_negated)
    return ReadRule(pattern, Anchor.SOURCE, (glob,), is_negated)
