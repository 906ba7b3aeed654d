"""The sandbox on Linux."""

import asyncio
import os
import socket
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from pillion.agent.features.sandbox import proxy, seccomp
from pillion.agent.features.sandbox.layout import Layout, Right, right_at
from pillion.agent.tools.jobs import Launch
from pillion.errors import PillionError
from pillion.process import ChildProcess, find_program

_PROXY_PORT = 3128

# A socket stays in the network where it was made. So this listens inside, hands the socket to the daemon, and becomes
# the command. It first undoes what Python did to the signals and the environment.
_INSIDE = f"""
import _signal, _socket, os, sys
link, listener = _socket.socket(fileno=int(sys.argv[1])), _socket.socket()
listener.bind(("127.0.0.1", {_PROXY_PORT}))
listener.listen(128)
link.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, listener.fileno().to_bytes(4, sys.byteorder))])
link.close()
for number in _signal.SIGPIPE, _signal.SIGXFSZ:
    _signal.signal(number, _signal.SIG_DFL)
with open("/proc/self/environ", "rb") as given:
    os.execve(sys.argv[2], sys.argv[2:], dict(one.split(b"=", 1) for one in given.read().split(b"\\0") if one))
"""


async def start(launch: Launch, layout: Layout, *, with_unix_sockets: bool) -> tuple[ChildProcess, socket.socket]:
    """The command, and the socket on which it expects a proxy. If this raises, the command has not run."""
    # `--new-session` and `--die-with-parent` are left out. A Child has no terminal and ends with the daemon, and they
    # would put what a command leaves running out of its sight.
    words = [_program(layout, launch.environment), "--unshare-all", "--cap-drop", "ALL"]
    with ExitStack() as stack:

        def holding(data: bytes) -> int:
            file = stack.enter_context(tempfile.TemporaryFile(buffering=0))
            file.write(data)
            file.seek(0)
            return file.fileno()

        ours, theirs = map(stack.enter_context, socket.socketpair())
        passing = {"--args": holding(b"".join(os.fsencode(word) + b"\0" for word in _mounts(layout)))}
        if not with_unix_sockets:
            passing["--seccomp"] = holding(seccomp.without_unix_sockets())
        words += [word for flag, descriptor in passing.items() for word in (flag, str(descriptor))]
        words += ["--chdir", str(launch.cwd), "--", os.path.realpath(sys.executable), "-ISc", _INSIDE]
        child = await ChildProcess.start(
            [*words, str(theirs.fileno()), *launch.words],
            launch.cwd,
            {**launch.environment, **proxy.variables(_PROXY_PORT)},
            launch.stderr,
            passing=[*passing.values(), theirs.fileno()],
        )
        child.wrapper = "bwrap"
        theirs.close()
        try:
            if listener := await _listener_from(ours, child):
                return child, listener
            complaint = os.pread(launch.stderr.fileno(), 500, 0).decode(errors="replace").strip()
            raise PillionError(f"{complaint.rstrip('.') or 'bubblewrap ended without a word'}.")
        except BaseException:
            child.end()
            raise


def _program(layout: Layout, environment: Mapping[str, str]) -> str:
    """Not from a folder that a command could put its own in, such as an active `.venv/bin`."""
    for folder in environment.get("PATH", os.defpath).split(os.pathsep):
        if found := find_program("bwrap", {"PATH": folder}):
            names = (folder, os.path.realpath(folder), os.path.realpath(found))
            if all(right_at(layout.places, Path(name)) is not Right.WRITE for name in names):
                return found
    raise PillionError("`bwrap` is not on PATH, outside the folders that commands can write. Install bubblewrap.")


def _mounts(layout: Layout) -> Iterator[str]:
    places, closed = layout.places, []
    yield from ("--bind" if places.get(Path("/")) is Right.WRITE else "--ro-bind", "/", "/")
    yield from ("--dev", "/dev", "--proc", "/proc")
    ways = {folder for path in places for folder in path.parents}
    for path, right in places.items():
        if right is not Right.NONE:
            yield from ("--bind" if right is Right.WRITE else "--ro-bind", str(path), str(path)) * bool(path.name)
        elif os.path.isdir(path):
            # If it looked empty, git would take its files for deleted.
            yield from ("--perms", "0111" if path in ways else "0000", "--tmpfs", str(path))
            closed.append(path)
        else:
            yield from ("--ro-bind", os.devnull, str(path))  # Such a mount allows no devices, so it cannot be opened.
    for path in closed:
        yield from ("--remount-ro", str(path))


async def _listener_from(link: socket.socket, child: ChildProcess) -> socket.socket | None:
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(link, ready.set)
    ending = asyncio.create_task(child.exit_status())  # The link does not close then, since the watcher has it too.
    ending.add_done_callback(lambda _: ready.set())
    try:
        await ready.wait()
    finally:
        loop.remove_reader(link)
        ending.cancel()
    link.setblocking(False)
    with suppress(BlockingIOError):
        for descriptor in socket.recv_fds(link, 1, 1)[1]:
            os.set_inheritable(descriptor, False)
            return socket.socket(fileno=descriptor)
    return None
