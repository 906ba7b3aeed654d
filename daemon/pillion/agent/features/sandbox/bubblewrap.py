"""Starts a command in the sandbox on Linux, with bubblewrap."""

import asyncio
import os
import socket
import sys
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from pillion.agent.features.sandbox import proxy, seccomp
from pillion.agent.features.sandbox.layout import Layout, Right, right_at
from pillion.agent.tools.jobs import Launch
from pillion.errors import PillionError
from pillion.process import ChildProcess, find_program

_PROXY_PORT = 3128

# A socket stays in the network namespace where it was made. So this script runs first inside the sandbox: it listens on
# the proxy's port, hands that socket to the daemon, and then executes the command. Before it does, it undoes what
# Python did to the signals and the environment.
_BOOTSTRAP = f"""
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
    """Start a confined command, and return it with the listening socket on which it expects a proxy.

    If this raises, the command has not run.
    """
    # `--new-session` and `--die-with-parent` are left out. A ChildProcess already has no terminal and ends with the
    # daemon, and with those flags it would lose track of the processes that a command leaves running.
    words = [_find_bwrap(layout, launch.environment), "--unshare-all", "--cap-drop", "ALL"]
    with ExitStack() as stack:

        def descriptor_with(data: bytes) -> int:
            file = stack.enter_context(tempfile.TemporaryFile(buffering=0))
            file.write(data)
            file.seek(0)
            return file.fileno()

        our_end, child_end = map(stack.enter_context, socket.socketpair())
        mounts = b"".join(os.fsencode(word) + b"\0" for word in _mounts(layout))
        passing = {"--args": descriptor_with(mounts)}
        if not with_unix_sockets:
            passing["--seccomp"] = descriptor_with(seccomp.without_unix_sockets())
        for flag, descriptor in passing.items():
            words += [flag, str(descriptor)]
        words += ["--chdir", str(launch.cwd), "--", os.path.realpath(sys.executable), "-ISc", _BOOTSTRAP]
        child = await ChildProcess.start(
            [*words, str(child_end.fileno()), *launch.words],
            launch.cwd,
            {**launch.environment, **proxy.variables(_PROXY_PORT)},
            launch.stderr,
            passing=[*passing.values(), child_end.fileno()],
        )
        child.wrapper = "bwrap"
        child_end.close()
        try:
            if listener := await _receive_listener(our_end, child):
                return child, listener
            stderr = os.pread(launch.stderr.fileno(), 500, 0).decode(errors="replace").strip()
            raise PillionError(f"{stderr.rstrip('.') or 'bubblewrap ended without a word'}.")
        except BaseException:
            child.end()
            raise


def _find_bwrap(layout: Layout, environment: Mapping[str, str]) -> str:
    """Find `bwrap` on PATH, skipping folders in which a command could put its own, such as an active `.venv/bin`."""
    for folder in environment.get("PATH", os.defpath).split(os.pathsep):
        if found := find_program("bwrap", {"PATH": folder}):
            names = (folder, os.path.realpath(folder), os.path.realpath(found))
            if all(right_at(layout.places, Path(name)) is not Right.WRITE for name in names):
                return found
    raise PillionError("`bwrap` is not on PATH, outside the folders that commands can write. Install bubblewrap.")


def _mounts(layout: Layout) -> list[str]:
    """The arguments that make bubblewrap mount the file system as `layout` says."""
    places = layout.places
    root = Path("/")
    words = ["--bind" if places.get(root) is Right.WRITE else "--ro-bind", "/", "/"]
    words += ["--dev", "/dev", "--proc", "/proc"]
    ancestors = {folder for path in places for folder in path.parents}
    hidden_folders = []
    for path, right in places.items():
        if right is not Right.NONE:
            if path.name:  # The root is mounted already.
                words += ["--bind" if right is Right.WRITE else "--ro-bind", str(path), str(path)]
        elif os.path.isdir(path):
            # A hidden folder cannot be listed: if it looked empty, git would take its files for deleted. It can be
            # passed through if another mount lies inside it.
            words += ["--perms", "0111" if path in ancestors else "0000", "--tmpfs", str(path)]
            hidden_folders.append(path)
        else:
            words += ["--ro-bind", os.devnull, str(path)]  # Such a mount allows no devices, so it cannot be opened.
    for path in hidden_folders:
        words += ["--remount-ro", str(path)]
    return words


async def _receive_listener(link: socket.socket, child: ChildProcess) -> socket.socket | None:
    """Wait for the socket that `_BOOTSTRAP` sends over `link`. Returns None if the child exits without sending it."""
    loop = asyncio.get_running_loop()
    ready = asyncio.Event()
    loop.add_reader(link, ready.set)
    # The link does not close when the child exits, since the child's watcher has it open too.
    ending = asyncio.create_task(child.exit_status())
    ending.add_done_callback(lambda _: ready.set())
    try:
        await ready.wait()
    finally:
        loop.remove_reader(link)
        ending.cancel()
    link.setblocking(False)
    with suppress(BlockingIOError):
        _, descriptors, _, _ = socket.recv_fds(link, 1, 1)
        if descriptors:
            os.set_inheritable(descriptors[0], False)
            return socket.socket(fileno=descriptors[0])
    return None
