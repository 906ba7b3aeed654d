"""Child processes that end together with everything they started, even if the daemon is killed.

A `ChildProcess` runs in a POSIX session of its own, so its descendants can be found and signalled. A small shell
launcher starts it and leaves a watcher behind, which kills the process group when the daemon goes away.
A `PipedProcess` adds pipes for stdin and stderr, which hooks and MCP servers need.
"""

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

# The launcher's first argument names the program's stdin, and the rest are its command line. The launcher's own stdin
# is the lifeline: only the daemon holds the other end, so the watcher's `read` returns when the daemon is gone.
# The watcher also keeps the group's id from being reused, and is forked twice so that the program never waits for it.
_LAUNCHER = """exec 3<&0 <"$1"; shift
(trap '' HUP INT TERM; (read -r _ <&3; kill -s KILL 0) &) >/dev/null 2>&1
exec "$@" 3<&-"""
_MODEL_KEYS = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
_MAX_KEPT = 32_000  # Bytes kept from each end of stderr.


class ChildProcess:
    """A running program and all of its descendants. `output` is its stdout.

    Whoever starts one must call `end`, even after the program has exited.
    """

    def __init__(self, process: asyncio.subprocess.Process, output: asyncio.StreamReader, cleanup: ExitStack) -> None:
        self._process = process
        self._cleanup = cleanup
        self._is_ended = False
        self.output = output
        # The name of a program, such as a sandbox, that the command runs under. `has_survivors` does not count it.
        self.wrapper: str | None = None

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
        """Start the command line `words`. `passing` lists further file descriptors for the program to inherit."""
        stdin_path = "/dev/null"
        if stdin:
            stdin_path = f"/dev/fd/{stdin.fileno()}"
            passing = [*passing, stdin.fileno()]
        starting = asyncio.create_task(cls._start(stdin_path, words, cwd, environment, stderr, passing))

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
        stdin_path: str,
        words: Sequence[str],
        cwd: Path,
        environment: Mapping[str, str],
        stderr: IO[bytes] | None,
        passing: Sequence[int],
    ) -> "ChildProcess":
        try:
            with ExitStack() as our_ends, ExitStack() as child_ends:
                # These pipes are not asyncio's, whose `wait` would last until every background process closed them.
                lifeline_read, lifeline_write = os.pipe()
                child_ends.callback(os.close, lifeline_read)
                our_ends.callback(os.close, lifeline_write)
                output_read, output_write = os.pipe()
                child_ends.callback(os.close, output_write)
                output = asyncio.StreamReader()
                transport, _ = await asyncio.get_running_loop().connect_read_pipe(
                    lambda: asyncio.StreamReaderProtocol(output), os.fdopen(output_read, "rb", 0)
                )
                our_ends.callback(transport.close)
                process = await asyncio.create_subprocess_exec(
                    *("/bin/sh", "-c", _LAUNCHER, "pillion", stdin_path, *words),
                    cwd=cwd,
                    env=environment,
                    stdin=lifeline_read,
                    stdout=output_write,
                    stderr=stderr or asyncio.subprocess.DEVNULL,
                    start_new_session=True,
                    pass_fds=passing,
                )
                return cls(process, output, our_ends.pop_all())
        except OSError as error:
            raise PillionError(f"cannot start {words[0]} in {cwd}: {error.strerror}.") from None
        except ValueError:
            raise PillionError("an argument holds a NUL character or invalid Unicode.") from None

    async def exit_status(self) -> int:
        """Wait for the program to exit, and return its status as a shell would: a fatal signal's number plus 128."""
        status = await self._process.wait()
        return status if status >= 0 else 128 - status

    def has_survivors(self) -> bool:
        """Whether any process other than the watcher still runs in the session."""
        running = 0
        for pid in self._session_pids():
            with suppress(psutil.Error):
                process = psutil.Process(pid)
                if process.status() != psutil.STATUS_ZOMBIE and process.name() != self.wrapper:
                    running += 1
        return running > 1

    def at_end(self, action: Callable[[], object]) -> None:
        """Have `end` call `action`, once the processes have been killed."""
        self._cleanup.callback(action)

    def terminate(self) -> None:
        """Ask the program's process group to exit, with SIGTERM."""
        if not self._is_ended:
            with suppress(OSError):
                os.killpg(self._process.pid, signal.SIGTERM)

    def end(self) -> None:
        """Kill every process in the session and release the pipes. A second call does nothing."""
        if self._is_ended:
            return
        self._is_ended = True
        # `timeout` and `set -m` make further groups in the session.
        groups = {self._process.pid}
        for pid in self._session_pids():
            with suppress(OSError):
                groups.add(os.getpgid(pid))
        for group in groups:
            with suppress(OSError):
                os.killpg(group, signal.SIGKILL)
        self._cleanup.close()

    def _session_pids(self) -> list[int]:
        found = []
        for pid in psutil.pids():
            with suppress(OSError):
                if pid and os.getsid(pid) == self._process.pid:
                    found.append(pid)
        return found


def inherited(environment: Mapping[str, str]) -> dict[str, str]:
    """The environment for a program that the agent starts, which lacks the model's keys and the telemetry settings."""
    kept = {
        name: value for name, value in environment.items() if name not in _MODEL_KEYS and not name.startswith("OTEL_")
    }
    return kept | {"PILLION_AGENT": "pillion"}


def find_program(name: str, environment: Mapping[str, str]) -> str | None:
    """Look a program up on PATH. Relative entries are skipped, since they would let a repository supply it."""
    folders = filter(os.path.isabs, environment.get("PATH", os.defpath).split(os.pathsep))
    return shutil.which(name, path=os.pathsep.join(folders))


class StderrBuffer(asyncio.Protocol):
    """Collects a program's stderr, keeping only the beginning and the end if there is much of it."""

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
    """A child process with pipes for stdin and stderr as well as stdout, such as a hook or an MCP server."""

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
    """Abort a pipe unless it has finished closing, in which case asyncio would raise."""
    if not pipe.is_closing() or pipe.get_write_buffer_size():
        pipe.abort()
