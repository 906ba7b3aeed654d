"""Translation of paths between the two ends of a link, which have the same tree under different names."""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from pillion.errors import PillionError

# Only these fields are mapped. A path inside a file's text, or inside a selection, must stay as it is.
_PATH_FIELDS = frozenset(
    ("filePath", "fileUrl", "fileName", "path", "rootPath", "uri", "old_file_path", "new_file_path")
)
_SCHEME = "file://"


class PathMap:
    """Maps paths and `file://` URIs between the workspace's root, `here`, and the far end's folder, `there`."""

    def __init__(self, here: Path, there: Sequence[str]) -> None:
        """`there` has each spelling of the far end's folder, the real one first."""
        self.here = here
        self.there = Path(there[0])
        self._spellings = sorted(map(Path, there), key=lambda folder: -len(folder.parts))

    def inward(self, name: str) -> str:
        """The local name for a far path or URI. Raise if it is outside the linked folder."""
        is_uri = name.startswith(_SCHEME)
        raw = name.removeprefix(_SCHEME)
        local = self._local(raw)
        # Claude Code writes `file://` before a raw path, and other clients percent-encode it.
        may_be_encoded = is_uri and " " not in raw and raw.isascii()
        if may_be_encoded and not (local and os.path.lexists(local)):
            local = self._local(unquote(raw, errors="surrogateescape"))
        if local is None:
            raise PillionError(f"{raw} is outside the linked folder {self.there}.")
        try:
            return local.as_uri() if is_uri else str(local)
        except UnicodeError:
            raise PillionError("that is not the name of a file.") from None

    def outward(self, name: str) -> str:
        """The far name for a local path or URI. One outside the workspace stays as it is."""
        path = Path(name.removeprefix(_SCHEME))
        if not path.is_relative_to(self.here):
            return name
        far_path = self.there / path.relative_to(self.here)
        return f"{_SCHEME}{far_path}" if name.startswith(_SCHEME) else str(far_path)

    def outward_in_prose(self, text: str) -> str:
        """Replace the local root with the far one, wherever it starts a path in a sentence."""
        return re.sub(rf"(?<!\S){re.escape(str(self.here))}(?=/|\.?(?:\s|$))", lambda _: str(self.there), text)

    def _local(self, raw: str) -> Path | None:
        """Map a far path. Its spelling below the folder is kept, since the gate also checks a path as spelled."""
        path = self.there / raw
        for folder in self._spellings:
            if path.is_relative_to(folder):
                below = path.relative_to(folder)
                if ".." not in Path(os.path.normpath(below)).parts:
                    return self.here / below
        return None


def local_path(mapped: str) -> Path:
    """The file that a name from `PathMap.inward` stands for."""
    if mapped.startswith(_SCHEME):
        return Path(unquote(mapped.removeprefix(_SCHEME), errors="surrogateescape"))
    return Path(mapped)


def map_path_fields(value: object, map_path: Callable[[str], str]) -> Any:
    """A copy of a JSON value, with `map_path` applied to every field that names a file."""
    if isinstance(value, list):
        return [map_path_fields(item, map_path) for item in value]
    if not isinstance(value, dict):
        return value
    mapped = {}
    for key, item in value.items():
        if key in _PATH_FIELDS and isinstance(item, str) and item:
            mapped[key] = map_path(item)
        else:
            mapped[key] = map_path_fields(item, map_path)
    return mapped
