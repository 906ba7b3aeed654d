"""Edits to JSONC text that leave comments and all other text as they were.

Each edit finds its position in `plain`, a copy of the text with its comments and trailing commas blanked out, and then
changes the real text at the same position. The text must already be known to parse.
"""

import json
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pillion.text import jsonc

_GAP = re.compile(r"[\s,:]*")
# The comma after a value. The group holds any comments and line breaks that come before the comma.
_COMMA = re.compile(r"^[ \t]*+((?>\s|//.*|/\*[\s\S]*?\*/)*+),")
_DECODER = json.JSONDecoder()
_DEFAULT_INDENT = "  "


class _Member(NamedTuple):
    """One key of an object, with its positions in the text."""

    key: str
    start: int
    value_start: int
    end: int


def with_member(text: str, path: Sequence[str], value: object) -> str:
    """Add `value` at a path of keys, as the last member of its object. Missing objects on the way are created.

    `text` must be an object or empty, with LF line endings, and must not have the last key yet.
    """
    if not jsonc.blanked(text).strip():
        text += "{}\n"
    plain = jsonc.blanked(text)
    opening, missing_keys = _descend(plain, path[:-1])
    key, *inner_keys = [*missing_keys, path[-1]]
    for inner_key in reversed(inner_keys):
        value = {inner_key: value}

    first_indented_key = re.search(r'^([ \t]+)"', plain, re.MULTILINE)
    indent = first_indented_key[1] if first_indented_key else _DEFAULT_INDENT
    line_start = plain.rfind("\n", 0, opening) + 1
    margin = re.findall(r"^[ \t]*", plain[line_start:])[0]
    addition = f"\n{json.dumps(key)}: {json.dumps(value, indent=indent, ensure_ascii=False)}"
    addition = addition.replace("\n", f"\n{margin}{indent}")

    members = list(_members(plain, opening))
    if not members:
        closes_on_same_line = "\n" not in plain[opening : plain.index("}", opening)]
        if closes_on_same_line:
            addition += f"\n{margin}"
        return text[: opening + 1] + addition + text[opening + 1 :]

    # A comment after the last member stays on that member's line.
    end = members[-1].end
    found = re.match(r"[ \t]*,?[ \t]*//.*", text[end:])
    comment = found[0] if found else ""
    comma = "" if comment.lstrip().startswith(",") else ","
    return text[:end] + comma + comment + addition + text[end + len(comment) :]


def with_list_item(text: str, path: Sequence[str], item: str) -> str:
    """Add `item` to the front of the list at a path of keys. The list and the objects on the way are made if missing.

    `text` must be an object or empty, and may have LF or CRLF line endings. The front of a list is the simple place to
    add to, because the last item may or may not have a comma or a comment after it.
    """
    newline = "\r\n" if "\r\n" in text else "\n"
    if not jsonc.blanked(text).strip():
        if text:
            text += newline
        text += "{" + newline + "}" + newline
    plain = jsonc.blanked(text)

    containers = [*((key, "{", "}") for key in path[:-1]), (path[-1], "[", "]")]
    opening = plain.index("{")
    depth = 0
    for key, open_bracket, _ in containers:
        member = _container(plain, opening, key, open_bracket)
        if member is None:
            break
        opening = member.value_start
        depth += 1

    lines = [json.dumps(item)]
    for key, open_bracket, close_bracket in reversed(containers[depth:]):
        lines = [f"{json.dumps(key)}: {open_bracket}", *(_DEFAULT_INDENT + line for line in lines), close_bracket]
    margin = _DEFAULT_INDENT * (depth + 1)
    addition = "".join(newline + margin + line for line in lines)
    is_empty = plain[opening + 1 :].lstrip()[0] in "]}"
    if not is_empty:
        addition += ","
    position = _front_of(text, plain, opening)
    return text[:position] + addition + text[position:]


def without_member(text: str, path: Sequence[str]) -> str:
    """Remove the member at a path of keys. A key that its object repeats is removed every time."""
    plain = jsonc.blanked(text)
    opening, missing_keys = _descend(plain, path[:-1])
    if missing_keys:
        return text
    members = list(_members(plain, opening))
    for index, member in enumerate(members):
        if member.key != path[-1]:
            continue
        before = text[: member.start].rstrip(" \t")
        after = _COMMA.sub(r"\1", text[member.end :])
        leaves_blank_line = before.endswith("\n") and not after.partition("\n")[0].strip()
        if leaves_blank_line:
            before = before[:-1]
        if index > 0 and index == len(members) - 1:
            # The previous member becomes the last one, so it loses its comma.
            comma = plain.index(",", members[index - 1].end)
            before = before[:comma] + before[comma + 1 :]
        return without_member(before + after, path)
    return text


def _descend(plain: str, path: Sequence[str]) -> tuple[int, Sequence[str]]:
    """The position of the deepest object that exists on a path, and the keys that are missing below it."""
    opening = plain.index("{")
    for depth, key in enumerate(path):
        for member in _members(plain, opening):
            if member.key == key and plain[member.value_start] == "{":
                opening = member.value_start
                break
        else:
            return opening, path[depth:]
    return opening, ()


def _container(plain: str, opening: int, key: str, bracket: str) -> _Member | None:
    """The first member whose key is written as `key`, with no needless escapes, and whose value opens `bracket`."""
    for member in _members(plain, opening):
        if plain.startswith(json.dumps(key), member.start) and plain[member.value_start] == bracket:
            return member
    return None


def _front_of(text: str, plain: str, opening: int) -> int:
    """Where a first item goes after the bracket at `opening`. A `//` comment stays on the bracket's line."""
    rest_of_line = plain[opening + 1 :].partition("\n")[0]
    line_end = opening + 1 + len(rest_of_line)
    if rest_of_line.strip() or "/*" in text[opening:line_end]:
        return opening + 1
    if text[line_end - 1] == "\r":
        return line_end - 1
    return line_end


def _members(plain: str, opening: int) -> Iterator[_Member]:
    """The members of the object whose opening brace is at `opening`."""
    start = _next_token(plain, opening + 1)
    while plain[start] != "}":
        key, key_end = _DECODER.raw_decode(plain, start)
        value_start = _next_token(plain, key_end)
        _, end = _DECODER.raw_decode(plain, value_start)
        yield _Member(key, start, value_start, end)
        start = _next_token(plain, end)


def _next_token(plain: str, position: int) -> int:
    gap = _GAP.match(plain, position)
    return gap.end() if gap else position
