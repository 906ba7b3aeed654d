"""Making other people's text safe and easy to read."""

import re

from pillion.text.diff import quick_diff

# Control characters, direction overrides and undecodable bytes could all disguise what a hunk does.
_UNSAFE = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_WORD = re.compile(r"\w+|[^\S\n]+|.|\n")
_MAX_WORD_DIFF_LENGTH = 20_000

Piece = tuple[str, bool]  # Some of a line, and whether it is what changed.


def printable(line: str) -> str:
    """`line` with everything that a terminal would act on written out as an escape."""
    return _UNSAFE.sub(_escape, line)


def _escape(found: re.Match[str]) -> str:
    code = ord(found[0])
    if 0xDC80 <= code <= 0xDCFF:
        code -= 0xDC00
    return f"\\x{code:02x}" if code < 0x100 else f"\\u{code:04x}"


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def fenced(text: str, language: str = "") -> str:
    """A Markdown code block that nothing in `text` can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"


def changed_words(old: list[str], new: list[str]) -> tuple[list[list[Piece]], list[list[Piece]]]:
    """Each side's lines in pieces, with the words that differ marked. A rewrite marks nothing."""
    unmarked = [[(line, False)] for line in old], [[(line, False)] for line in new]
    if not old or not new or sum(map(len, old)) + sum(map(len, new)) > _MAX_WORD_DIFF_LENGTH:
        return unmarked
    before, after = _WORD.findall("\n".join(old)), _WORD.findall("\n".join(new))
    changes = quick_diff(before, after)
    if changes is None:
        return unmarked
    removed, added, shift = set[int](), set[int](), 0
    for change in changes:
        removed.update(range(change.start, change.end))
        added.update(range(change.start + shift, change.start + shift + len(change.lines)))
        shift += change.growth
    kept = sum(len(word.strip()) for index, word in enumerate(before) if index not in removed)
    if kept * 4 < min(len("".join(before).strip()), len("".join(after).strip())):
        return unmarked
    return _pieces(before, removed), _pieces(after, added)


def _pieces(words: list[str], marked: set[int]) -> list[list[Piece]]:
    lines: list[list[Piece]] = [[]]
    for index, word in enumerate(words):
        line, changed = lines[-1], index in marked
        if word == "\n":
            lines.append([])
        elif line and line[-1][1] == changed:
            line[-1] = (line[-1][0] + word, changed)
        else:
            line.append((word, changed))
    return lines
