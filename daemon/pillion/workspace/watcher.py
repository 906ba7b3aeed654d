"""Hearing of changes to a few files, without watching whole trees."""

import asyncio
import contextlib
import os
import threading
from collections.abc import Callable, Iterable
from pathlib import Path

from watchfiles._rust_notify import RustNotify
from watchfiles.main import _default_force_polling

_QUIET_MS = 50  # A burst of writes counts as one once it has paused for this long.
_MAX_BURST_MS = 400
_POLL_MS = 1000
_SECOND_LOOK_MS = 1100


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
            arguments = (*_notifier(list(wanted)), list(wanted), self._stop, asyncio.get_running_loop())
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

    def _listen(
        self,
        notifier: RustNotify,
        is_polling: bool,
        folders: list[str],
        stop: threading.Event,
        loop: asyncio.AbstractEventLoop,
    ) -> None:
        # Polling compares times in whole seconds, so it misses a write in the same second as the last one that it saw.
        # Each file that it has just seen is therefore reported once more, when that second is over.
        unsettled = _files_in(folders) if is_polling else set()
        with notifier:
            while not stop.is_set():
                try:
                    events = notifier.watch(_MAX_BURST_MS, _QUIET_MS, _SECOND_LOOK_MS if unsettled else 0, stop)
                except RuntimeError:  # A name that is not UTF-8, or a lost event: anything may have changed.
                    # Polling fails like this at once, each time, beside a link that loops. It must not spin on that.
                    if is_polling and stop.wait(_POLL_MS / 1000):
                        return
                    loop.call_soon_threadsafe(self._on_change, {Path("/")})
                    return
                changed = {Path(path) for _, path in events} if isinstance(events, set) else set()
                if (changed or unsettled) and not stop.is_set():
                    loop.call_soon_threadsafe(self._on_change, changed | unsettled)
                if is_polling:
                    unsettled = {path for path in changed if not os.path.isdir(path)}


def _files_in(folders: list[str]) -> set[Path]:
    files: set[Path] = set()
    for folder in folders:
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            files.update(Path(entry.path) for entry in entries if not entry.is_dir())
    return files


def _notifier(folders: list[str]) -> tuple[RustNotify, bool]:
    """A watch on `folders`, and whether it polls."""
    # watchfiles polls under WSL, where Windows's drives raise no events, or when WATCHFILES_FORCE_POLLING says to.
    is_polling = _default_force_polling(None)
    try:
        return RustNotify(folders, False, is_polling, _POLL_MS, False, True), is_polling
    except (OSError, RuntimeError):  # The kernel has no watches left, or a folder has just gone.
        return RustNotify([name for name in folders if os.path.isdir(name)], False, True, _POLL_MS, False, True), True
