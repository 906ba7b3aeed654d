"""Completing `/commands` and `@paths`."""

import asyncio
import contextlib
import heapq
import itertools
import os
import re
import time
from collections.abc import AsyncGenerator, Callable, Iterator, Mapping
from pathlib import Path

from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document

from pillion.client.connection import Route
from pillion.git import GitError, names_in, run_git
from pillion.text.display import printable

_MENTION = re.compile(r"(?:^|\s)@([^\s@]*)\Z")
_MAX_FILES = 100_000
_MAX_SHOWN = 30
_CACHE_SECONDS = 10.0
_MAX_WORD_LENGTH = 500
_GIT_TIMEOUT = 5.0


def _list_files() -> list[str]:
    """The files that a mention can name: those that git lists or, outside a repository, those that a walk finds."""
    if Route.current.host:  # The files here are not the session's.
        return []
    arguments = ["ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    with contextlib.suppress(GitError):
        return names_in(run_git(Path(), *arguments, environment=os.environ, timeout=_GIT_TIMEOUT))[:_MAX_FILES]
    return list(itertools.islice(_walk(), _MAX_FILES))


def _walk() -> Iterator[str]:
    for folder, folders, files in os.walk("."):
        folders[:] = [name for name in folders if name[0] != "." and name not in ("node_modules", "__pycache__")]
        yield from (os.path.join(folder, name)[2:] for name in files)


def _rank(path: str, wanted: str) -> int | None:
    """How well a path matches what was typed, where 0 is best, or None if it does not match."""
    path = path.lower()
    if path.startswith(wanted) or path.rpartition("/")[2].startswith(wanted):
        return 0
    if wanted in path:
        return 1
    remaining = iter(path)  # Each `in` consumes the path up to its match, so the letters must come in order.
    return 2 if all(letter in remaining for letter in wanted) else None


class PromptCompleter(Completer):
    """Completes a command at the start of the prompt, and a file after `@`."""

    def __init__(self, commands: Callable[[], Mapping[str, str]]) -> None:
        self._commands = commands
        self._paths: list[str] = []
        self._stale_at = 0.0

    async def get_completions_async(
        self, document: Document, complete_event: CompleteEvent
    ) -> AsyncGenerator[Completion, None]:
        completions = self.get_completions(document, complete_event)
        # Only files are worth a thread, because prompt_toolkit can miss a key that comes while a completer waits.
        if _MENTION.search(document.text_before_cursor[-_MAX_WORD_LENGTH:]):
            completions = iter(await asyncio.to_thread(list, completions))
        for completion in completions:
            yield completion

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        typed = document.text_before_cursor[-_MAX_WORD_LENGTH:]
        if typed.startswith("/"):
            for name, description in self._commands().items():
                if name.startswith(typed) or f":{typed[1:]}" in name:
                    yield Completion(name, -len(typed), display_meta=description)
        if mention := _MENTION.search(typed):
            for path in self._best_paths(mention[1].lower()):
                yield Completion(f'"{path}"' if " " in path else path, -len(mention[1]), display=path)

    def _best_paths(self, wanted: str) -> list[str]:
        if time.monotonic() > self._stale_at:
            self._paths = [path for path in _list_files() if printable(path) == path]
            self._stale_at = time.monotonic() + _CACHE_SECONDS
        matches = []
        for path in self._paths:
            rank = _rank(path, wanted)
            if rank is not None:
                matches.append((rank, len(path), path))
        return [path for _, _, path in heapq.nsmallest(_MAX_SHOWN, matches)]
