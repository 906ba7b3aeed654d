"""The official MCP client, in front of the real `pillion mcp`."""

import asyncio

from tests.kit.agent import Refusal
from tests.kit.waiting import PATIENCE


class McpClient:
    @classmethod
    async def start(cls, project, *, name="codex-mcp-client", cwd=None, **options):
        from mcp import Client, StdioServerParameters
        from mcp_types import Implementation

        self, world = cls(), project.world
        server = StdioServerParameters(
            command=str(world.bin / "pillion"), args=["mcp"], env=world.env, cwd=cwd or project.root
        )
        self.frames, self._is_done, ready = [], asyncio.Event(), asyncio.Event()

        async def hold():  # The client must be entered and left in one task.
            try:
                async with Client(server, client_info=Implementation(name=name, version="1"), **options) as self.client:
                    self.tools = (await self.client.list_tools()).tools
                    ready.set()
                    await self._is_done.wait()
            finally:
                ready.set()

        self._holding = asyncio.create_task(hold())
        project.on_close(self.close)
        await ready.wait()
        if self._holding.done():
            self._holding.result()
        return self

    async def close(self):
        self._is_done.set()
        await self._holding

    async def call(self, tool, **arguments):
        async with asyncio.timeout(PATIENCE):
            result = await self.client.call_tool(tool, arguments)
        [text] = [block.text for block in result.content]
        self.frames.append(text)
        if result.is_error:
            raise Refusal(text)
        return text
