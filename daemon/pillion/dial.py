"""Reaching the daemon, and starting it when it is not there.

A connection opens with one JSON line each way: the client's greeting and the daemon's. That exchange
never changes shape, so any version can tell what it has reached, and can stop it.
"""

import json
import os
import socket
import sys

from pillion import __version__, home
from pillion.errors import PillionError

PROTOCOL = 1
_PATIENCE = 30.0
# The daemon outlives its starter and serves every client, so it inherits no keys and no project's settings.
_INHERITED = ("HOME", "PATH", "LANG", "LC_ALL", "TMPDIR", "PYTHONPATH", "XDG_STATE_HOME", "XDG_CONFIG_HOME")


class Connection:
    def __init__(self, link: socket.socket, pid: int, version: str) -> None:
        self.socket = link
        self.pid = pid
        self.version = version


def connect(role: str, patience: float = _PATIENCE) -> Connection | None:
    """A connection to the running daemon, or None if there is none."""
    path = home.socket_file()
    link = socket.socket(socket.AF_UNIX)
    link.settimeout(patience)
    caller = {"claude": home.claude_folder(), "cwd": _working_folder(), "path": os.environ.get("PATH", "")}
    environment = dict(os.environ) if role == "lsp" else {}  # For the turns that start in an editor.
    greeting = {"role": role, "protocol": PROTOCOL, "environment": environment, **caller}
    try:
        home.check_owner(path)
        link.connect(path)
        link.sendall(json.dumps(greeting).encode() + b"\n")
        line = _read_line(link)
    except (FileNotFoundError, NotADirectoryError, ConnectionError):
        link.close()
        return None
    except OSError as error:
        link.close()
        raise PillionError(f"the daemon at {path} does not answer: {error}.") from error
    reply = json.loads(line)
    if reply["protocol"] != PROTOCOL and role != "stop":
        link.close()
        raise PillionError(
            f"the running daemon is version {reply['version']}, which cannot serve version {__version__}. "
            "Run `pillion stop`, then try again."
        )
    link.settimeout(None)
    return Connection(link, reply["pid"], reply["version"])


def connect_or_start(role: str) -> Connection:
    if connection := connect(role):
        return connection
    import fcntl

    home.make_private(home.run_file(""))
    with open(home.run_file("start.lock"), "w") as turn:
        # Racing clients take turns, and all but the first find the daemon running.
        fcntl.flock(turn, fcntl.LOCK_EX)
        if connection := connect(role):
            return connection
        complaint = _start()
        if connection := connect(role):
            return connection
    raise PillionError(f"the daemon did not start: {complaint or 'see `pillion logs`.'}")


def _start() -> str:
    """Start a daemon and wait until it listens or gives up. Returns its complaint, if any."""
    import subprocess

    environment = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    if os.environ.get("PILLION_HOME"):
        environment["PILLION_HOME"] = home.state_folder()
    try:
        started = subprocess.run(
            [sys.executable, "-P", "-m", "pillion.service"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd="/",
            env=environment,
            start_new_session=True,
            timeout=_PATIENCE,
        )
    except subprocess.TimeoutExpired:
        return f"it was not ready after {_PATIENCE:.0f} s."
    return started.stdout.decode(errors="replace").strip()


def _working_folder() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:
        return "/"


def _read_line(link: socket.socket) -> bytes:
    # The daemon says nothing more until it is spoken to, so this cannot read past the line.
    line = b""
    while not line.endswith(b"\n"):
        if not (more := link.recv(4096)):
            raise ConnectionResetError
        line += more
    return line
