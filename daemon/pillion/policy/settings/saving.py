"""Adding allow rules to a settings file, with every other byte left as it was."""

import json
import os
import re
import threading
from collections.abc import Sequence
from pathlib import Path

from pillion.errors import PillionError
from pillion.files import write_atomically
from pillion.policy.settings.files import Settings
from pillion.text import jsonc

_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"|[{}\[\]]')
_ONE_AT_A_TIME = threading.Lock()


def save_allow_rules(file: Path, rules: Sequence[str]) -> None:
    real = Path(os.path.realpath(file))
    try:
        with _ONE_AT_A_TIME:
            data = real.read_bytes() if real.exists() else b""
            known = Settings.parse(str(file), data).allow
            encoding = json.detect_encoding(data)
            errors = "surrogateescape" if encoding.startswith("utf-8") else "surrogatepass"
            text = data.decode(encoding, errors)
            for rule in dict.fromkeys(rules):
                text = text if rule in known else _with_rule(text, rule)
            data = text.encode(encoding, errors)
            if not set(rules) <= set(Settings.parse(str(file), data).allow):
                raise PillionError(f"cannot add a rule to {file}: `allow` must be one list of rules.")
            real.parent.mkdir(0o700, parents=True, exist_ok=True)
            write_atomically(real, data)
    except OSError as error:
        raise PillionError(f"cannot save the rule to {file}: {str(error.strerror).lower()}.") from None


def _with_rule(text: str, rule: str) -> str:
    newline = "\r\n" if "\r\n" in text else "\n"
    if not jsonc.blanked(text).strip():
        text += f"{newline if text else ''}{{{newline}}}{newline}"
    plain = jsonc.blanked(text)
    start, lines = plain.index("{"), [json.dumps(rule)]
    keys = [("permissions", "{}"), ("allow", "[]")]
    while keys and (found := _value_of(plain, start, keys[0][0], keys[0][1][0])):
        start, keys = found, keys[1:]
    for key, (opening, closing) in ((key, tuple(pair)) for key, pair in reversed(keys)):
        lines = [f'"{key}": {opening}', *(f"  {line}" for line in lines), closing]
    indent = "  " * (3 - len(keys))
    is_empty = plain[start + 1 :].lstrip()[0] in "]}"
    # Going first needs no comma after an earlier item, where a comment or a trailing comma may already be.
    addition = "".join(f"{newline}{indent}{line}" for line in lines) + ("" if is_empty else ",")
    rest_of_line = plain[start + 1 :].partition("\n")[0]
    is_clear = not rest_of_line.strip() and "/*" not in text[start : start + 1 + len(rest_of_line)]
    at = (
        start
        + 1
        + (len(rest_of_line) - (newline == "\r\n" and text[start + len(rest_of_line)] == "\r") if is_clear else 0)
    )
    return text[:at] + addition + text[at:]


def _value_of(plain: str, start: int, key: str, opening: str) -> int | None:
    """Where the value of `key` opens, in the object that opens at `start`."""
    depth = 0
    for token in _TOKEN.finditer(plain, start):
        depth += (token[0] in "{[") - (token[0] in "}]")
        if depth == 0:
            break
        if depth == 1 and token[0] == f'"{key}"' and (found := re.match(rf"\s*:\s*\{opening}", plain[token.end() :])):
            return token.end() + found.end() - 1
    return None
