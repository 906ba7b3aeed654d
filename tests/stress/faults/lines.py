"""Connections that may be cut at any moment."""

import asyncio
import json

from websockets.exceptions import WebSocketException

from pillion.dial import PROTOCOL
from tests.kit.client import Refused
from tests.kit.device import Device
from tests.kit.waiting import PATIENCE


class Terminal:
    """Commands on the Unix socket. It dials again when it is next used, and never starts the daemon."""

    name = "terminal"

    def __init__(self, project):
        self._project = project
        self._writer = None
        self.session = None  # The one that is open on this connection.

    def drop(self):
        if self._writer:
            self._writer.transport.abort()
        self._writer = self.session = None

    async def call(self, method, **params):
        try:
            if not self._writer:
                world = self._project.world
                self._reader, self._writer = await asyncio.open_unix_connection(world.socket, limit=1 << 27)
                place = {"cwd": str(self._project.root), "claude": str(world.home / ".claude")}
                await self._exchange({"role": "control", "protocol": PROTOCOL, **place})
            reply = await self._exchange({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        except (ConnectionError, FileNotFoundError):
            self.drop()
            raise ConnectionResetError from None
        if "error" in reply:
            raise Refused(reply["error"]["message"])
        return reply["result"]

    async def _exchange(self, message):
        self._writer.write(json.dumps(message).encode() + b"\n")
        async with asyncio.timeout(2 * PATIENCE):
            if not (line := await self._reader.readline()).endswith(b"\n"):
                raise ConnectionResetError
        return json.loads(line)


class Phone:
    """A paired device, which comes back with its token. Every frame that it is sent is searched."""

    name = "phone"

    def __init__(self, project, ledger):
        self._project, self._ledger = project, ledger
        self._device = self.session = None

    async def pair(self):
        self._paired = self._device = await Device.pair(self._project)

    def drop(self):
        if self._device:
            self._device.socket.transport.abort()
        self._device = self.session = None

    async def call(self, method, **params):
        try:
            self._device = device = self._device or await self._paired.again()
            try:
                return await device.call(method, **params)
            finally:
                self._ledger.counts["frames searched"] += len(device.heard)
                while device.heard:
                    self._ledger.check_secrecy(device.heard.pop(), "a frame to the phone")
        except (ConnectionError, WebSocketException):
            self.drop()
            raise ConnectionResetError from None
