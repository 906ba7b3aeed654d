"""A program in a session of its own, which ends with everything it started, even if the daemon is killed."""

import asyncio
import os
import shutil
import signal
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO

import psutil

from pillion.errors import PillionError

# Stdin is the lifeline: only the daemon holds its other end, so the watcher's `read` returns when the daemon is gone.
# The watcher also keeps the group's id from being reused, and is forked twice so that the program never waits for it.
_LAUNCHER = """exec 3<&0 </dev/null
(trap '' HUP INT TERM; (read -r _ <&3; kill -s KILL 0) &) >/dev/null 2>&1
exec "$@" 3<&-"""


class Child:
    def __init__(self, process: asyncio.subprocess.Process, output: asyncio.StreamReader, held: ExitStack) -> None:
        self._process = process
        self._held = held
        self._is_ended = False
        self.output = output

    @classmethod
    async def start(
        cls, words: Sequence[str], cwd: Path, environment: Mapping[str, str], stderr: IO[bytes] | None = None
    ) -> "Child":
        try:
            with ExitStack() as ours, ExitStack() as theirs:
                # These pipes are not asyncio's, whose `wait` would last until every background process closed them.
                watched, lifeline = os.pipe()
                theirs.callback(os.close, watched)
                ours.callback(os.close, lifeline)
                reading, writing = os.pipe()
                theirs.callback(os.close, writing)
                output = asyncio.StreamReader()
                transport, _ = await asyncio.get_running_loop().connect_read_pipe(
                    lambda: asyncio.StreamReaderProtocol(output), os.fdopen(reading, "rb", 0)
                )
                ours.callback(transport.close)
                process = await asyncio.create_subprocess_exec(
                    *("/bin/sh", "-c", _LAUNCHER, "pillion", *words),
                    cwd=cwd,
                    env=environment,
                    stdin=watched,
                    stdout=writing,
                    stderr=stderr or asyncio.subprocess.DEVNULL,
                    start_new_session=True,
                )
                return cls(process, output, ours.pop_all())
        except OSError as error:
            raise PillionError(f"cannot start {words[0]} in {cwd}: {error.strerror}.") from None
        except ValueError:
            raise PillionError("an argument holds a NUL character or invalid Unicode.") from None

    async def exit_status(self) -> int:
        """As a shell reports it, with 128 added to the number of a fatal signal."""
        status = await self._process.wait()
        return status if status >= 0 else 128 - status

    def has_survivors(self) -> bool:
        """Whether anything but the watcher still runs."""
        running = 0
        for pid in self._members():
            with suppress(psutil.Error):
                running += psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        return running > 1

    def end(self) -> None:
        if self._is_ended:
            return
        self._is_ended = True
        # `timeout` and `set -m` make further groups in the session.
        groups = {self._process.pid}
        for pid in self._members():
            with suppress(OSError):
                groups.add(os.getpgid(pid))
        for group in groups:
            with suppress(OSError):
                os.killpg(group, signal.SIGKILL)
        self._held.close()

    def _members(self) -> list[int]:
        found = []
        for pid in psutil.pids():
            with suppress(OSError):
                if pid and os.getsid(pid) == self._process.pid:
                    found.append(pid)
        return found


def find_program(name: str, environment: Mapping[str, str]) -> str | None:
    """Relative entries of PATH are skipped, since they would let a repository supply the program."""
    folders = filter(os.path.isabs, environment.get("PATH", os.defpath).split(os.pathsep))
    return shutil.which(name, path=os.pathsep.join(folders))
