"""Bash, and the tools that watch and stop what it leaves running."""

import asyncio
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import Field

from pillion.agent.tools.base import Input, Invocation, Result, Tool, ToolContext
from pillion.agent.tools.jobs import Job, Work
from pillion.errors import PillionError
from pillion.policy.calls import Call, Effect
from pillion.policy.paths.identity import real_path_or_same
from pillion.policy.shell.exposure import Exposure, exposure_of
from pillion.sessions.sources import store_sources
from pillion.tasks import wait_for_event
from pillion.text.content import well_formed
from pillion.text.display import count

_MAX_WAIT = 600_000  # In milliseconds.


# The arguments of Bash.
class BashInput(Input):
    command: str
    timeout: float = Field(120_000, gt=0, description="In ms, at most 600000")
    description: str = Field("", description="What it does, in a few words")
    run_in_background: bool = False


# The arguments of TaskOutput.
class TaskOutputInput(Input):
    task_id: str
    block: bool = Field(True, description="Wait for it to end")
    timeout: float = Field(30_000, ge=0, description="In ms")


# The arguments of TaskStop.
class TaskStopInput(Input):
    task_id: str = ""
    shell_id: str = Field("", description="Old name of task_id")


@dataclass(slots=True)
class _OutputSources:
    """The files that one command's output may quote."""

    session: str
    command: str
    cwd: Path
    exposure: Exposure

    async def paths(self) -> tuple[Path, ...]:
        """The `Result.paths` for the output so far. Files and links change as a command runs, so this looks again."""
        self.exposure |= await asyncio.to_thread(exposure_of, self.command, self.cwd)
        return (await asyncio.to_thread(store_sources, self.session, self.exposure),)


class Bash(Tool[BashInput]):
    """Runs a shell command. Each command starts in the directory where the last one ended."""

    name = "Bash"
    description = (
        "Run a bash command, with no stdin or terminal. The working directory persists; variables do not. "
        "Long output loses its middle. For servers and slow work set run_in_background, which has no timeout. "
        "Prefer Read, Edit, Glob and Grep for files."
    )
    input = BashInput
    sees_disk_only = True

    def __init__(self, tool_context: ToolContext) -> None:
        super().__init__(tool_context)
        self._initial_cwd = tool_context.cwd
        self._allowed_roots = (tool_context.view.root, real_path_or_same(tool_context.cwd))

    def call(self, arguments: BashInput) -> Call:
        return Call(self.name, Effect.RUNS, command=arguments.command, cwd=self.tool_context.cwd)

    def subject(self, arguments: BashInput) -> str:
        return arguments.command

    async def run(self, arguments: BashInput, use: Invocation) -> Result:
        # The command was written, and permitted, for that directory. In another it could do harm.
        if cwd_notice := self._change_directory(self.tool_context.cwd):
            raise PillionError(f"the command was not run. {cwd_notice}")
        command = arguments.command
        cwd = self.tool_context.cwd
        exposure = await asyncio.to_thread(self.tool_context.permissions.exposure, command, cwd)
        job = await self.tool_context.jobs.start(command, cwd, self.tool_context.environment)
        job.sources = _OutputSources(self.tool_context.session, command, cwd, exposure).paths
        if arguments.run_in_background:
            no_files = await asyncio.to_thread(store_sources, self.tool_context.session, Exposure())
            started = f"Started task {job.id}. Read it with TaskOutput."
            return Result(started, f"Running as task {job.id}", paths=(no_files,))
        seconds = _seconds(arguments.timeout)
        try:
            await wait_for_event(job.returned, seconds)
        except BaseException:
            self.tool_context.jobs.forget(job)
            raise
        failure = _describe_failure(job, seconds)
        survivors = ""
        if job.status is None or job.finished.is_set():
            self.tool_context.jobs.forget(job)
        else:
            survivors = f"What it started is still running, as task {job.id}."
        cwd_notice = self._change_directory(job.last_directory or self.tool_context.cwd)
        output = job.take_output()
        text = "\n".join(part for part in (output, failure, survivors, cwd_notice) if part) or "(no output)"
        summary = failure or count(len(output.splitlines()), "line")
        return Result(text, summary, is_error=bool(failure), paths=await job.sources())

    def _change_directory(self, folder: Path) -> str:
        """Make `folder` the working directory. If that is not possible, choose another and return a notice of it."""
        if not os.path.isdir(folder):
            problem = "no longer exists"
        elif not any(map(real_path_or_same(folder).is_relative_to, self._allowed_roots)):
            problem = "is outside the workspace"
        else:
            self.tool_context.change_directory(folder)
            return ""
        self.tool_context.change_directory(
            self._initial_cwd if os.path.isdir(self._initial_cwd) else self.tool_context.view.root
        )
        return well_formed(f"{folder} {problem}, so the working directory is now {self.tool_context.cwd}.")


class TaskOutput(Tool[TaskOutputInput]):
    """Reports a background task's state and new output.

    It does not count as read-only, since it uses up the output. That would be lost if the tool ran during a reply that
    was then cut short.
    """

    name = "TaskOutput"
    description = "A background task's state, and its output since you last asked."
    input = TaskOutputInput
    sees_disk_only = True

    def subject(self, arguments: TaskOutputInput) -> str:
        return arguments.task_id

    async def run(self, arguments: TaskOutputInput, use: Invocation) -> Result:
        job = self.tool_context.jobs.named(arguments.task_id)
        if arguments.block:
            await wait_for_event(job.finished, _seconds(arguments.timeout))
        state = _describe_state(job)
        output = job.take_output()
        paths = await job.sources() if output and isinstance(job, Job) else ()
        return Result(f"{output or '(no new output)'}\n{state}.", state, paths=paths)


class TaskStop(Tool[TaskStopInput]):
    """Ends a background task."""

    name = "TaskStop"
    description = "Kill a background task and all that it started."
    input = TaskStopInput

    def subject(self, arguments: TaskStopInput) -> str:
        return arguments.task_id or arguments.shell_id

    async def run(self, arguments: TaskStopInput, use: Invocation) -> Result:
        job = self.tool_context.jobs.named(arguments.task_id or arguments.shell_id)
        job.stop()
        return Result(f"{_describe_state(job)}.", _describe_state(job))


def shell_tools(tool_context: ToolContext) -> list[Tool[Any]]:
    return [Bash(tool_context), TaskOutput(tool_context), TaskStop(tool_context)]


def _seconds(milliseconds: float) -> float:
    return min(milliseconds, _MAX_WAIT) / 1000


def _describe_state(work: Work) -> str:
    return f"Task {work.id} {work.state}"


def _describe_failure(job: Job, timeout: float) -> str:
    """Why a command failed, or an empty string if it succeeded."""
    if job.status is None:
        return "Stopped" if job.was_stopped else f"Timed out after {timeout:g} s, and was stopped"
    return f"Exit code {job.status}" if job.status else ""
