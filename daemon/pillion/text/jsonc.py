"""JSON as people save it: with comments, trailing commas, a BOM, or nothing at all."""

import contextlib
import json
import re
from functools import lru_cache
from typing import Any

# What is not closed matches too. Trying it again from each later character would take quadratic time.
_STRING = r'"(?:[^"\\\n]|\\.)*+"?'
_COMMENT = re.compile(rf"{_STRING}|(//[^\r\n]*|/\*[\s\S]*?\*/)|/\*[\s\S]*")
_TRAILING_COMMA = re.compile(rf"{_STRING}|(,)(?=\s*[\]}}])")
_TOKEN = re.compile(rf'{_STRING}|[\[\]{{}},\n]|[^\s\[\]{{}},:"]+')
_MAX_NAMED_DEPTH = 10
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
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(f"line {line}: {cause}")


def decode(data: bytes) -> str:
    return data.decode(json.detect_encoding(data), "replace")


def loads(text: str) -> object:
    text = blanked(text)
    if not text.strip():
        return {}
    if (odd := text.find("\ufffd")) >= 0:  # In a comment that does no harm. In a rule it would never match.
        raise JsoncError(text.count("\n", 0, odd) + 1, "the text is not UTF-8")
    try:
        return json.loads(text, object_pairs_hook=_pool)
    except json.JSONDecodeError as error:
        cause = next((ours for theirs, ours in _CAUSES.items() if error.msg.startswith(theirs)), error.msg)
        raise JsoncError(error.lineno, cause) from None
    except (RecursionError, ValueError):
        raise JsoncError(1, "a value is too large or too deeply nested") from None


def blanked(text: str) -> str:
    """`text` with spaces for its comments and trailing commas, so that positions stay true."""
    return _TRAILING_COMMA.sub(_blank, _COMMENT.sub(_blank, text))


def line_of(text: str, *path: str | int) -> int:
    """The line of the value at a path of keys and indexes, or else of the nearest thing that holds it."""
    lines = _lines(text)
    return next((lines[path[:length]] for length in range(len(path), 0, -1) if path[:length] in lines), 1)


@lru_cache(maxsize=4)
def _lines(text: str) -> dict[tuple[str | int, ...], int]:
    lines: dict[tuple[str | int, ...], int] = {}
    path: list[str | int] = []
    line, is_due = 1, False
    for token in _TOKEN.findall(blanked(text)):
        if token == "\n":
            line += 1
            continue
        if is_due and token not in ("]", "}"):
            with contextlib.suppress(ValueError):
                path[-1] = path[-1] + 1 if isinstance(path[-1], int) else str(json.loads(token))
            if len(path) <= _MAX_NAMED_DEPTH:
                lines.setdefault(tuple(path), line)
        if token in ("[", "{"):
            path.append(-1 if token == "[" else "")
        elif token in ("]", "}"):
            del path[-1:]
        is_due = bool(path) and token in ("[", "{", ",")
    return lines


def _blank(found: re.Match[str]) -> str:
    return re.sub(r"[^\n]", " ", found[0]) if found[1] else found[0]


def _pool(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A repeated key adds to the earlier one, so that a second `deny` list cannot hide the first."""
    pooled: dict[str, Any] = {}
    for key, value in pairs:
        earlier = pooled.get(key)
        if isinstance(earlier, list) and isinstance(value, list):
            value = earlier + value
        elif isinstance(earlier, dict) and isinstance(value, dict):
            value = _pool([*earlier.items(), *value.items()])
        pooled[key] = value
    return pooled
