"""A program in a session of its own, which ends with everything it started, even if the daemon is killed."""

import asyncio
import os
import shutil
import signal
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import psutil

from pillion.errors import PillionError

# Stdin is the lifeline: only the daemon holds its other end, so the watcher's `read` returns when the daemon is gone.
# The watcher also keeps the group's id from being reused, and is forked twice so that the program never waits for it.
_LAUNCHER = """exec 3<&0 <"$1"; shift
(trap '' HUP INT TERM; (read -r _ <&3; kill -s KILL 0) &) >/dev/null 2>&1
exec "$@" 3<&-"""
_MODEL_KEYS = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
_MAX_KEPT = 32_000  # Bytes kept from each end of stderr.


class ChildProcess:
    def __init__(self, process: asyncio.subprocess.Process, output: asyncio.StreamReader, held: ExitStack) -> None:
        self._process = process
        self._held = held
        self._is_ended = False
        self.output = output
        self.wrapper: str | None = None  # The name of a program that it runs under, which is no survivor.

    @classmethod
    async def start(
        cls,
        words: Sequence[str],
        cwd: Path,
        environment: Mapping[str, str],
        stderr: IO[bytes] | None = None,
        stdin: IO[bytes] | None = None,
        passing: Sequence[int] = (),
    ) -> "ChildProcess":
        """`passing` are further descriptors for the program to inherit."""
        words = [f"/dev/fd/{stdin.fileno()}" if stdin else "/dev/null", *words]
        passing = [*passing, stdin.fileno()] if stdin else passing
        starting = asyncio.create_task(cls._start(words, cwd, environment, stderr, passing))

        def abandon(_: object) -> None:
            if not starting.cancelled() and not starting.exception():
                starting.result().end()

        try:
            return await asyncio.shield(starting)  # asyncio loses track of a process whose start is cancelled.
        except BaseException:
            starting.add_done_callback(abandon)
            raise

    @classmethod
    async def _start(
        cls,
        words: Sequence[str],
        cwd: Path,
        environment: Mapping[str, str],
        stderr: IO[bytes] | None,
        passing: Sequence[int],
    ) -> "ChildProcess":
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
                    pass_fds=passing,
                )
                return cls(process, output, ours.pop_all())
        except OSError as error:
            raise PillionError(f"cannot start {words[1]} in {cwd}: {error.strerror}.") from None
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
                process = psutil.Process(pid)
                running += process.status() != psutil.STATUS_ZOMBIE and process.name() != self.wrapper
        return running > 1

    def at_end(self, action: Callable[[], object]) -> None:
        self._held.callback(action)

    def terminate(self) -> None:
        if not self._is_ended:
            with suppress(OSError):
                os.killpg(self._process.pid, signal.SIGTERM)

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


def inherited(environment: Mapping[str, str]) -> dict[str, str]:
    """The variables for a program that the agent starts."""
    kept = {name: value for name, value in environment.items() if name not in _MODEL_KEYS and name[:5] != "OTEL_"}
    return kept | {"PILLION_AGENT": "pillion"}


def find_program(name: str, environment: Mapping[str, str]) -> str | None:
    """Relative entries of PATH are skipped, since they would let a repository supply the program."""
    folders = filter(os.path.isabs, environment.get("PATH", os.defpath).split(os.pathsep))
    return shutil.which(name, path=os.pathsep.join(folders))


class StderrBuffer(asyncio.Protocol):
    """The two ends of what a program wrote to stderr."""

    def __init__(self) -> None:
        self._data = bytearray()
        self.ended = asyncio.Event()

    def data_received(self, data: bytes) -> None:
        self._data += data
        del self._data[_MAX_KEPT:-_MAX_KEPT]

    def connection_lost(self, exc: Exception | None) -> None:
        self.ended.set()

    @property
    def text(self) -> str:
        return self._data.decode(errors="replace").strip()


@dataclass(frozen=True, slots=True)
class PipedProcess:
    child: ChildProcess
    stdin: asyncio.WriteTransport
    stderr: StderrBuffer

    @classmethod
    async def start(cls, words: Sequence[str], cwd: Path, environment: Mapping[str, str]) -> "PipedProcess":
        """Start the program. The caller must `end` its child, which also closes the pipes."""
        loop = asyncio.get_running_loop()
        with ExitStack() as child_ends, ExitStack() as our_ends:
            read_fd, write_fd = os.pipe()
            child_stdin = child_ends.enter_context(open(read_fd, "rb", 0))
            our_stdin = our_ends.enter_context(open(write_fd, "wb", 0))
            read_fd, write_fd = os.pipe()
            our_stderr = our_ends.enter_context(open(read_fd, "rb", 0))
            child_stderr = child_ends.enter_context(open(write_fd, "wb", 0))

            stdin, _ = await loop.connect_write_pipe(asyncio.Protocol, our_stdin)
            our_ends.callback(_abort, stdin)
            stderr_transport, stderr = await loop.connect_read_pipe(StderrBuffer, our_stderr)
            our_ends.callback(stderr_transport.close)

            child = await ChildProcess.start(words, cwd, environment, child_stderr, child_stdin)
            child.at_end(our_ends.pop_all().close)
            return cls(child, stdin, stderr)


def _abort(pipe: asyncio.WriteTransport) -> None:
    """asyncio cannot abort a pipe that it has finished closing."""
    if not pipe.is_closing() or pipe.get_write_buffer_size():
        pipe.abort()
