"""A command's connection to the daemon."""

import contextlib
import json
import os
import socket
from typing import Any

from pillion import dial
from pillion.errors import PillionError

AGENT_VARIABLE = "PILLION_AGENT"


class Disconnected(PillionError):
    """The daemon went away, so the request may or may not have been carried out."""


class Link:
    def __init__(self, connection: dial.Connection | None = None) -> None:
        self._socket = (connection or dial.connect_or_start("control")).socket
        self._replies = self._socket.makefile("rb")

    def call(self, method: str, **params: object) -> Any:
        try:
            request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
            self._socket.sendall(json.dumps(request).encode() + b"\n")
            line = self._replies.readline()
        except ConnectionError:
            line = b""
        if not line.endswith(b"\n"):
            raise Disconnected("the daemon stopped before it answered. `pillion logs` may say why.")
        reply = json.loads(line)
        if "error" in reply:
            raise PillionError(reply["error"]["message"])
        return reply["result"]

    def hang_up(self) -> None:
        """End the connection, and with it a call that waits in another thread."""
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)


def running() -> Link | None:
    """A link to the daemon if it runs. This starts none."""
    connection = dial.connect("control")
    return Link(connection) if connection else None


def refuse_under_agent(doing: str) -> None:
    if os.environ.get(AGENT_VARIABLE):
        raise PillionError(f"{doing} is for the user, and this shell belongs to an agent. Use your own terminal.")
