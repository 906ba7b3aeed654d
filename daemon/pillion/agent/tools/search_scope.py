"""Where a search looks, and which of the files that it finds there may be shown to the model."""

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
_CHECK_BATCH_SIZE = 64  # The gate runs on the event loop, so other work gets to run between batches.


class SearchScope:
    """The file or folder that one search covers, and the permitted files that it has `found` so far.

    Files are named relative to `folder`, which is a real path.
    """

    def __init__(self, tool_context: ToolContext, target: Path, what: str, *, quotes: bool = False) -> None:
        """`what` describes the search in the audit log.

        `quotes` says that the result reveals what files contain, so files that an ask rule guards are left out too.
        """
        self._tool_context = tool_context
        self._what = what
        real = real_path(target) if tool_context.view.readable([target], what) else None
        # One message for both causes, since a rule for folders denies only one that exists.
        if not real or not (os.path.isdir(real) or os.path.isfile(real)):
            raise PillionError(f"{_printable(str(target))} is not a file or folder, or Read rules withhold it.")
        self._target = target
        self._needs_no_consent = tool_context.permissions.unasked_below(target) if quotes else lambda _: True
        self.is_folder = os.path.isdir(real)
        self.folder = real if self.is_folder else real.parent
        self.within = "" if self.is_folder else real.name
        self.found: list[str] = []

    async def gather(
        self, batches: AsyncGenerator[list[str], None], wanted: Callable[[str], bool] = lambda name: True
    ) -> None:
        """Add the permitted names to `found`. Only those count towards the limit, so reaching it reveals no others."""
        async with aclosing(batches):
            async for names in batches:
                self.found += await self.passing(names, wanted)
                if len(self.found) >= MAX_FILES:
                    del self.found[MAX_FILES:]
                    return

    async def passing(self, names: Sequence[str], wanted: Callable[[str], bool] = lambda name: True) -> list[str]:
        """The names that are `wanted`, are not secret, and may be read under the rules."""
        passed = []
        for first in range(0, len(names), _CHECK_BATCH_SIZE):
            await asyncio.sleep(0)
            batch = names[first : first + _CHECK_BATCH_SIZE]
            paths = {self.path(name): name for name in batch if wanted(name) and not self._is_secret(name)}
            for path in self._tool_context.view.readable(paths, self._what):
                if self._needs_no_consent(path) and self._is_still_readable(paths[path]):
                    passed.append(paths[path])
        return passed

    async def newest_first(self) -> list[str]:
        def sort_key(name: str) -> tuple[float, str]:
            try:
                return -os.path.getmtime(os.path.join(self.folder, name)), name
            except OSError:
                return 0, name

        return await asyncio.to_thread(lambda: sorted(self.found, key=sort_key))

    def path(self, name: str) -> Path:
        """A file's path by way of the path that the model gave, since rules apply to that form of it too."""
        return self._target / name if self.is_folder else self._target

    def label(self, name: str) -> str:
        """A file's name as the model sees it, which is relative to the working directory where possible."""
        path = self.path(name)
        cwd = self._tool_context.cwd
        return _printable(str(path.relative_to(cwd) if path.is_relative_to(cwd) else path))

    def _is_still_readable(self, name: str) -> bool:
        """Check the real path as well. The search read that, and a link to it may have been pointed elsewhere since."""
        real = self.folder / name
        return real == self.path(name) or bool(self._tool_context.view.readable([real], self._what))

    def _is_secret(self, name: str) -> bool:
        real = self.folder / name
        if not self.is_folder:
            # The model may search a secret file that it names, but not one behind a link with a harmless name.
            return is_secret(real) and not is_secret(self._target)
        if os.path.islink(real):
            real = real_path_or_same(real)
        return is_secret(self.path(name)) or is_secret(real)


def _printable(name: str) -> str:
    """Quote a name that has unprintable characters, so that one name cannot pass for two lines."""
    return name if name.isprintable() else json.dumps(name)
