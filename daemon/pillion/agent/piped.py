"""A program of the user's that we write to and read from: a hook, or an MCP server."""

import asyncio
import contextlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pillion import home
from pillion.config.entries import neutral_folder
from pillion.process import ChildProcess

_MAX_KEPT = 32_000  # Of each end of stderr.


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
        """Whoever starts one must `end` its child."""
        loop = asyncio.get_running_loop()
        if cwd == neutral_folder():
            home.make_private(str(cwd))
        with contextlib.ExitStack() as theirs, contextlib.ExitStack() as ours:
            reading, writing = os.pipe()
            given, giving = theirs.enter_context(open(reading, "rb", 0)), ours.enter_context(open(writing, "wb", 0))
            reading, writing = os.pipe()
            heard, said = ours.enter_context(open(reading, "rb", 0)), theirs.enter_context(open(writing, "wb", 0))
            stdin, _ = await loop.connect_write_pipe(asyncio.Protocol, giving)
            ours.callback(_abort, stdin)
            listening, stderr = await loop.connect_read_pipe(StderrBuffer, heard)
            ours.callback(listening.close)
            child = await ChildProcess.start(words, cwd, environment, said, given)
            child.at_end(ours.pop_all().close)
            return cls(child, stdin, stderr)


def _abort(pipe: asyncio.WriteTransport) -> None:
    """asyncio cannot abort a pipe that it has finished closing."""
    if not pipe.is_closing() or pipe.get_write_buffer_size():
        pipe.abort()
