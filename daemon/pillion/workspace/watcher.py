"""Hearing of changes to a few files, without watching whole trees."""

import asyncio
import os
import threading
from collections.abc import Callable, Iterable
from pathlib import Path

from watchfiles._rust_notify import RustNotify

_QUIET_MS = 50  # A burst of writes counts as one once it has paused for this long.
_LONGEST_BURST_MS = 400
_POLL_MS = 1000


class Watcher:
    """Calls back with changed paths. A change to a folder may mean a change to anything below it.

    `watchfiles.awatch` does not say when it has begun to watch, so this uses the class beneath it.
    """

    def __init__(self, on_change: Callable[[set[Path]], None]) -> None:
        self._on_change = on_change
        self._folders: dict[str, int] = {}
        self._stop = threading.Event()
        self._thread: threading.Thread | None = None

    def cover(self, folders: Iterable[Path]) -> bool:
        """Watch the entries of these folders alone. Returns whether that took a new watch."""
        wanted = {}
        for folder in folders:
            try:
                str(folder).encode()
                wanted[str(folder)] = os.stat(folder).st_ino
            except (OSError, UnicodeError):
                continue
        if wanted == self._folders:
            return False
        self._stop.set()
        self._folders = wanted
        if wanted:
            self._stop = threading.Event()
            arguments = (_notifier(list(wanted)), self._stop, asyncio.get_running_loop())
            self._thread = threading.Thread(target=self._listen, args=arguments, daemon=True)
            self._thread.start()
        return True

    def forget(self) -> None:
        """A folder made anew can get its old inode number, so the next `cover` must not trust those."""
        self._folders = dict.fromkeys(self._folders, -1)

    def close(self) -> None:
        self._stop.set()
        if self._thread:
            self._thread.join()

    def _listen(self, notifier: RustNotify, stop: threading.Event, loop: asyncio.AbstractEventLoop) -> None:
        with notifier:
            while not stop.is_set():
                try:
                    events = notifier.watch(_LONGEST_BURST_MS, _QUIET_MS, 0, stop)
                except RuntimeError:  # A name that is not UTF-8, or a lost event: anything may have changed.
                    loop.call_soon_threadsafe(self._on_change, {Path("/")})
                    return
                if isinstance(events, set) and not stop.is_set():
                    loop.call_soon_threadsafe(self._on_change, {Path(path) for _, path in events})


def _notifier(folders: list[str]) -> RustNotify:
    try:
        return RustNotify(folders, False, False, _POLL_MS, False, True)
    except (OSError, RuntimeError):  # The kernel has no watches left, or a folder has just gone.
        return RustNotify([name for name in folders if os.path.isdir(name)], False, True, _POLL_MS, False, True)
