"""Completing `/commands` and `@paths`."""

import asyncio
import contextlib
import heapq
import itertools
import os
import re
import subprocess
import time
from collections.abc import AsyncGenerator, Callable, Iterator, Mapping

from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document

from pillion.client.connection import Route
from pillion.text.display import printable

_MENTION = re.compile(r"(?:^|\s)@([^\s@]*)\Z")
_MAX_FILES = 100_000
_MAX_SHOWN = 30
_CACHE_SECONDS = 10.0
_MAX_WORD_LENGTH = 500


def _files() -> list[str]:
    if Route.current.host:  # The files here are not the session's.
        return []
    # A repository's config could name a program as its fsmonitor, and nothing of a repository's runs before trust.
    command = ["git", "-c", "core.fsmonitor=false", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        listed = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=5, check=True)
        return os.fsdecode(listed.stdout).split("\0")[:-1][:_MAX_FILES]
    return list(itertools.islice(_walk(), _MAX_FILES))


def _walk() -> Iterator[str]:
    for folder, folders, files in os.walk("."):
        folders[:] = [name for name in folders if name[0] != "." and name not in ("node_modules", "__pycache__")]
        yield from (os.path.join(folder, name)[2:] for name in files)


def _rank(path: str, wanted: str) -> int | None:
    path = path.lower()
    if path.startswith(wanted) or path.rpartition("/")[2].startswith(wanted):
        return 0
    if wanted in path:
        return 1
    letters = iter(path)
    return 2 if all(letter in letters for letter in wanted) else None


class PromptCompleter(Completer):
    def __init__(self, commands: Callable[[], Mapping[str, str]]) -> None:
        self._commands = commands
        self._paths: list[str] = []
        self._stale_at = 0.0

    async def get_completions_async(
        self, document: Document, complete_event: CompleteEvent
    ) -> AsyncGenerator[Completion, None]:
        # Only files are worth a thread: prompt_toolkit can miss a key that comes while a completer is away.
        found = self.get_completions(document, complete_event)
        is_mention = _MENTION.search(document.text_before_cursor[-_MAX_WORD_LENGTH:])
        for completion in await asyncio.to_thread(lambda: list(found)) if is_mention else found:
            yield completion

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        before = document.text_before_cursor[-_MAX_WORD_LENGTH:]
        if before.startswith("/"):
            for name, meaning in self._commands().items():
                if name.startswith(before) or f":{before[1:]}" in name:
                    yield Completion(name, -len(before), display_meta=meaning)
        if mention := _MENTION.search(before):
            if time.monotonic() > self._stale_at:
                self._paths, self._stale_at = (
                    [p for p in _files() if printable(p) == p],
                    time.monotonic() + _CACHE_SECONDS,
                )
            wanted = mention[1].lower()
            ranked = ((rank, len(path), path) for path in self._paths if (rank := _rank(path, wanted)) is not None)
            for _, _, path in heapq.nsmallest(_MAX_SHOWN, ranked):
                yield Completion(f'"{path}"' if " " in path else path, -len(mention[1]), display=path)
