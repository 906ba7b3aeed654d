"""A command's connection to the daemon, on this machine or, with `--ssh`, on another."""

import contextlib
import json
import os
import socket
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol

from pillion import dial
from pillion.errors import PillionError

if TYPE_CHECKING:
    from concurrent.futures import Future

AGENT_VARIABLE = "PILLION_AGENT"


class Disconnected(PillionError):
    """The daemon went away, so the request may or may not have been carried out."""


class Dropped(Disconnected):
    """The link to the other machine went. The daemon is not to blame."""


class Stopped(PillionError):
    """The daemon is gone, and it is not for us to start another."""


class Wire(Protocol):
    def exchange(self, request: bytes) -> bytes:
        """The line that answers it, or less if the daemon has gone."""

    def hang_up(self) -> None: ...


class SocketWire:
    def __init__(self, connection: dial.Connection) -> None:
        self._socket = connection.socket
        self._replies = self._socket.makefile("rb")

    @classmethod
    def reach(cls, role: str, *, wake: bool) -> "SocketWire":
        """A daemon that crashed is started again. One that was stopped is started only with `wake`."""
        if wake:
            return cls(dial.connect_or_start(role))
        if not (connection := dial.connect(role)) and dial.was_stopped():
            raise Stopped("the daemon was stopped.")
        return cls(connection or dial.connect_or_start(role))

    def exchange(self, request: bytes) -> bytes:
        try:
            self._socket.sendall(request)
            return self._replies.readline()
        except ConnectionError:
            return b""

    def hang_up(self) -> None:
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)


class Route:
    """The way to the daemon. A process speaks to one daemon only."""

    current: "Route"

    def __init__(self, host: str | None = None) -> None:
        self.host = host
        self.folder: str | None = None  # Where a new session starts, on that host.
        self.trouble: str | None = None  # Why the link is down, while it is.
        self.on_change: Callable[[], object] = lambda: None  # Of `trouble`, from any thread.

    def wire(self, *, wake: bool) -> Wire:
        return SocketWire.reach("control", wake=wake)


Route.current = Route()


def new_key() -> str:
    return os.urandom(16).hex()


def keyed(method: str, params: dict[str, object]) -> dict[str, object]:
    """What may be sent twice must count once."""
    return {"key": new_key(), **params} if method == "reviews/answer" else params


class DaemonConnection:
    """A call that a dropped ssh link cuts short is sent again, unless the caller `recovers` by itself."""

    def __init__(self, connection: dial.Connection | None = None, *, wake: bool = True, recovers: bool = False) -> None:
        self._wire = SocketWire(connection) if connection else Route.current.wire(wake=wake)
        self._recovers = recovers

    def call(self, method: str, **params: object) -> Any:
        request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": keyed(method, params)})
        line = self._exchange(request.encode() + b"\n")
        if not line.endswith(b"\n"):
            raise Disconnected("the daemon stopped before it answered. `pillion logs` may say why.")
        reply = json.loads(line)
        if "error" in reply:
            raise PillionError(reply["error"]["message"])
        return reply["result"]

    def start(self, method: str, **params: object) -> "Future[Any]":
        """Call from another thread, which does not keep the process from ending."""
        import threading
        from concurrent.futures import Future

        def call() -> None:
            try:
                future.set_result(self.call(method, **params))
            except Exception as error:
                future.set_exception(error)

        future: Future[Any] = Future()
        threading.Thread(target=call, daemon=True).start()
        return future

    def hang_up(self) -> None:
        """End the connection, and with it a call that waits in another thread."""
        self._wire.hang_up()

    def _exchange(self, request: bytes) -> bytes:
        while not self._recovers:
            with contextlib.suppress(Dropped):
                return self._wire.exchange(request)
            self._wire = Route.current.wire(wake=False)
        return self._wire.exchange(request)


def running() -> DaemonConnection | None:
    """A link to the daemon, if it runs on this machine. This starts none."""
    connection = None if Route.current.host else dial.connect("control")
    return DaemonConnection(connection) if connection else None


def refuse_under_agent(doing: str) -> None:
    if os.environ.get(AGENT_VARIABLE):
        raise PillionError(f"{doing} is for the user, and this shell belongs to an agent. Use your own terminal.")
