"""One shell word: what it says once quotes are gone, and what it expands to."""

import glob
import itertools
import os
import re
from dataclasses import dataclass
from pathlib import Path

from pillion.policy.paths.globs import opened_braces

# One piece of a word. The groups are: in single quotes, in double quotes, after a backslash, and a plain character.
_PIECE = re.compile(r"""'([^']*)'|"((?:[^"\\]|\\.)*)"|\\(.)|(.)""", re.DOTALL)
_HOME = re.compile(r"\$(?:HOME\b|\{HOME\})")
_MAX_EXPANSIONS = 5000
_MAX_ALTERNATIVES = 64
_MAX_WILD_LEVELS = 4
_MAX_BRACED_LENGTH = 500


@dataclass(frozen=True, slots=True)
class Word:
    """One word of a command, with its quotes removed."""

    text: str
    is_known: bool = True  # If not, only running the command would tell, and `text` is a guess.
    pattern: str | None = None  # The word as a glob, if it holds unquoted wildcards.
    is_match: bool = False  # The word came from expanding a wildcard, so the model did not name it.


UNKNOWN = Word("…", is_known=False)


def read_word(source: str) -> list[Word]:
    """The words that one word of source text stands for. There are several if it has braces, as `a.{c,h}` does."""
    # Mask whatever is quoted, to leave only the characters that are special to the shell.
    masked = "".join(piece[4] or "_" * len(piece[0]) for piece in _PIECE.finditer(source))
    inside_braces = masked.partition("{")[2].rpartition("}")[0]
    if "$" in masked or "`" in masked or not re.search(r",|\.\.", inside_braces):
        return [_unquote(source)]

    alternatives = [source]
    # Only lists such as `{a,b}` are expanded, and only in a word with no quoting. Any other braces make it unknown.
    if masked == source and len(source) < _MAX_BRACED_LENGTH and not re.search(r"\{[^{},]*\}", source):
        while len(alternatives) <= _MAX_ALTERNATIVES and any(map(opened_braces, alternatives)):
            expanded = []
            for alternative in alternatives:
                expanded += opened_braces(alternative) or [alternative]
            alternatives = expanded
    if any("{" in alternative or "}" in alternative for alternative in alternatives):
        return [Word(source, is_known=False)]
    return [_unquote(alternative) for alternative in alternatives if alternative]


def _unquote(source: str) -> Word:
    text = ""
    pattern = ""  # The same text, with its quoted wildcards escaped.
    is_known = True
    has_wildcard = False
    if source == "~" or source.startswith("~/"):
        text = str(Path.home())
        pattern = glob.escape(text)
        source = source[1:]
    elif re.match(r"~|\w+=(.*:)?~", source):  # bash also expands `~user`, and a `~` in an assignment.
        is_known = False
    for single_quoted, double_quoted, escaped, plain in _PIECE.findall(source):
        substitutes_in_quotes = re.search(r"`|\$(?!$)", re.sub(r"\\.", "_", double_quoted))
        if substitutes_in_quotes or plain in ("$", "`", "(", '"', "'"):
            is_known = False
        if plain in ("*", "?", "["):
            has_wildcard = True
        quoted = single_quoted + re.sub(r'\\([$`"\\])|\\\n', r"\1", double_quoted) + escaped.replace("\n", "")
        text += quoted + plain
        pattern += glob.escape(quoted) + plain
    if not is_known:
        return Word(_HOME.sub(lambda _: str(Path.home()), text), is_known=False)
    if has_wildcard and text != "[":  # A lone `[` is the test command.
        return Word(text, pattern=pattern)
    return Word(text)


def expand(word: Word, cwd: Path | None) -> list[Word]:
    """Match a word's wildcards against the disk, as bash would. An unknown word stands for any matches not found."""
    if word.pattern is None:
        return [word]
    wild_segments = [segment for segment in word.pattern.split("/") if glob.has_magic(segment)]
    if cwd is None or len(wild_segments) > _MAX_WILD_LEVELS:
        return [Word(word.text, is_known=False)]
    # Python's glob has no character classes, and unlike older versions of bash it never matches `..`.
    has_character_class = re.search(r"\[[:=.]|\[.*\[", word.pattern)
    may_match_parent = any(re.fullmatch(r"\.(\**[.?]?\**|\[.*)", segment) for segment in wild_segments)
    pattern = re.sub(r"\*+", "*", word.pattern.replace("[^", "[!"))
    names = sorted(itertools.islice(glob.iglob(pattern, root_dir=os.fspath(cwd)), _MAX_EXPANSIONS))
    matches = [Word(name, is_match=True) for name in names]
    if has_character_class or may_match_parent or len(names) == _MAX_EXPANSIONS:
        return [*matches, Word(word.text, is_known=False)]
    return matches or [Word(word.text)]
