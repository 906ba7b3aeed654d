"""One tree under two names."""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from pillion.errors import PillionError

# Only these fields are mapped. A path inside a file's text, or a selection, is that text's own business.
_PATH_FIELDS = frozenset(
    ("filePath", "fileUrl", "fileName", "path", "rootPath", "uri", "old_file_path", "new_file_path")
)
_SCHEME = "file://"


class PathMap:
    def __init__(self, here: Path, there: Sequence[str]) -> None:
        """`there` has each spelling of the far end's folder, the real one first."""
        self.here = here
        self.there = Path(there[0])
        self._spellings = sorted(map(Path, there), key=lambda one: -len(one.parts))

    def inward(self, named: str) -> str:
        """The local name for a far path or URI."""
        raw = named.removeprefix(_SCHEME)
        local = self._local(raw)
        # Claude Code writes `file://` before a raw path, and other clients percent-encode it.
        if raw != named and " " not in raw and raw.isascii() and not (local and os.path.lexists(local)):
            local = self._local(unquote(raw, errors="surrogateescape"))
        if local is None:
            raise PillionError(f"{raw} is outside the linked folder {self.there}.")
        try:
            return str(local) if raw == named else local.as_uri()
        except UnicodeError:
            raise PillionError("that is not the name of a file.") from None

    def outward(self, named: str) -> str:
        path = Path(raw := named.removeprefix(_SCHEME))
        if not path.is_relative_to(self.here):
            return named
        return f"{_SCHEME * (raw != named)}{self.there / path.relative_to(self.here)}"

    def in_words(self, words: str) -> str:
        return re.sub(rf"(?<!\S){re.escape(str(self.here))}(?=/|\.?(?:\s|$))", lambda _: str(self.there), words)

    def _local(self, raw: str) -> Path | None:
        """The spelling below the folder is kept, since the gate judges a path as spelled too."""
        path = self.there / raw
        for folder in self._spellings:
            if (
                path.is_relative_to(folder)
                and ".." not in Path(os.path.normpath(below := path.relative_to(folder))).parts
            ):
                return self.here / below
        return None


def local_path(mapped: str) -> Path:
    """The file that a name from `PathMap.inward` stands for."""
    return Path(unquote(mapped[len(_SCHEME) :], errors="surrogateescape") if mapped.startswith(_SCHEME) else mapped)


def map_path_fields(value: object, mapped: Callable[[str], str]) -> Any:
    """A JSON value with every field that names a file mapped."""
    if isinstance(value, list):
        return [map_path_fields(item, mapped) for item in value]
    if isinstance(value, dict):
        return {
            key: mapped(item)
            if key in _PATH_FIELDS and isinstance(item, str) and item
            else map_path_fields(item, mapped)
            for key, item in value.items()
        }
    return value
