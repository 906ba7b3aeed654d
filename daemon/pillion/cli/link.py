"""A command's connection to the daemon."""

import json
import os
from typing import Any

from pillion import dial
from pillion.errors import PillionError

AGENT_VARIABLE = "PILLION_AGENT"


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
            raise PillionError("the daemon stopped before it answered. `pillion logs` may say why.")
        reply = json.loads(line)
        if "error" in reply:
            raise PillionError(reply["error"]["message"])
        return reply["result"]


def running() -> Link | None:
    """A link to the daemon if it runs. This starts none."""
    connection = dial.connect("control")
    return Link(connection) if connection else None


def refuse_under_agent(doing: str) -> None:
    if os.environ.get(AGENT_VARIABLE):
        raise PillionError(f"{doing} is for the user, and this shell belongs to an agent. Use your own terminal.")
