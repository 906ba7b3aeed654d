"""`pillion link -- COMMAND`: it starts the far end, and passes frames between that and the daemon.

It outlives a daemon that crashes, so the user's ssh is not run again and the far end keeps its ports.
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
from pillion.client.connection import refuse_under_agent
from pillion.errors import PillionError
from pillion.output import say, warn
from pillion_bridge.link.remote_stub import SILENCE

_HELLO = b"pillion-link-1"
_BOOT = """import json, sys
if sys.stdin.isatty(): sys.exit("pillion: the command must not make a terminal. Leave out -t.")
if sys.version_info < (3, 8): sys.exit("pillion: the far end needs Python 3.8 or later.")
print("\\n" + "pillion-link" + "-1", flush=True)
exec(json.loads(sys.stdin.buffer.readline()))"""
_MAX_FRAME_LENGTH = 2 * limits.MB
_HEARTBEAT_SECONDS = 15.0
_EXIT_TIMEOUT = 5.0
_TOLERATED_CRASHES = 4  # In half a minute.


def link(args: Namespace) -> None:
    refuse_under_agent("`pillion link`")
    if not (command := args.command[1:] if args.command[:1] == ["--"] else args.command):
        raise PillionError("name a command, as in `pillion link -- ssh HOST` or `pillion link -- docker exec -i NAME`.")
    with contextlib.suppress(asyncio.CancelledError):
        asyncio.run(_run(command, {"pid": os.getpid(), "name": args.name, "path": args.path}))


async def _run(command: list[str], request: dict[str, object]) -> None:
    task, pipe = asyncio.current_task(), asyncio.subprocess.PIPE
    assert task
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    # ssh joins its arguments for a shell and docker does not, so all that needs quoting goes to a shell's stdin.
    process = await asyncio.create_subprocess_exec(*command, "sh", stdin=pipe, stdout=pipe, limit=_MAX_FRAME_LENGTH)
    try:
        await _Carrier(process, command[0]).run(request)
    except* (PillionError, OSError) as group:
        raise group.exceptions[0] from None
    finally:
        assert process.stdin
        process.stdin.close()  # The far end takes its files away.
        try:
            await asyncio.wait_for(process.wait(), _EXIT_TIMEOUT)
        except TimeoutError:
            process.kill()


class _Carrier:
    def __init__(self, process: asyncio.subprocess.Process, name: str) -> None:
        assert process.stdin
        assert process.stdout
        self._process = process
        self._name = name
        self._to_far, self._from_far = process.stdin, process.stdout
        self._to_daemon: asyncio.StreamWriter | None = None
        self._has_greeted = False

    async def run(self, request: dict[str, object]) -> None:
        await self._send(f"exec python3 -I -c {shlex.quote(_BOOT)}\n".encode())
        while (line := await self._read()).strip() != _HELLO:  # A shell's start-up files may have things to say.
            if not line:
                raise PillionError(
                    f"{self._name} ended with status {await self._process.wait()} before the link was up.\n"
                    "It must run its last argument with stdin open, as `docker exec -i` does, where `python3` is."
                )
        await self._send(json.dumps((files("pillion_bridge.link") / "remote_stub.py").read_text()).encode() + b"\n")
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._keep_daemon(request))
            tasks.create_task(self._beat())
            tasks.create_task(self._pass_inward())

    async def _send(self, line: bytes) -> None:
        with contextlib.suppress(ConnectionError):  # Whoever reads from it will tell.
            self._to_far.write(line)
            await self._to_far.drain()

    async def _read(self, patience: float | None = None) -> bytes:
        try:
            async with asyncio.timeout(patience):  # Python 3.11's `wait_for` can swallow a cancellation.
                return await self._from_far.readline()
        except ValueError:
            raise PillionError(f"{self._name} said something that is not part of a link.") from None

    async def _beat(self) -> None:
        while True:
            await asyncio.sleep(_HEARTBEAT_SECONDS)
            await self._send(b'{"do": "ping"}\n')

    async def _pass_inward(self) -> None:
        try:
            while (line := await self._read(SILENCE)).endswith(b"\n"):
                if line.startswith(b'{"do": "fault"'):
                    raise PillionError(f"the far end cannot use {_text(line)}.")
                if writer := self._to_daemon:
                    with contextlib.suppress(ConnectionError):
                        writer.write(line)
                        await writer.drain()
        except TimeoutError:
            raise PillionError(f"the far end has been silent for {SILENCE} s, so the link has ended.") from None
        raise PillionError(f"{self._name} has ended, and the link with it.")

    async def _keep_daemon(self, request: dict[str, object]) -> None:
        crashes: list[float] = []
        while len(crashes) <= _TOLERATED_CRASHES:
            connection = await asyncio.to_thread(dial.connect_or_start, "link")
            reader, writer = await asyncio.open_unix_connection(sock=connection.socket, limit=_MAX_FRAME_LENGTH)
            writer.write(json.dumps(request).encode() + b"\n")
            self._to_daemon = writer
            with contextlib.suppress(ConnectionError), contextlib.closing(writer):
                while (line := await reader.readline()).endswith(b"\n"):
                    await self._pass_outward(line)
            self._to_daemon = None
            if await asyncio.to_thread(dial.was_stopped):
                raise PillionError("the daemon was stopped, so the link has ended.")
            crashes = [at for at in (*crashes, time.monotonic()) if time.monotonic() - at < 30]
        raise PillionError("the daemon keeps crashing. `pillion logs` may say why.")

    async def _pass_outward(self, line: bytes) -> None:
        match json.loads(line):
            case {"do": "end", "text": text}:
                raise PillionError(text)
            case {"do": "warn", "text": text}:
                warn(text)
            case {"do": "tell", "text": text}:
                for words in () if self._has_greeted else text.split("\n"):
                    say(words)
                self._has_greeted = True
            case _:
                await self._send(line)


def _text(line: bytes) -> str:
    try:
        return str(json.loads(line)["text"])
    except (ValueError, LookupError, RecursionError):
        return "that folder"
