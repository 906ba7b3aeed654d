"""Matching the names in a snapshot to the names on a volume that ignores letter case and Unicode form.

There, a file that was renamed from `button.js` to `Button.js` still answers to its old name. Taking the two for
different files would list the new name as created, and undoing that would delete the only copy. Git adds a third
spelling, since its index keeps the case that a file was added with.
"""

import functools
from collections.abc import Collection, Iterable
from pathlib import Path

from pillion.policy.paths.identity import folded, name_on_disk, respelled


class DiskNames:
    """The disk's present spelling of each name in a snapshot. All names are relative to the root."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._differing: dict[str, str] = {}  # The names that the disk spells differently, and how.

    def of(self, name: str) -> str:
        """The disk's spelling when `name` was last looked up."""
        return self._differing.get(name, name)

    def look_up(self, name: str) -> str:
        """Ask the disk how it spells `name` now, and remember the answer."""
        path = self._root / name
        on_disk = respelled(path)
        if on_disk != path and on_disk.is_relative_to(self._root):
            self._differing[name] = str(on_disk.relative_to(self._root))
        else:
            self._differing.pop(name, None)
        return self.of(name)

    def start_over(self, names: Collection[str]) -> None:
        """Look up every name of a new snapshot, unless the volume tells spellings apart."""
        self._differing = {}
        if not self._ignores_spelling(names):
            return
        respell_folder = functools.cache(lambda folder: str(respelled(self._root / folder)))
        for name in names:
            folder, _, file_name = name.rpartition("/")
            folder_on_disk = respell_folder(folder)
            if f"{folder_on_disk}/{name_on_disk(folder_on_disk, file_name)}" != f"{self._root}/{name}":
                self.look_up(name)

    def known_names_of(self, new_names: Collection[str], known: Iterable[str]) -> dict[str, str]:
        """For each of `new_names` that is only another spelling of a known file, the name that it is known by."""
        if not new_names:
            return {}
        by_folded_name = {folded(name): name for name in new_names}
        alike = {}
        for old in known:
            if new := by_folded_name.get(folded(old)):
                alike[new] = old
        return {new: old for new, old in alike.items() if respelled(self._root / old) == respelled(self._root / new)}

    def _ignores_spelling(self, names: Iterable[str]) -> bool:
        """Whether the volume ignores letter case, tried on the first file that can show it. If none can, it may."""
        for name in names:
            path = self._root / name
            if path.name.isascii() and path.name != path.name.swapcase() and path.is_file():
                return respelled(path.with_name(path.name.swapcase())) == respelled(path)
        return True
