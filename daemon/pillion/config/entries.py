"""Checked access to the values in a JSON settings file, with errors that name the line of the fault.

This module also has the few helpers that hooks and MCP servers share.
"""

import contextlib
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from pillion import home
from pillion.config.item import Item, LoadStatus, unknown_key

Key = str | int


class BadEntry(Exception):
    """A JSON value cannot be used. `origin` is its file and line, and `cause` is a clause."""

    def __init__(self, origin: str, cause: str, standing: LoadStatus = LoadStatus.SKIPPED) -> None:
        self.origin = origin
        self.cause = cause
        self.standing = standing


@dataclass(frozen=True, slots=True)
class Entry:
    """A JSON value that knows where it is in its file.

    Each reading method raises BadEntry for a value of the wrong type. A missing key gives an entry whose value is None,
    which reads as empty or false.
    """

    value: object
    locate: Callable[..., str]  # From a path of keys and indexes to a file and line.
    path: tuple[Key, ...] = ()

    @property
    def origin(self) -> str:
        return self.locate(*self.path)

    def fault(self, cause: str, standing: LoadStatus = LoadStatus.SKIPPED) -> BadEntry:
        return BadEntry(self.origin, cause, standing)

    def must_be(self, wanted: str) -> BadEntry:
        """Return the error for a value that is not `wanted`, such as "a list"."""
        key = self.path[-1]
        subject = f"`{key}`" if isinstance(key, str) else f"each of `{self.path[-2]}`"
        return self.fault(f"{subject} must be {wanted}")

    def __getitem__(self, key: str) -> "Entry":
        return Entry(self._fields().get(key), self.locate, (*self.path, key))

    def members(self) -> dict[str, "Entry"]:
        return {key: self[key] for key in self._fields()}

    def elements(self) -> list["Entry"]:
        if self.value is None:
            return []
        if not isinstance(self.value, list):
            raise self.must_be("a list")
        return [Entry(element, self.locate, (*self.path, index)) for index, element in enumerate(self.value)]

    def text(self) -> str:
        """Read a string. Numbers and booleans are accepted, since a port or a switch often lacks its quotes."""
        if self.value is None:
            return ""
        if isinstance(self.value, bool | int | float):
            return str(self.value).lower()
        if not isinstance(self.value, str) or re.search("[\0\ud800-\udfff]", self.value):
            raise self.must_be("a string of text")
        return self.value

    def texts(self) -> tuple[str, ...]:
        return tuple(entry.text() for entry in self.elements())

    def pairs(self) -> tuple[tuple[str, str], ...]:
        """Read an object whose values are strings."""
        return tuple((key, entry.text()) for key, entry in self.members().items())

    def flag(self) -> bool:
        if not isinstance(self.value, bool | None):
            raise self.must_be("true or false")
        return bool(self.value)

    def amount(self, unit: str) -> float | None:
        """Read a positive number. `unit` is for the error message."""
        if self.value is None:
            return None
        if isinstance(self.value, bool) or not isinstance(self.value, int | float) or not 0 < self.value < 1e12:
            raise self.must_be(f"a number of {unit} above 0")
        return self.value

    def stray_keys(self, known: Collection[str], unsupported: Collection[str] = ()) -> Iterator[Item]:
        """Yield an item for each key of this object that has no effect."""
        for key, entry in self.members().items():
            if key not in known and not is_comment(key):
                remark = unknown_key(key, known, unsupported)
                yield Item("key", key, entry.origin, LoadStatus.UNSUPPORTED, remark)

    def _fields(self) -> Mapping[str, object]:
        if self.value is None:
            return {}
        if not isinstance(self.value, dict):
            raise self.must_be("an object")
        return self.value


@contextlib.contextmanager
def trying(items: list[Item], kind: str, name: str) -> Iterator[None]:
    """Catch BadEntry in the block and add it to `items`, so that the caller can go on to the next entry."""
    try:
        yield
    except BadEntry as error:
        items.append(Item(kind, name, error.origin, error.standing, error.cause))


def neutral_folder() -> Path:
    """Return the folder in which the user's own hooks and servers start while a project is not trusted.

    They cannot start in the project, because Python, npx and uv run code that they find in their working folder.
    """
    return Path(home.state_folder(), "neutral")


def is_comment(key: str) -> bool:
    """Whether a key is meant as a comment. JSON has no comments, so people write them as keys."""
    return key.startswith(("_", "$", "//", "#")) or key in ("comment", "description")


def is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def without_secrets(url: str) -> str:
    """Return `url` without its user and its query, which often hold keys."""
    without_user = re.sub(r"(?<=//)[^/]*@", "", url)
    return re.sub(r"\?.*", "?…", without_user, flags=re.DOTALL)
