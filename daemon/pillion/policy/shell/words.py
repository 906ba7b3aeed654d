"""One shell word: what it says once quotes are gone, and what it expands to."""

import glob
import itertools
import os
import re
from dataclasses import dataclass
from pathlib import Path

from pillion.policy.paths.globs import opened_braces

_PIECE = re.compile(r"""'([^']*)'|"((?:[^"\\]|\\.)*)"|\\(.)|(.)""", re.DOTALL)
_HOME = re.compile(r"\$(?:HOME\b|\{HOME\})")
_MAX_EXPANSIONS = 5000
_MAX_ALTERNATIVES = 64
_MAX_WILD_LEVELS = 4
_MAX_BRACED_LENGTH = 500


@dataclass(frozen=True, slots=True)
class Word:
    text: str
    is_known: bool = True  # If not, only running the command would tell, and `text` is a guess.
    pattern: str | None = None  # Set when it holds unquoted wildcards.
    is_match: bool = False  # A wildcard found it, so the model did not name it.


UNKNOWN = Word("…", is_known=False)


def read_word(source: str) -> list[Word]:
    """The words that `source` spells: several if it has braces."""
    bare = "".join(found[4] or "_" * len(found[0]) for found in _PIECE.finditer(source))
    if "$" in bare or "`" in bare or not re.search(r",|\.\.", bare.partition("{")[2].rpartition("}")[0]):
        return [_unquote(source)]
    spelled = [source]
    if bare == source and len(source) < _MAX_BRACED_LENGTH and not re.search(r"\{[^{},]*\}", source):
        while len(spelled) <= _MAX_ALTERNATIVES and any(map(opened_braces, spelled)):
            spelled = [option for one in spelled for option in opened_braces(one) or [one]]
    if any("{" in one or "}" in one for one in spelled):
        return [Word(source, is_known=False)]
    return [_unquote(one) for one in spelled if one]


def _unquote(source: str) -> Word:
    text = pattern = ""
    is_known, is_wild = True, False
    if source == "~" or source.startswith("~/"):
        text, pattern, source = str(Path.home()), glob.escape(str(Path.home())), source[1:]
    elif re.match(r"~|\w+=(.*:)?~", source):
        is_known = False
    for single, double, escaped, plain in _PIECE.findall(source):
        if re.search(r"`|\$(?!$)", re.sub(r"\\.", "_", double)) or plain in ("$", "`", "(", '"', "'"):
            is_known = False
        quoted = single + re.sub(r'\\([$`"\\])|\\\n', r"\1", double) + escaped.replace("\n", "")
        text += quoted + plain
        pattern += glob.escape(quoted) + plain
        is_wild |= plain in ("*", "?", "[")
    if not is_known:
        return Word(_HOME.sub(lambda _: str(Path.home()), text), is_known=False)
    return Word(text, pattern=pattern if is_wild and text != "[" else None)


def expand(word: Word, cwd: Path | None) -> list[Word]:
    """`word` after its wildcards have been matched against the disk, as bash would."""
    if word.pattern is None:
        return [word]
    wild = [segment for segment in word.pattern.split("/") if glob.has_magic(segment)]
    # Python has no character classes, and unlike older versions of bash it never matches `..`.
    differs = re.search(r"\[[:=.]|\[.*\[", word.pattern) or any(
        re.fullmatch(r"\.(\**[.?]?\**|\[.*)", one) for one in wild
    )
    if cwd is None or len(wild) > _MAX_WILD_LEVELS:
        return [Word(word.text, is_known=False)]
    pattern = re.sub(r"\*+", "*", word.pattern.replace("[^", "[!"))
    found = sorted(itertools.islice(glob.iglob(pattern, root_dir=os.fspath(cwd)), _MAX_EXPANSIONS))
    matches = [Word(name, is_match=True) for name in found]
    if differs or len(found) == _MAX_EXPANSIONS:
        return [*matches, Word(word.text, is_known=False)]
    return matches or [Word(word.text)]
