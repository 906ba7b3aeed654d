"""A TOML file cut into tables and statements that keep their text.

tomlkit cannot hold the whole file, since it moves `[[language]]` tables together when others lie between them.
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
    data: dict[str, Any]

    @classmethod
    def signed(cls, key: str, value: object) -> "Statement":
        """A line that ends in its own checksum, by which `is_ours` tells whether it has been edited."""
        line = f"{key} = {inline(value)}"
        return cls(f"{line} # pillion setup {_checksum({key: value})}\n", {key: value})

    @property
    def was_ours(self) -> bool:
        return bool(self.data) and "# pillion setup " in self.text

    @property
    def is_ours(self) -> bool:
        found = _SIGNED.fullmatch(self.text)
        return bool(found and found[2] == _checksum(self.data))


@dataclass(slots=True)
class Section:
    name: tuple[str, ...]  # Empty for what comes before the first header.
    header: str
    statements: list[Statement] = field(default_factory=list)

    @property
    def settings(self) -> list[Statement]:
        return [statement for statement in self.statements if statement.data]

    def find(self, key: str) -> Statement | None:
        return next((statement for statement in self.statements if key in statement.data), None)

    def __str__(self) -> str:
        return self.header + "".join(statement.text for statement in self.statements)


def parse(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise UnusableFile(str(error)) from None


def split(text: str) -> list[Section]:
    parse(text)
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
    """Comments are the user's, so they stay. The blank line above a table goes with it."""
    kept: list[Section] = []
    gone = set(map(id, unwanted))
    for section in sections:
        if id(section) not in gone:
            kept.append(section)
            continue
        above = kept[-1].statements
        if above and above[-1].text == "\n":
            above.pop()
        above += [statement for statement in section.statements if not statement.data]
    if len(kept) < len(sections) and kept[0].statements and kept[0].statements[0].text == "\n":
        del kept[0].statements[0]
    return kept


def unsigned(text: str) -> str:
    return _SIGNED.sub(r"\1\n", text)


def inline(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(inline, value))}]"
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{key} = {inline(item)}' for key, item in value.items())} }}"
    return tomlkit.string(str(value)).as_string()


def _statements(text: str) -> Iterator[Statement]:
    """A statement is the shortest run of lines that parses."""
    pending = ""
    for line in re.findall(r".*\n|.+", text):
        pending += line
        try:
            yield Statement(pending, tomllib.loads(pending))
        except tomllib.TOMLDecodeError:
            continue
        pending = ""


def _name(header: object) -> tuple[str, ...]:
    if not (isinstance(header, dict) and header):
        return ()
    [(key, rest)] = header.items()
    return (key, *_name(rest))


def _checksum(data: dict[str, Any]) -> str:
    return f"{zlib.crc32(inline(data).encode()) & 0xFFFF:04x}"
