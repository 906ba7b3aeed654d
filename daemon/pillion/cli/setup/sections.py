"""A TOML file cut into tables and statements that keep their exact text.

tomlkit cannot hold the whole file, since it moves `[[language]]` tables together when others lie between them.

A setting that setup writes is signed: its line ends in a comment with a checksum of its key and value. Setup can
therefore tell its own settings from the user's, and notice when the user has edited one.
"""

import re
import tomllib
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import tomlkit

from pillion.cli.setup.rewrite import UnusableFile

_SIGNED = re.compile(r"(.*) # pillion setup ([0-9a-f]{4})\n?")


@dataclass(slots=True)
class Statement:
    """A key and its value, a header, a comment or a blank line."""

    text: str
    data: dict[str, Any]  # What the text parses to. It is empty for a comment or a blank line.

    @classmethod
    def signed(cls, key: str, value: object) -> "Statement":
        """A setting whose line ends in setup's signature."""
        line = f"{key} = {inline(value)}"
        return cls(f"{line} # pillion setup {_checksum({key: value})}\n", {key: value})

    @property
    def was_ours(self) -> bool:
        """Whether setup wrote this setting, even if the user has edited it since."""
        return bool(self.data) and "# pillion setup " in self.text

    @property
    def is_ours(self) -> bool:
        """Whether setup wrote this setting, and it still has the value that setup gave it."""
        found = _SIGNED.fullmatch(self.text)
        return bool(found and found[2] == _checksum(self.data))


@dataclass(slots=True)
class Section:
    """A table's header, and the statements up to the next header."""

    name: tuple[str, ...]  # Empty for what comes before the first header.
    header: str
    statements: list[Statement] = field(default_factory=list)

    @property
    def settings(self) -> list[Statement]:
        return [statement for statement in self.statements if statement.data]

    def find(self, key: str) -> Statement | None:
        for statement in self.statements:
            if key in statement.data:
                return statement
        return None

    def __str__(self) -> str:
        return self.header + "".join(statement.text for statement in self.statements)


def parse(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise UnusableFile(str(error)) from None


def split(text: str) -> list[Section]:
    parse(text)  # This refuses invalid TOML.
    sections = [Section((), "")]
    for statement in _statements(text):
        if statement.text.lstrip().startswith("["):
            sections.append(Section(_name(statement.data), statement.text))
        else:
            sections[-1].statements.append(statement)
    return sections


def joined(sections: list[Section]) -> str:
    return "".join(map(str, sections))


def without(sections: list[Section], unwanted: list[Section]) -> list[Section]:
    """Remove tables, each with the blank line above it. Comments inside them are the user's, so those stay."""
    kept: list[Section] = []
    unwanted_ids = {id(section) for section in unwanted}
    for section in sections:
        if id(section) not in unwanted_ids:
            kept.append(section)
            continue
        above = kept[-1].statements
        if above and above[-1].text == "\n":
            above.pop()
        above.extend(statement for statement in section.statements if not statement.data)
    top = kept[0].statements
    if len(kept) < len(sections) and top and top[0].text == "\n":  # Leave no blank line at the top of the file.
        del top[0]
    return kept


def unsigned(text: str) -> str:
    """Remove setup's signature from a line."""
    return _SIGNED.sub(r"\1\n", text)


def inline(value: object) -> str:
    """Write a string, or a list or table of such values, as TOML on one line."""
    if isinstance(value, list):
        items = ", ".join(inline(item) for item in value)
        return f"[{items}]"
    if isinstance(value, dict):
        pairs = ", ".join(f"{key} = {inline(item)}" for key, item in value.items())
        return f"{{ {pairs} }}"
    return tomlkit.string(str(value)).as_string()


def _statements(text: str) -> Iterator[Statement]:
    """Split TOML into statements, each of which is the shortest run of lines that parses."""
    pending = ""
    for line in re.findall(r".*\n|.+", text):
        pending += line
        try:
            yield Statement(pending, tomllib.loads(pending))
        except tomllib.TOMLDecodeError:
            continue
        pending = ""


def _name(header: object) -> tuple[str, ...]:
    """The keys of a parsed header. For example, `[a.b]` parses to `{"a": {"b": {}}}`, and gives `("a", "b")`."""
    if not (isinstance(header, dict) and header):
        return ()
    [(key, rest)] = header.items()
    return (key, *_name(rest))


def _checksum(data: dict[str, Any]) -> str:
    return f"{zlib.crc32(inline(data).encode()) & 0xFFFF:04x}"
