"""A paired device, speaking to the page's socket as the page does."""

import asyncio
import itertools
import json
from urllib.parse import urlsplit

from websockets.asyncio.client import connect

from pillion.dial import PROTOCOL
from tests.kit.client import Client, Refused
from tests.kit.waiting import PATIENCE

_ids = itertools.count(1)


async def invite(project, *flags):
    """The daemon's first invitation picks a free port, and later ones leave the page where it is."""
    is_on = (await project.json("status"))["remote"]
    return await project.json("remote", *(() if is_on else ("--port", 0)), *flags)


class Device(Client):
    @classmethod
    async def pair(cls, project, *flags):
        offer = await invite(project, *flags)
        return await cls.greet(project, offer["url"], code=offer["code"], name="phone")

    @classmethod
    async def greet(cls, project, url, *, options=None, **greeting):
        device, address = cls(), urlsplit(url)
        device.project, device.url, device.heard = project, url, []
        device.events, device.live, device.id, device.mark = [], {"revision": None}, None, 0
        device.socket = await connect(
            f"{address.scheme.replace('http', 'ws')}://{address.netloc}/socket",
            **{"origin": url.rstrip("/"), "proxy": None, "max_size": None, "open_timeout": PATIENCE} | (options or {}),
        )
        project.on_close(device.close)
        await device.socket.send(json.dumps({"protocol": PROTOCOL} | greeting))
        device.welcome = await device.receive()
        device.name, device.token = device.welcome["name"], device.welcome["token"] or greeting["token"]
        return device

    async def again(self):
        """The same device after a drop, with its cursor."""
        await self.close()
        device = await self.greet(self.project, self.url, token=self.token)
        device.id, device.events, device.mark = self.id, self.events, self.mark
        return device

    async def close(self):
        self.socket.transport.abort()

    async def join(self, **which):
        self.opened = await self.call("sessions/open", **which)
        self.id = self.opened["id"]

    async def send(self, method, **params):
        if self.id and method.startswith("sessions/") and method != "sessions/open":
            params = {"id": self.id, **params}
        await self.socket.send(json.dumps({"jsonrpc": "2.0", "id": next(_ids), "method": method, "params": params}))

    async def receive(self):
        async with asyncio.timeout(PATIENCE):
            self.heard.append(await self.socket.recv())
        return json.loads(self.heard[-1])

    async def call(self, method, **params):
        await self.send(method, **params)
        if "error" in (reply := await self.receive()):
            raise Refused(reply["error"]["message"])
        return reply["result"]
