"""Where a search looks, and which of the files that it finds there a model may hear of."""

import asyncio
import json
import os
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing
from pathlib import Path

from pillion.agent.tools.base import ToolContext
from pillion.errors import PillionError
from pillion.policy.paths.identity import real_path, real_path_or_same
from pillion.policy.paths.sensitive import is_secret

MAX_FILES = 10_000
_JUDGED_AT_ONCE = 64  # The gate runs on the event loop.


class SearchScope:
    """Files go by their names relative to `folder`, which is a real path."""

    def __init__(self, place: ToolContext, target: Path, what: str, *, quotes: bool = False) -> None:
        self._place = place
        self._what = what
        real = real_path(target) if place.view.readable([target], what) else None
        # One message for both causes, since a rule for folders denies only one that exists.
        if not real or not (os.path.isdir(real) or os.path.isfile(real)):
            raise PillionError(f"{_printable(str(target))} is not a file or folder, or Read rules withhold it.")
        self._target = target
        self._is_unasked = place.permissions.unasked_below(target) if quotes else lambda _: True
        self.is_folder = os.path.isdir(real)
        self.folder = real if self.is_folder else real.parent
        self.within = "" if self.is_folder else real.name
        self.found: list[str] = []

    async def gather(
        self, batches: AsyncGenerator[list[str], None], wanted: Callable[[str], bool] = lambda name: True
    ) -> None:
        """Only files that pass count towards the limit, so reaching it says nothing of the others."""
        async with aclosing(batches):
            async for names in batches:
                self.found += await self.passing(names, wanted)
                if len(self.found) >= MAX_FILES:
                    del self.found[MAX_FILES:]
                    return

    async def passing(self, names: Sequence[str], wanted: Callable[[str], bool] = lambda name: True) -> list[str]:
        passed = []
        for first in range(0, len(names), _JUDGED_AT_ONCE):
            await asyncio.sleep(0)
            some = filter(wanted, names[first : first + _JUDGED_AT_ONCE])
            paths = {self.path(name): name for name in some if not self._is_secret(name)}
            for path in self._place.view.readable(paths, self._what):
                if self._is_unasked(path) and self._is_still_readable(paths[path]):
                    passed.append(paths[path])
        return passed

    async def newest_first(self) -> list[str]:
        def age(name: str) -> tuple[float, str]:
            try:
                return -os.path.getmtime(os.path.join(self.folder, name)), name
            except OSError:
                return 0, name

        return await asyncio.to_thread(lambda: sorted(self.found, key=age))

    def path(self, name: str) -> Path:
        """By way of the path that the model gave, since rules apply to that spelling too."""
        return self._target / name if self.is_folder else self._target

    def label(self, name: str) -> str:
        path, cwd = self.path(name), self._place.cwd
        return _printable(str(path.relative_to(cwd) if path.is_relative_to(cwd) else path))

    def _is_still_readable(self, name: str) -> bool:
        """The search reads the real folder, and a link that led there may have been pointed elsewhere since."""
        real = self.folder / name
        return real == self.path(name) or bool(self._place.view.readable([real], self._what))

    def _is_secret(self, name: str) -> bool:
        real = self.folder / name
        if not self.is_folder:
            return is_secret(real) and not is_secret(self._target)
        if os.path.islink(real):
            real = real_path_or_same(real)
        return is_secret(self.path(name)) or is_secret(real)


def _printable(name: str) -> str:
    """Quoted if need be, so that one name cannot pass for two lines."""
    return name if name.isprintable() else json.dumps(name)
