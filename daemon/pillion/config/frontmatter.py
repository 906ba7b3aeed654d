"""Parses the YAML at the top of a Markdown file, as leniently as people write it.

The frontmatter is first read as one YAML document. If it is not valid as a whole, most often because a description has
a colon or a star without quotes, each top-level key is read on its own. A value that is still not YAML is then taken as
plain text, unless it looks like a broken list, mapping or quotation.
"""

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
    """A Markdown file cannot be used. `line` counts from 1, and `cause` is a clause."""

    def __init__(self, line: int, cause: str) -> None:
        super().__init__(f"line {line}: {cause}")
        self.line = line
        self.cause = cause


class _NotYaml(BadPage):
    """Text is not valid YAML. It may still be plain text that its author did not think to quote."""


@dataclass(frozen=True, slots=True)
class Field:
    """One top-level key of the frontmatter: its parsed value, its line, and its value as it was written."""

    value: object
    line: int
    written: str


@dataclass(frozen=True, slots=True)
class Page:
    """A Markdown file, split into its frontmatter and its body.

    Each method that reads a field raises BadPage for a value of the wrong type. A missing field reads as empty.
    """

    body: str
    first_line: int = 1  # Of the body.
    fields: Mapping[str, Field] = field(default_factory=dict)

    def value(self, key: str) -> object:
        return self.fields[key].value if key in self.fields else None

    def fault(self, key: str, wanted: str) -> BadPage:
        """Return the error for a field that is not `wanted`, such as "a mapping"."""
        return BadPage(self.fields[key].line if key in self.fields else 1, f"`{key}` must be {wanted}")

    def text(self, key: str) -> str:
        """Read a field as text."""
        value = self.value(key)
        if value is None:
            return ""
        if isinstance(value, str):
            return value.strip()
        # YAML makes a list of `[file]` and a number of `1.10`, but the author meant those very characters.
        return self.fields[key].written.strip()

    def flag(self, key: str, *, default: bool = False) -> bool:
        if (value := self.value(key)) is None:
            return default
        if (flag := _FLAGS.get(str(value).lower())) is None:
            raise self.fault(key, "true or false")
        return flag

    def strings(self, key: str) -> tuple[str, ...]:
        """Read a list of strings. A single string counts as a list of one."""
        value = self.value(key)
        elements = value if isinstance(value, list) else [value]
        if any(isinstance(element, list | dict) for element in elements):
            raise self.fault(key, "a list of strings")
        return tuple(str(element).strip() for element in elements if element is not None)

    def names(self, key: str) -> tuple[str, ...]:
        """Read names or permission rules, given as a list or with commas or spaces between them."""
        strings = self.strings(key)
        if sum(map(len, strings)) > _MAX_LIST_LENGTH:
            raise self.fault(key, f"shorter than {_MAX_LIST_LENGTH // 1024} KB")
        return split_rules(strings)

    def mapping(self, key: str) -> Mapping[str, object]:
        value = self.value(key) or {}
        if not isinstance(value, dict):
            raise self.fault(key, "a mapping")
        return value


def parse(text: str) -> Page:
    """Split a file into frontmatter and body. `text` must have no BOM, and its lines must end in LF."""
    opening = _OPENING.match(text)
    if not opening:
        return Page(text)
    opening_line = opening[0].count("\n")
    closing = _CLOSING.search(text, opening.end())
    if not closing:
        raise BadPage(opening_line, "the frontmatter has no closing `---`")
    header = text[opening.end() : closing.start()]
    if len(header) > _MAX_CHARACTERS:
        raise BadPage(opening_line, f"the frontmatter is longer than {_MAX_CHARACTERS // 1024} KB")
    closing_line = opening_line + header.count("\n") + 1
    return Page(text[closing.end() :], closing_line + 1, _parse_fields(header, opening_line + 1))


@lru_cache(maxsize=1024)
def _parse_fields(header: str, first_line: int) -> Mapping[str, Field]:
    # YAML allows only spaces as indentation, but people use tabs and paste no-break spaces.
    header = re.sub(r"(?m)^[ \t\xa0]+", lambda indent: indent[0].replace("\xa0", " ").expandtabs(4), header)
    entries = list(_split_entries(header, first_line))
    try:
        document = _load_yaml(header, first_line)
    except _NotYaml:
        document = None
    if not isinstance(document, dict):
        return {key: Field(_parse_entry(key, line, written), line, written) for key, line, written in entries}
    as_written = {key: (line, written) for key, line, written in entries}
    fields = {}
    for key, value in document.items():
        line, written = as_written.get(key, (first_line, str(value)))
        fields[key] = Field(value, line, written)
    return fields


def _split_entries(header: str, first_line: int) -> Iterator[tuple[str, int, str]]:
    """Yield each unindented key, its line, and all the text from its colon to the next key.

    Text that comes before the first key is yielded with an empty key.
    """
    key = ""
    start = first_line
    lines: list[str] = []
    for number, line in enumerate(header.split("\n"), first_line):
        if found := _KEY.match(line):
            if lines:
                yield key, start, "\n".join(lines)
            key = found[2]
            start = number
            lines = [line[found.end() :]]
        elif lines:
            lines.append("" if line.startswith("#") else line)
        elif line.strip() and not line.lstrip().startswith("#"):
            start = number
            lines = [line]
    if lines:
        yield key, start, "\n".join(lines)


def _parse_entry(key: str, line: int, written: str) -> object:
    """Read one entry of frontmatter that is not valid as a whole: as YAML if possible, and otherwise as text."""
    if not key:
        raise BadPage(line, "`key: value` is expected")
    try:
        loaded = _load_yaml(f"value: {written}", line)
        if isinstance(loaded, dict) and len(loaded) == 1:
            return loaded["value"]
        fault = BadPage(line, f"`{key}` is not valid YAML")
    except _NotYaml as error:
        fault = error
    head, *rest = (text.strip() for text in written.rstrip().split("\n"))
    if not head:  # The value starts below its key.
        nonblank = [text for text in rest if text]
        if all(text.startswith("- ") for text in nonblank):
            return [_unquoted(text[2:].strip(), key, number) for number, text in enumerate(rest, line + 1) if text]
        if nonblank[0].startswith("- ") or _KEY.match(nonblank[0]):
            raise fault  # This is a broken list or mapping, rather than text.
    is_block = re.fullmatch(r"([|>][+-]?)?", head)
    value_lines = rest if is_block else [head, *rest]
    return _unquoted("\n".join(value_lines).strip(), key, line)


def _unquoted(text: str, key: str, line: int) -> str:
    """Return `text` without the quotes around it. Raises BadPage if it opens a quote or bracket and never closes it."""
    opening = text[:1]
    if closing := {"[": "]", "{": "}"}.get(opening):
        if text.count(opening) > text.count(closing):
            raise BadPage(line, f"a bracket in `{key}` is not closed")
    elif opening in ("'", '"'):
        if text.count(opening) == 1:
            raise BadPage(line, f"a quote in `{key}` is not closed")
        return text[1:-1] if text.endswith(opening) else text
    return text


def _load_yaml(text: str, first_line: int) -> object:
    import yaml

    last_index = text.rstrip().count("\n")
    try:
        # Only the parser's events are used. PyYAML's own builder has no limit on depth or on aliases.
        events = yaml.parse(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
        builder = _ValueBuilder(events, first_line, first_line + last_index)
        values = [builder.build(event, 0) for event in events if isinstance(event, yaml.NodeEvent)]
    except (yaml.YAMLError, UnicodeError) as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", "a character is not allowed")
        index = min(mark.line, last_index) if mark else 0
        raise _NotYaml(first_line + index, f"the frontmatter is not valid YAML ({problem})") from None
    return values[0] if values else {}


class _ValueBuilder:
    """Builds plain values from YAML's parser events, within limits on their size and depth."""

    def __init__(self, events: Iterator[Any], first_line: int, last_line: int) -> None:
        self._events = events
        self._first_line = first_line
        self._last_line = last_line  # YAML counts U+2028 as a line break too, so its line numbers can be too high.
        self._anchors: dict[str, tuple[object, int, int]] = {}  # A value, its size, and how deep it goes.
        self._size = 0
        self._deepest = 0

    def build(self, event: Any, depth: int) -> object:
        """Build the value that starts with `event`, consuming the events inside it."""
        kind = type(event).__name__
        line = min(self._first_line + event.start_mark.line, self._last_line)
        size_before = self._size
        value: object
        if kind == "AliasEvent":
            if event.anchor not in self._anchors:
                raise _NotYaml(line, f"there is no anchor &{event.anchor}")
            value, size, height = self._anchors[event.anchor]
            self._grow(size, depth + height, line)
            return value
        if event.tag:
            raise _NotYaml(line, "YAML tags are not read")
        self._grow(1 + len(getattr(event, "value", "")), depth, line)
        if kind == "ScalarEvent":
            value = event.value if event.style else _plain_scalar(event.value)
        elif kind == "SequenceStartEvent":
            value = self._build_children(depth + 1)
        else:
            children = self._build_children(depth + 1)  # Keys and values alternate.
            value = dict(zip(map(str, children[::2]), children[1::2], strict=True))
        if event.anchor:
            self._anchors[event.anchor] = (value, self._size - size_before, self._deepest - depth)
        return value

    def _build_children(self, depth: int) -> list[object]:
        children = []
        for event in self._events:
            if type(event).__name__.endswith("EndEvent"):
                break
            children.append(self.build(event, depth))
        return children

    def _grow(self, size: int, depth: int, line: int) -> None:
        self._size += size
        self._deepest = max(self._deepest, depth)
        if self._size > _MAX_EXPANDED:
            raise BadPage(line, f"aliases make the frontmatter longer than {_MAX_EXPANDED // 1024} KB")
        if depth > _MAX_DEPTH:
            raise BadPage(line, f"the frontmatter is nested more than {_MAX_DEPTH} deep")


def _plain_scalar(text: str) -> object:
    """Convert an unquoted scalar as JSON would. YAML 1.1 would make `no` false and `12:30` a number."""
    if number := _NUMBER.fullmatch(text):
        return float(text) if number[1] else int(text)
    return _CONSTANTS.get(text.lower(), text)
