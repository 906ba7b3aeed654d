"""JSON as people save it: with comments, trailing commas, a BOM, or nothing at all."""

import json
import re
from typing import Any

_STRING = r'"(?:[^"\\\n]|\\.)*+"'
_COMMENT = re.compile(rf"{_STRING}|(//[^\r\n]*|/\*[\s\S]*?\*/)")
_TRAILING_COMMA = re.compile(rf"{_STRING}|(,)(?=\s*[\]}}])")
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
