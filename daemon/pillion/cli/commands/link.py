"""`pillion link -- COMMAND`, which lets agents in a container or on another machine use this machine's editor.

COMMAND, such as `ssh HOST`, gives a shell at the far end. This command starts Python in that shell, sends it the source
of `pillion_bridge.link.remote_stub`, and then passes frames (lines of JSON) between the stub and the daemon.

If the daemon crashes, this command starts it again and carries on, so the user's ssh is not run a second time and the
far end keeps its ports.
"""

import asyncio
import contextlib
import json
import os
import shlex
import signal
import time
from argparse import Namespace
from importlib.resources import files

from pillion import dial, limits
from pillion.cli.arguments.command import words_after_dashes
from pillion.client.connection import refuse_under_agent
from pillion.errors import PillionError
from pillion.output import say, warn
from pillion_bridge.link.remote_stub import SILENCE

_HELLO = b"pillion-link-1"
# This runs first at the far end. It prints `_HELLO`, and then runs the stub.
_BOOTSTRAP = """import json, sys
if sys.stdin.isatty(): sys.exit("pillion: the command must not make a terminal. Leave out -t.")
if sys.version_info < (3, 8): sys.exit("pillion: the far end needs Python 3.8 or later.")
print("\\n" + "pillion-link" + "-1", flush=True)
exec(json.loads(sys.stdin.buffer.readline()))"""
_MAX_FRAME_LENGTH = 2 * limits.MB
_HEARTBEAT_SECONDS = 15.0
_EXIT_TIMEOUT = 5.0
_TOLERATED_CRASHES = 4
_CRASH_WINDOW_SECONDS = 30  # Only the crashes within this time count towards `_TOLERATED_CRASHES`.


def link(args: Namespace) -> None:
    refuse_under_agent("`pillion link`")
    command = words_after_dashes(args.command)
    if not command:
        raise PillionError("name a command, as in `pillion link -- ssh HOST` or `pillion link -- docker exec -i NAME`.")
    with contextlib.suppress(asyncio.CancelledError):
        asyncio.run(_run(command, {"pid": os.getpid(), "name": args.name, "path": args.path}))


async def _run(command: list[str], request: dict[str, object]) -> None:
    task = asyncio.current_task()
    assert task
    for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(signal_number, task.cancel)
    # ssh joins its arguments for a shell and docker does not, so all that needs quoting goes to a shell's stdin.
    process = await asyncio.create_subprocess_exec(
        *command, "sh", stdin=asyncio.subprocess.PIPE, stdout=asyncio.subprocess.PIPE, limit=_MAX_FRAME_LENGTH
    )
    try:
        await _Relay(process, command[0]).run(request)
    except* (PillionError, OSError) as group:
        raise group.exceptions[0] from None
    finally:
        assert process.stdin
        process.stdin.close()  # At the end of its input, the stub removes its files and exits.
        try:
            await asyncio.wait_for(process.wait(), _EXIT_TIMEOUT)
        except TimeoutError:
            process.kill()


class _Relay:
    """Passes frames between the stub, which is on the process's stdio, and the daemon."""

    def __init__(self, process: asyncio.subprocess.Process, program: str) -> None:
        assert process.stdin
        assert process.stdout
        self._process = process
        self._program = program
        self._to_stub = process.stdin
        self._from_stub = process.stdout
        self._to_daemon: asyncio.StreamWriter | None = None  # None while the daemon is down.
        self._has_printed_welcome = False

    async def run(self, request: dict[str, object]) -> None:
        """Relay until the link ends, which raises. `request` describes the link to the daemon."""
        await self._start_stub()
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._relay_from_daemon(request))
            tasks.create_task(self._send_heartbeats())
            tasks.create_task(self._relay_from_stub())

    async def _start_stub(self) -> None:
        await self._send(f"exec python3 -I -c {shlex.quote(_BOOTSTRAP)}\n".encode())
        while (line := await self._read()).strip() != _HELLO:  # A shell's start-up files may print other lines first.
            if not line:
                raise PillionError(
                    f"{self._program} ended with status {await self._process.wait()} before the link was up.\n"
                    "It must run its last argument with stdin open, as `docker exec -i` does, where `python3` is."
                )
        source = (files("pillion_bridge.link") / "remote_stub.py").read_text()
        await self._send(json.dumps(source).encode() + b"\n")

    async def _send(self, line: bytes) -> None:
        with contextlib.suppress(ConnectionError):  # The task that reads from the stub reports a broken link.
            self._to_stub.write(line)
            await self._to_stub.drain()

    async def _read(self, timeout: float | None = None) -> bytes:
        try:
            async with asyncio.timeout(timeout):  # Python 3.11's `wait_for` can swallow a cancellation.
                return await self._from_stub.readline()
        except ValueError:  # The line is longer than any frame.
            raise PillionError(f"{self._program} said something that is not part of a link.") from None

    async def _send_heartbeats(self) -> None:
        while True:
            await asyncio.sleep(_HEARTBEAT_SECONDS)
            await self._send(b'{"do": "ping"}\n')

    async def _relay_from_stub(self) -> None:
        try:
            while (line := await self._read(SILENCE)).endswith(b"\n"):
                if line.startswith(b'{"do": "fault"'):
                    raise PillionError(f"the far end cannot use {_fault_text(line)}.")
                if writer := self._to_daemon:
                    with contextlib.suppress(ConnectionError):
                        writer.write(line)
                        await writer.drain()
        except TimeoutError:
            raise PillionError(f"the far end has been silent for {SILENCE} s, so the link has ended.") from None
        raise PillionError(f"{self._program} has ended, and the link with it.")

    async def _relay_from_daemon(self, request: dict[str, object]) -> None:
        """Connect to the daemon and handle its frames, and do so again after each crash."""
        crash_times: list[float] = []
        while len(crash_times) <= _TOLERATED_CRASHES:
            connection = await asyncio.to_thread(dial.connect_or_start, "link")
            reader, writer = await asyncio.open_unix_connection(sock=connection.socket, limit=_MAX_FRAME_LENGTH)
            writer.write(json.dumps(request).encode() + b"\n")
            self._to_daemon = writer
            with contextlib.suppress(ConnectionError), contextlib.closing(writer):
                while (line := await reader.readline()).endswith(b"\n"):
                    await self._handle_daemon_frame(line)
            self._to_daemon = None
            if await asyncio.to_thread(dial.was_stopped):
                raise PillionError("the daemon was stopped, so the link has ended.")
            now = time.monotonic()
            crash_times = [at for at in crash_times if now - at < _CRASH_WINDOW_SECONDS]
            crash_times.append(now)
        raise PillionError("the daemon keeps crashing. `pillion logs` may say why.")

    async def _handle_daemon_frame(self, line: bytes) -> None:
        match json.loads(line):
            case {"do": "end", "text": text}:
                raise PillionError(text)
            case {"do": "warn", "text": text}:
                warn(text)
            case {"do": "tell", "text": text}:
                if not self._has_printed_welcome:  # A restarted daemon sends it again.
                    for text_line in text.split("\n"):
                        say(text_line)
                self._has_printed_welcome = True
            case _:
                await self._send(line)


def _fault_text(line: bytes) -> str:
    """What the stub says that it cannot use. The frame comes from another machine, so it may be malformed."""
    try:
        return str(json.loads(line)["text"])
    except (ValueError, LookupError, RecursionError):
        return "that folder"
