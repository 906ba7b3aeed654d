"""Noticing changes to a few files, without watching whole trees."""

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
    """Watches folders from a thread, and calls `on_change` on the event loop with the paths that changed.

    A change to a folder may mean a change to anything below it.

    `watchfiles.awatch` does not say when it has begun to watch, so this uses the class beneath it.
    """

    def __init__(self, on_change: Callable[[set[Path]], None]) -> None:
        self._on_change = on_change
        self._folders: dict[str, int] = {}  # Each watched folder, and its inode number.
        self._stop = threading.Event()
        self._thread: threading.Thread | None = None

    def cover(self, folders: Iterable[Path]) -> bool:
        """Watch the direct entries of these folders, and no others. Returns whether that replaced the earlier watch."""
        wanted = {}
        for folder in folders:
            try:
                str(folder).encode()  # The notifier takes only names that are valid UTF-8.
                wanted[str(folder)] = os.stat(folder).st_ino
            except (OSError, UnicodeError):
                continue
        if wanted == self._folders:
            return False
        self._stop.set()
        self._folders = wanted
        if wanted:
            self._stop = threading.Event()
            notifier, is_polling = _notifier(list(wanted))
            arguments = (notifier, is_polling, list(wanted), self._stop, asyncio.get_running_loop())
            self._thread = threading.Thread(target=self._listen, args=arguments, daemon=True)
            self._thread.start()
        return True

    def forget(self) -> None:
        """Make the next `cover` start a new watch. A folder that is made anew can get its old inode number."""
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
                timeout_ms = _SECOND_LOOK_MS if unsettled else 0  # 0 is no timeout.
                try:
                    events = notifier.watch(_MAX_BURST_MS, _QUIET_MS, timeout_ms, stop)
                except RuntimeError:  # A name that is not UTF-8, or a lost event: anything may have changed.
                    # Beside a symlink that loops, polling fails at once every time, so wait in order not to spin.
                    if is_polling and stop.wait(_POLL_MS / 1000):
                        return
                    loop.call_soon_threadsafe(self._on_change, {Path("/")})
                    return
                # On a timeout or a stop, the notifier returns a string in place of a set.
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
        return _start_notifier(folders, is_polling=is_polling), is_polling
    except (OSError, RuntimeError):  # The kernel has no watches left, or a folder has just gone.
        existing = [folder for folder in folders if os.path.isdir(folder)]
        return _start_notifier(existing, is_polling=True), True


def _start_notifier(folders: list[str], *, is_polling: bool) -> RustNotify:
    return RustNotify(
        folders,
        debug=False,
        force_polling=is_polling,
        poll_delay_ms=_POLL_MS,
        recursive=False,
        ignore_permission_denied=True,
    )
