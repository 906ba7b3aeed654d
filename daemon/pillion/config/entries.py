"""An object in a JSON file, read a key at a time, so that each fault can name its line."""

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
    def __init__(self, origin: str, cause: str, standing: LoadStatus = LoadStatus.SKIPPED) -> None:
        self.origin, self.cause, self.standing = origin, cause, standing


@dataclass(frozen=True, slots=True)
class Entry:
    """Each reader raises BadEntry for a value of the wrong kind."""

    value: object
    locate: Callable[..., str]  # From a path of keys and indexes to a file and line.
    path: tuple[Key, ...] = ()

    @property
    def origin(self) -> str:
        return self.locate(*self.path)

    def fault(self, cause: str, standing: LoadStatus = LoadStatus.SKIPPED) -> BadEntry:
        return BadEntry(self.origin, cause, standing)

    def must_be(self, wanted: str) -> BadEntry:
        key = self.path[-1]
        return self.fault(f"{f'`{key}`' if isinstance(key, str) else f'each of `{self.path[-2]}`'} must be {wanted}")

    def __getitem__(self, key: str) -> "Entry":
        return Entry(self._fields().get(key), self.locate, (*self.path, key))

    def members(self) -> dict[str, "Entry"]:
        return {key: self[key] for key in self._fields()}

    def elements(self) -> list["Entry"]:
        if not isinstance(listed := [] if self.value is None else self.value, list):
            raise self.must_be("a list")
        return [Entry(one, self.locate, (*self.path, at)) for at, one in enumerate(listed)]

    def text(self) -> str:
        """A port or a switch is often written without quotes."""
        if isinstance(value := self.value, bool | int | float):
            return str(value).lower()
        if value is not None and (not isinstance(value, str) or re.search("[\0\ud800-\udfff]", value)):
            raise self.must_be("a string of text")
        return value or ""

    def texts(self) -> tuple[str, ...]:
        return tuple(one.text() for one in self.elements())

    def pairs(self) -> tuple[tuple[str, str], ...]:
        return tuple((key, one.text()) for key, one in self.members().items())

    def flag(self) -> bool:
        if not isinstance(self.value, bool | None):
            raise self.must_be("true or false")
        return bool(self.value)

    def amount(self, unit: str) -> float | None:
        if self.value is None:
            return None
        if isinstance(self.value, bool) or not isinstance(self.value, int | float) or not 0 < self.value < 1e12:
            raise self.must_be(f"a number of {unit} above 0")
        return self.value

    def stray_keys(self, known: Collection[str], unsupported: Collection[str] = ()) -> Iterator[Item]:
        for key, one in self.members().items():
            if key not in known and not is_comment(key):
                remark = unknown_key(key, known, unsupported)
                yield Item("key", key, one.origin, LoadStatus.UNSUPPORTED, remark)

    def _fields(self) -> Mapping[str, object]:
        if not isinstance(fields := {} if self.value is None else self.value, dict):
            raise self.must_be("an object")
        return fields


@contextlib.contextmanager
def trying(items: list[Item], kind: str, name: str) -> Iterator[None]:
    """A fault in here drops this item alone."""
    try:
        yield
    except BadEntry as error:
        items.append(Item(kind, name, error.origin, error.standing, error.cause))


def neutral_folder() -> Path:
    """Where the user's own programs start until a project is trusted. Python, npx and uv run what is beside them."""
    return Path(home.state_folder(), "neutral")


def is_comment(key: str) -> bool:
    """JSON has no comments, so people write them as keys."""
    return key.startswith(("_", "$", "//", "#")) or key in ("comment", "description")


def is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def without_secrets(url: str) -> str:
    """Keys are often in an address's user or query."""
    return re.sub(r"\?.*", "?…", re.sub(r"(?<=//)[^/]*@", "", url), flags=re.DOTALL)
