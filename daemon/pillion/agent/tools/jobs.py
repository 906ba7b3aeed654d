"""What one session has running: shell commands, until the last process of each has gone, and other work."""

import asyncio
import os
import secrets
import tempfile
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Protocol

from pillion.agent.tools.heredocs import TEXTS_VARIABLE, with_texts_apart
from pillion.agent.tools.output_buffer import OutputBuffer
from pillion.errors import PillionError
from pillion.process import ChildProcess, find_program, inherited
from pillion.tasks import Tasks, wait_for_event

MAX_RUNNING = 32
_MAX_FINISHED = 32
_LAST_WORDS = 0.2  # Seconds to wait for the end of the output, which `cmd &` may hold open for ever.
_SURVIVOR_CHECK = 1.0

# The shell's first stderr is a file, for its last directory. That is written twice, since a command may either call
# `exit` or replace the trap. All is on one line so that bash's messages count lines as the command does.
# The first argument is the command. Any others are its form for bash 3.2, and the texts which that form reads.
_SCRIPT = (
    "exec 19>&2 2>&1; "
    "__pillion_leave() { builtin printf '\\0' >&19 && builtin pwd -P >&19 || :; return $1; }; "
    "trap '{ __pillion_leave 0; } 2>/dev/null' EXIT; "
    "__pillion_command=$1; shift; "
    'if [ $# != 0 ] && [ "$BASH_VERSINFO" -lt 4 ]; then '
    f'__pillion_command=$1; shift; {TEXTS_VARIABLE}=("$@"); fi; '
    'set --; eval "$__pillion_command"; { __pillion_leave $?; } 2>/dev/null'
)


class Work(Protocol):
    """What TaskOutput reads and TaskStop ends."""

    id: str
    finished: asyncio.Event

    @property
    def state(self) -> str:
        """What follows "Task ID" in a sentence, such as "is running"."""

    def take_output(self) -> str:
        """Whatever is new since the last call."""

    def stop(self) -> None:
        """Does nothing once it has finished."""


@dataclass(frozen=True, slots=True)
class Launch:
    command: str
    words: Sequence[str]
    cwd: Path
    environment: Mapping[str, str]
    stderr: IO[bytes]

    async def start(self) -> ChildProcess:
        return await ChildProcess.start(self.words, self.cwd, self.environment, self.stderr)


class Job:
    sources: Callable[[], Awaitable[tuple[Path, ...]]]  # Gives the `paths` of its output. Whoever starts it sets this.

    def __init__(self, child: ChildProcess, trail: IO[bytes]) -> None:
        self.id = secrets.token_hex(3)  # Not a counter: a resumed conversation holds the ids of earlier tasks.
        self.printout = OutputBuffer()
        self.status: int | None = None
        self.last_directory: Path | None = None
        self.was_stopped = False
        self.returned = asyncio.Event()  # The shell has, though what it started with `&` may go on.
        self.finished = asyncio.Event()
        self._child = child
        self._trail = trail
        self._drained = asyncio.Event()
        self._tasks = Tasks()
        self._tasks.start(self._collect())
        self._tasks.start(self._follow())

    @property
    def state(self) -> str:
        if self.was_stopped:
            return "was stopped"
        return f"ended with exit code {self.status}" if self.finished.is_set() else "is running"

    def take_output(self) -> str:
        return self.printout.take()

    def stop(self) -> None:
        if not self.finished.is_set():
            self.was_stopped = True
            self._finish()

    async def _collect(self) -> None:
        while data := await self._child.output.read(1 << 18):
            self.printout.add(data)
        self._drained.set()

    async def _follow(self) -> None:
        try:
            self.status = await self._child.exit_status()
            self.last_directory = _last_directory(self._trail)
            await wait_for_event(self._drained, _LAST_WORDS)
            while await asyncio.to_thread(self._child.has_survivors):
                self.returned.set()
                await asyncio.sleep(_SURVIVOR_CHECK)
        finally:
            self._finish()

    def _finish(self) -> None:
        self._child.end()
        self._tasks.cancel()
        self._trail.close()
        self.printout.add(b"", is_last=True)
        self.returned.set()
        self.finished.set()


class Jobs:
    def __init__(self) -> None:
        self._jobs: dict[str, Work] = {}
        self._closings = 0
        self.launch: Callable[[Launch], Awaitable[ChildProcess]] = Launch.start  # The sandbox takes this over.

    def make_room(self) -> None:
        """Call this before starting what will be added."""
        finished = [job for job in self._jobs.values() if job.finished.is_set()]
        if len(self._jobs) - len(finished) >= MAX_RUNNING:
            raise PillionError(f"{MAX_RUNNING} tasks are running. End one with TaskStop: {self._running_ids()}.")
        for job in finished[:-_MAX_FINISHED]:
            self.forget(job)

    def add(self, work: Work) -> None:
        self._jobs[work.id] = work

    async def start(self, command: str, cwd: Path, environment: Mapping[str, str]) -> Job:
        self.make_room()
        bash = find_program("bash", environment) or "/bin/bash"
        trail = tempfile.TemporaryFile()  # noqa: SIM115
        closings = self._closings
        words = [bash, "-c", _SCRIPT, "bash", command]
        try:
            for_old_bash, texts = await asyncio.to_thread(with_texts_apart, command)
            if texts:
                words += [for_old_bash, *texts]
            child = await self.launch(Launch(command, words, cwd, inherited(environment), trail))
        except BaseException:
            trail.close()
            raise
        job = Job(child, trail)
        self.add(job)
        if self._closings != closings:
            job.stop()
        return job

    def named(self, task_id: str) -> Work:
        if job := self._jobs.get(task_id):
            return job
        raise PillionError(
            f"there is no task {task_id!r}; tasks end when a session is closed. Running now: {self._running_ids()}."
        )

    def forget(self, job: Work) -> None:
        job.stop()
        self._jobs.pop(job.id, None)

    def close(self) -> None:
        self._closings += 1
        for job in list(self._jobs.values()):
            self.forget(job)

    def _running_ids(self) -> str:
        return ", ".join(job.id for job in self._jobs.values() if not job.finished.is_set()) or "none"


def _last_directory(trail: IO[bytes]) -> Path | None:
    size = os.fstat(trail.fileno()).st_size
    _, mark, name = os.pread(trail.fileno(), 8192, max(0, size - 8192)).rpartition(b"\0")
    return Path(os.fsdecode(name.removesuffix(b"\n"))) if mark and name.startswith(b"/") else None
