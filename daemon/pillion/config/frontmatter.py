"""The YAML at the top of a Markdown file, read as leniently as people write it."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from pillion.errors import PillionError
from pillion.policy.settings.scope import split_rules

_MAX_CHARACTERS = 64 * 1024
_MAX_EXPANDED = 4 * _MAX_CHARACTERS
_MAX_LIST_LENGTH = 16 * 1024
_MAX_DEPTH = 20
_OPENING = re.compile(r"\s*+(?<![^\n])---[ \t]*+\n")
_CLOSING = re.compile(r"^(?:---|\.\.\.)[ \t]*+(?:\n|\Z)", re.MULTILINE)
_KEY = re.compile(r"""(["']?)([A-Za-z_][\w.-]*+)\1[ \t]*+:(?!//)""")
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,17})(\.[0-9]{1,17})?")
_CONSTANTS = {"true": True, "false": False, "null": None, "~": None, "": None}
_FLAGS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}


class BadPage(PillionError):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(f"line {line}: {cause}")
        self.line, self.cause = line, cause


class _NotYaml(BadPage):
    """It may still be plain text that its author did not think to quote."""


@dataclass(frozen=True, slots=True)
class Field:
    value: object
    line: int
    written: str


@dataclass(frozen=True, slots=True)
class Page:
    """Each reader of a field raises BadPage for a value of the wrong kind."""

    body: str
    first_line: int = 1  # Of the body.
    fields: Mapping[str, Field] = field(default_factory=dict)

    def value(self, key: str) -> object:
        return self.fields[key].value if key in self.fields else None

    def fault(self, key: str, wanted: str) -> BadPage:
        return BadPage(self.fields[key].line if key in self.fields else 1, f"`{key}` must be {wanted}")

    def text(self, key: str) -> str:
        """YAML makes a list of `[file]` and a number of `1.10`, but the author meant those very characters."""
        value = self.value(key)
        return "" if value is None else (value if isinstance(value, str) else self.fields[key].written).strip()

    def flag(self, key: str, *, default: bool = False) -> bool:
        if (value := self.value(key)) is None:
            return default
        if (flag := _FLAGS.get(str(value).lower())) is None:
            raise self.fault(key, "true or false")
        return flag

    def strings(self, key: str) -> tuple[str, ...]:
        """A list, or one string as a list of one."""
        value = self.value(key)
        listed = [one for one in (value if isinstance(value, list) else [value]) if one is not None]
        if any(isinstance(one, list | dict) for one in listed):
            raise self.fault(key, "a list of strings")
        return tuple(str(one).strip() for one in listed)

    def names(self, key: str) -> tuple[str, ...]:
        """Names or permission rules, in a list or with commas or spaces between them."""
        if sum(map(len, listed := self.strings(key))) > _MAX_LIST_LENGTH:
            raise self.fault(key, f"shorter than {_MAX_LIST_LENGTH // 1024} KB")
        return split_rules(listed)

    def mapping(self, key: str) -> Mapping[str, object]:
        if not isinstance(value := self.value(key) or {}, dict):
            raise self.fault(key, "a mapping")
        return value


def parse(text: str) -> Page:
    """`text` has no BOM, and its lines end in LF."""
    if not (opening := _OPENING.match(text)):
        return Page(text)
    line = opening[0].count("\n")
    if not (closing := _CLOSING.search(text, opening.end())):
        raise BadPage(line, "the frontmatter has no closing `---`")
    if len(header := text[opening.end() : closing.start()]) > _MAX_CHARACTERS:
        raise BadPage(line, f"the frontmatter is longer than {_MAX_CHARACTERS // 1024} KB")
    return Page(text[closing.end() :], line + header.count("\n") + 2, _fields(header, line + 1))


@lru_cache(maxsize=1024)
def _fields(header: str, first: int) -> Mapping[str, Field]:
    header = re.sub(r"(?m)^[ \t\xa0]+", lambda indent: indent[0].replace("\xa0", " ").expandtabs(4), header)
    entries = list(_entries(header, first))
    try:
        whole = _load(header, first)
    except _NotYaml:
        whole = None
    if isinstance(whole, dict):
        places = {key: (line, written) for key, line, written in entries}
        return {key: Field(value, *places.get(key, (first, str(value)))) for key, value in whole.items()}
    return {key: Field(_alone(key, line, written), line, written) for key, line, written in entries}


def _entries(header: str, first: int) -> Iterator[tuple[str, int, str]]:
    """Each key at the margin, its line, and all that follows its colon. Text before any key has an empty one."""
    key, start, lines = "", first, list[str]()
    for number, line in enumerate(header.split("\n"), first):
        if found := _KEY.match(line):
            if key or lines:
                yield key, start, "\n".join(lines)
            key, start, lines = found[2], number, [line[found.end() :]]
        elif key or lines:
            lines.append("" if line.startswith("#") else line)
        elif line.strip() and not line.lstrip().startswith("#"):
            start, lines = number, [line]
    if key or lines:
        yield key, start, "\n".join(lines)


def _alone(key: str, line: int, written: str) -> object:
    """One entry of frontmatter that is not valid as a whole, most often for a colon or a star without quotes."""
    if not key:
        raise BadPage(line, "`key: value` is expected")
    try:
        loaded = _load(f"value: {written}", line)
        if isinstance(loaded, dict) and len(loaded) == 1:
            return loaded["value"]
        fault = BadPage(line, f"`{key}` is not valid YAML")
    except _NotYaml as error:
        fault = error
    head, *rest = (one.strip() for one in written.rstrip().split("\n"))
    if not head and all(one.startswith("- ") for one in rest if one):
        return [_unquoted(one[2:].strip(), key, line + offset) for offset, one in enumerate(rest, 1) if one]
    if not head and (not (inner := next(filter(None, rest), "")) or inner.startswith("- ") or _KEY.match(inner)):
        raise fault
    text = "\n".join(rest if re.fullmatch(r"([|>][+-]?)?", head) else [head, *rest]).strip()
    return _unquoted(text, key, line)


def _unquoted(text: str, key: str, line: int) -> str:
    opening = text[:1]
    if closing := {"[": "]", "{": "}"}.get(opening):
        if text.count(opening) > text.count(closing):
            raise BadPage(line, f"a bracket in `{key}` is not closed")
    elif opening in ("'", '"'):
        if text.count(opening) == 1:
            raise BadPage(line, f"a quote in `{key}` is not closed")
        return text[1:-1] if text.endswith(opening) else text
    return text


def _load(text: str, first: int) -> object:
    import yaml

    try:
        # Only the parser's events are used. PyYAML's own builder has no limit on depth or on aliases.
        events = yaml.parse(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
        builder = _Builder(events, first, first + text.rstrip().count("\n"))
        values = [builder.build(event, 0) for event in events if isinstance(event, yaml.NodeEvent)]
    except (yaml.YAMLError, UnicodeError) as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", "a character is not allowed")
        line = min(mark.line, text.rstrip().count("\n")) if mark else 0
        raise _NotYaml(first + line, f"the frontmatter is not valid YAML ({problem})") from None
    return values[0] if values else {}


class _Builder:
    def __init__(self, events: Iterator[Any], first: int, last: int) -> None:
        self._events = events
        self._first, self._last = first, last  # Lines. YAML counts U+2028 as a break too.
        self._anchors: dict[str, tuple[object, int, int]] = {}  # A value, its size, and how deep it goes.
        self._size = 0
        self._deepest = 0

    def build(self, event: Any, depth: int) -> object:
        kind, line, size = type(event).__name__, min(self._first + event.start_mark.line, self._last), self._size
        value: object
        if kind == "AliasEvent":
            if event.anchor not in self._anchors:
                raise _NotYaml(line, f"there is no anchor &{event.anchor}")
            value, weight, height = self._anchors[event.anchor]
            self._grow(weight, depth + height, line)
            return value
        if event.tag:
            raise _NotYaml(line, "YAML tags are not read")
        self._grow(1 + len(getattr(event, "value", "")), depth, line)
        if kind == "ScalarEvent":
            value = event.value if event.style else _plain(event.value)
        else:
            inside = []
            while not type(inner := next(self._events)).__name__.endswith("EndEvent"):
                inside.append(self.build(inner, depth + 1))
            is_list = kind == "SequenceStartEvent"
            value = inside if is_list else dict(zip(map(str, inside[::2]), inside[1::2], strict=True))
        if event.anchor:
            self._anchors[event.anchor] = (value, self._size - size, self._deepest - depth)
        return value

    def _grow(self, size: int, depth: int, line: int) -> None:
        self._size, self._deepest = self._size + size, max(self._deepest, depth)
        if self._size > _MAX_EXPANDED:
            raise BadPage(line, f"aliases make the frontmatter longer than {_MAX_EXPANDED // 1024} KB")
        if depth > _MAX_DEPTH:
            raise BadPage(line, f"the frontmatter is nested more than {_MAX_DEPTH} deep")


def _plain(text: str) -> object:
    """As JSON would have it. YAML 1.1 would make `no` false and `12:30` a number."""
    if number := _NUMBER.fullmatch(text):
        return float(text) if number[1] else int(text)
    return _CONSTANTS.get(text.lower(), text)
