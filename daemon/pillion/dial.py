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
_TIMEOUT = 30.0
# The daemon outlives its starter and serves every client, so it inherits no keys and no project's settings.
_INHERITED = (
    *("HOME", "PATH", "LANG", "LC_ALL", "TMPDIR", "PYTHONPATH", "XDG_STATE_HOME", "XDG_CONFIG_HOME"),
    "DBUS_SESSION_BUS_ADDRESS",  # The way to the keyring on Linux.
    "WATCHFILES_FORCE_POLLING",
)


class Connection:
    def __init__(self, link: socket.socket, pid: int, version: str, protocol: int, busy: str | None) -> None:
        self.socket = link
        self.pid = pid
        self.version = version
        self.protocol = protocol
        self.busy = busy  # In answer to "retire": why it stays, if it does.

    @property
    def is_older(self) -> bool:
        return self.version != __version__ and _release(self.version) < _release(__version__)


def _release(version: str) -> tuple[tuple[int, ...], bool, str]:
    """In order of age: 1.2.0rc1, 1.2.0, 1.10.0."""
    suffix = version.lstrip("0123456789.")
    numbers = version.removesuffix(suffix).split(".")
    return tuple(int(number) for number in numbers if number), not suffix or suffix.startswith("post"), suffix


def connect(role: str, patience: float = _TIMEOUT) -> Connection | None:
    """A connection to the running daemon, or None if there is none."""
    connection = _greet(role, patience)
    return connection if connection is None or role == "stop" else _usable(connection)


def _usable(connection: Connection, busy: str | None = None) -> Connection:
    if connection.protocol == PROTOCOL:
        return connection
    connection.socket.close()
    why = f" It was not restarted, since {busy}." if busy else ""
    raise PillionError(
        f"the running daemon is version {connection.version}, which cannot serve version {__version__}.{why} "
        "Run `pillion stop`, then try again."
    )


def _greet(role: str, patience: float = _TIMEOUT) -> Connection | None:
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
    link.settimeout(None)
    return Connection(link, reply["pid"], reply["version"], reply["protocol"], reply.get("busy", "it cannot be asked"))


def connect_or_start(role: str) -> Connection:
    """A daemon of an older version is restarted first, if it is idle."""
    if (connection := _greet(role)) and not connection.is_older:
        return _usable(connection)
    import fcntl

    if connection:
        connection.socket.close()
    home.make_private(home.run_file(""))
    with open(home.run_file("start.lock"), "w") as turn:
        # Racing clients take turns, and all but the first find the daemon running.
        fcntl.flock(turn, fcntl.LOCK_EX)
        if connection := _greet(role):
            busy = _retire() if connection.is_older else None
            if busy or not connection.is_older:
                return _usable(connection, busy)
            connection.socket.close()
        complaint = _start()
        if connection := connect(role):
            return connection
    raise PillionError(f"the daemon did not start: {complaint or 'see `pillion logs`.'}")


def _retire() -> str | None:
    """Ask the daemon to make way. Returns why it will not. Its successor waits until it has gone."""
    if asked := _greet("retire"):
        asked.socket.close()
    return asked.busy if asked else None


def was_stopped() -> bool:
    """A daemon that is told to stop removes its socket before it hangs up. One that crashes cannot."""
    import fcntl

    home.make_private(home.run_file(""))
    with open(home.run_file("start.lock"), "a") as turn:
        fcntl.flock(turn, fcntl.LOCK_SH)  # A daemon that is starting has no socket for a moment.
        return not os.path.exists(home.socket_file())


def inherited() -> dict[str, str]:
    """What a daemon gets of this process's environment."""
    environment = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    return environment | ({"PILLION_HOME": home.state_folder()} if os.environ.get("PILLION_HOME") else {})


def _start() -> str:
    """Start a daemon and wait until it listens or gives up. Returns its complaint, if any."""
    import subprocess

    try:
        started = subprocess.run(
            [sys.executable, "-P", "-m", "pillion.service"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd="/",
            env=inherited(),
            start_new_session=True,
            timeout=_TIMEOUT,
        )
    except subprocess.TimeoutExpired:
        return f"it was not ready after {_TIMEOUT:.0f} s."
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
