"""The far end of a `pillion link`: another HOME, and a mount namespace that has the project at another path."""

import asyncio
import json
import os
import shutil
import sys

from tests.kit.agent import Agent
from tests.kit.gemini import FakeGemini, discovery_files
from tests.kit.programs import program
from tests.kit.waiting import PATIENCE
from tests.kit.world import Project, World

_MOUNT = 'mount --bind "$1" "$2" && mount -t tmpfs none "$3" && mount -t tmpfs none "$4" && shift 4 && exec "$@"'


class FarAgent(Agent):
    """Its root is the far path. The test's own process is not in that namespace, so it writes to the near one."""

    async def propose(self, name, text, tab="tab"):
        proposal = await super().propose(name, text, tab)
        proposal._path = self.near / name
        return proposal


class Far(Project):
    """A project as it is seen from the far end. Real programs can be started in it."""

    def __init__(self, near, *, island=None, tree=None):
        folder = near.root.parent / "far"
        super().__init__(World(folder), folder / "the work", git=False)
        self.near = near
        (self.world.bin / "pillion").unlink()
        (self.world.bin / "python3").symlink_to(os.path.realpath(sys.executable))
        unshare = [program("unshare"), "-m" if os.geteuid() == 0 else "-rm"]
        places = [tree or near.root, self.root, near.root, near.world.home]
        self.world.prefix = [*(island.prefix if island else ()), *unshare, "sh", "-c", _MOUNT, "-", *map(str, places)]
        near.on_close(self.close)

    async def close(self):
        await super().close()
        shutil.rmtree(self.world.scratch, ignore_errors=True)

    @property
    def command(self):
        return [*self.world.prefix, "env", "-i", *(f"{name}={value}" for name, value in self.world.env.items())]

    async def link(self):
        self.process = await self.near.start("link", "--name", "box", "--path", self.root, "--", *self.command)
        async with asyncio.timeout(PATIENCE):
            assert b"Linked" in await self.process.stdout.readline(), await self.process.stderr.read()
        return self

    async def status(self):
        return await self.near.status()

    @property
    def discovery_files(self):
        return [*self.world.home.glob(".claude/ide/*"), *discovery_files(self)]

    def lock(self):
        [file] = self.world.home.glob(".claude/ide/*.lock")
        return int(file.stem), json.loads(file.read_text())["authToken"]

    async def gemini(self):
        [found] = discovery_files(self).values()
        gemini = FakeGemini(self.root, found["port"], found["authToken"])
        self.on_close(gemini.close)
        await gemini.connect()
        return gemini

    async def agent(self, **options):
        agent = FarAgent(self.root)
        agent.near = self.near.root
        self.on_close(agent.close)
        await agent.connect(*self.lock(), **options)
        return agent
