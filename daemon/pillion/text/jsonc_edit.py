"""Adding a member to a JSON object, and taking one out, with comments and all other text left as they were."""

import json
import re
from collections.abc import Iterator, Sequence

from pillion.text import jsonc

_GAP = re.compile(r"[\s,:]*")
_COMMA = re.compile(r"^[ \t]*+((?>\s|//.*|/\*[\s\S]*?\*/)*+),")
_DECODER = json.JSONDecoder()


def with_member(text: str, path: Sequence[str], value: object) -> str:
    """`text` is an object or nothing, with LF endings. Objects on the way are made, and the last key is new."""
    if not jsonc.blanked(text).strip():
        text += "{}\n"
    plain = jsonc.blanked(text)
    opening, rest = _descend(plain, path[:-1])
    key, *inner = [*rest, path[-1]]
    for name in reversed(inner):
        value = {name: value}
    step = found[1] if (found := re.search(r'^([ \t]+)"', plain, re.MULTILINE)) else "  "
    margin = re.findall(r"^[ \t]*", plain[plain.rfind("\n", 0, opening) + 1 :])[0]
    member = f"\n{json.dumps(key)}: {json.dumps(value, indent=step, ensure_ascii=False)}"
    member = member.replace("\n", f"\n{margin}{step}")
    if not (members := list(_members(plain, opening))):
        is_closed_at_once = "\n" not in plain[opening : plain.index("}", opening)]
        return text[: opening + 1] + member + f"\n{margin}" * is_closed_at_once + text[opening + 1 :]
    end = members[-1][3]
    remark = re.match(r"[ \t]*,?[ \t]*//.*", text[end:])  # It stays on the line that it is about.
    said = remark[0] if remark else ""
    comma = "" if said.lstrip().startswith(",") else ","
    return text[:end] + comma + said + member + text[end + len(said) :]


def without_member(text: str, path: Sequence[str]) -> str:
    plain = jsonc.blanked(text)
    opening, rest = _descend(plain, path[:-1])
    members = [] if rest else list(_members(plain, opening))
    for at, (key, start, _, end) in enumerate(members):
        if key == path[-1]:
            before = text[:start].rstrip(" \t")
            after = _COMMA.sub(r"\1", text[end:])
            if before.endswith("\n") and not after.partition("\n")[0].strip():
                before = before[:-1]
            if at and at == len(members) - 1:
                last = members[at - 1][3]
                comma = plain.index(",", last)
                before = before[:comma] + before[comma + 1 :]
            return without_member(before + after, path)
    return text


def _descend(plain: str, path: Sequence[str]) -> tuple[int, Sequence[str]]:
    """Where the deepest object on a path opens, and the keys that are left."""
    opening = plain.index("{")
    while path and (inner := [at for key, _, at, _ in _members(plain, opening) if key == path[0] and plain[at] == "{"]):
        opening, path = inner[0], path[1:]
    return opening, path


def _members(plain: str, opening: int) -> Iterator[tuple[str, int, int, int]]:
    """Each key, where it starts, and where its value starts and ends."""

    def next_token(at: int) -> int:
        return at + len(found[0]) if (found := _GAP.match(plain, at)) else at

    end = opening + 1
    while plain[start := next_token(end)] != "}":
        key, end = _DECODER.raw_decode(plain, start)
        _, end = _DECODER.raw_decode(plain, value := next_token(end))
        yield key, start, value, end
