"""Reading JSONC: JSON as people save it, with comments, trailing commas, a BOM, or no content at all."""

import contextlib
import json
import re
from functools import lru_cache
from typing import Any

# A string or comment that is never closed matches too. Otherwise the search would start again from each later
# character, which takes quadratic time. Strings are matched only to skip them: group 1 is the text to blank out.
_STRING = r'"(?:[^"\\\n]|\\.)*+"?'
_COMMENT = re.compile(rf"{_STRING}|(//[^\r\n]*|/\*[\s\S]*?\*/)|/\*[\s\S]*")
_TRAILING_COMMA = re.compile(rf"{_STRING}|(,)(?=\s*[\]}}])")
_TOKEN = re.compile(rf'{_STRING}|[\[\]{{}},\n]|[^\s\[\]{{}},:"]+')
_MAX_NAMED_DEPTH = 10  # Line numbers are recorded for values down to this depth.
# The start of each message of Python's JSON parser, and the plainer wording that the user is shown.
_CAUSES = {
    "Unterminated string": "a string is not closed",
    "Invalid control character": "a string is not closed",
    "Expecting ',' delimiter": "a comma or a closing bracket is missing",
    "Expecting ':' delimiter": "a colon is missing",
    "Expecting property name": "a name in double quotes is expected",
    "Expecting value": "a value is expected",
    "Extra data": "there is text after the closing brace",
    "Invalid \\": "a backslash starts no valid escape",
}


class JsoncError(ValueError):
    """The text is not valid JSONC. The message gives the line and the cause."""

    def __init__(self, line: int, cause: str) -> None:
        super().__init__(f"line {line}: {cause}")


def decode(data: bytes) -> str:
    """Decode UTF-8, UTF-16 or UTF-32, with or without a BOM. Invalid bytes become U+FFFD."""
    return data.decode(json.detect_encoding(data), "replace")


def loads(text: str) -> object:
    """Parse JSONC. Empty text is an empty object, and the lists or objects under a repeated key are merged."""
    text = blanked(text)
    if not text.strip():
        return {}
    # An invalid byte does no harm in a comment, but a rule that held one would never match.
    invalid_at = text.find("\ufffd")
    if invalid_at >= 0:
        raise JsoncError(text.count("\n", 0, invalid_at) + 1, "the text is not UTF-8")
    try:
        return json.loads(text, object_pairs_hook=_merge_repeated_keys)
    except json.JSONDecodeError as error:
        raise JsoncError(error.lineno, _plain_cause(error.msg)) from None
    except (RecursionError, ValueError):
        raise JsoncError(1, "a value is too large or too deeply nested") from None


def blanked(text: str) -> str:
    """`text` with spaces for its comments and trailing commas, so that positions stay true."""
    return _TRAILING_COMMA.sub(_blank, _COMMENT.sub(_blank, text))


def line_of(text: str, *path: str | int) -> int:
    """The line of the value at a path of keys and indexes, or else of the nearest object or list that holds it."""
    lines = _lines_by_path(text)
    for length in range(len(path), 0, -1):
        if path[:length] in lines:
            return lines[path[:length]]
    return 1


def _plain_cause(message: str) -> str:
    for start, cause in _CAUSES.items():
        if message.startswith(start):
            return cause
    return message


@lru_cache(maxsize=4)
def _lines_by_path(text: str) -> dict[tuple[str | int, ...], int]:
    lines: dict[tuple[str | int, ...], int] = {}
    path: list[str | int] = []
    line = 1
    expects_item = False  # The next token is an object's key, or starts an item of a list.
    for token in _TOKEN.findall(blanked(text)):
        if token == "\n":
            line += 1
            continue
        if expects_item and token not in ("]", "}"):
            if isinstance(path[-1], int):
                path[-1] += 1
            else:
                with contextlib.suppress(ValueError):
                    path[-1] = str(json.loads(token))
            if len(path) <= _MAX_NAMED_DEPTH:
                lines.setdefault(tuple(path), line)
        if token == "[":
            path.append(-1)  # The first item makes this 0.
        elif token == "{":
            path.append("")  # The first key replaces this.
        elif token in ("]", "}"):
            del path[-1:]
        expects_item = bool(path) and token in ("[", "{", ",")
    return lines


def _blank(found: re.Match[str]) -> str:
    return re.sub(r"[^\n]", " ", found[0]) if found[1] else found[0]


def _merge_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Build an object in which a repeated key adds to the earlier one, so a second `deny` cannot hide the first."""
    merged: dict[str, Any] = {}
    for key, value in pairs:
        earlier = merged.get(key)
        if isinstance(earlier, list) and isinstance(value, list):
            value = earlier + value
        elif isinstance(earlier, dict) and isinstance(value, dict):
            value = _merge_repeated_keys([*earlier.items(), *value.items()])
        merged[key] = value
    return merged
