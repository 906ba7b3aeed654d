"""The real daemon, which also says how many tasks it has. Run as a program, this is that daemon."""

import asyncio
import gc
import os
import signal
import sys
from dataclasses import dataclass

import psutil

from pillion.limits import MB
from tests.kit.programs import CHECKOUT


@dataclass(frozen=True)
class Vitals:
    megabytes: float
    descriptors: int
    tasks: int
    workspaces: int
    agents: int
    reviews: int


class Daemon:
    @classmethod
    async def start(cls, world):
        daemon = cls()
        daemon._process = await asyncio.create_subprocess_exec(
            sys.executable,
            *("-m", "tests.stress.load.daemon"),
            cwd=CHECKOUT,
            env=world.env,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
        )
        assert await daemon._process.stdout.readline() == b"ready\n"
        return daemon

    async def vitals(self):
        """This collects garbage, which stops the daemon for a moment."""
        self._process.send_signal(signal.SIGUSR1)
        counts = map(int, (await self._process.stdout.readline()).split())
        process = psutil.Process(self._process.pid)
        return Vitals(process.memory_info().rss / MB, process.num_fds(), *counts)

    async def stop(self):
        self._process.terminate()
        await self._process.communicate()


def _run():
    from pillion.service import daemon
    from pillion.workspace.review.model import Review
    from pillion.workspace.view import AgentView
    from pillion.workspace.workspace import Workspace

    out = os.dup(1)

    def tell():
        gc.unfreeze()
        gc.collect()
        gc.unfreeze()  # What the daemon sets aside is not listed.
        kinds = list(map(type, gc.get_objects()))
        counts = len(asyncio.all_tasks()), *map(kinds.count, (Workspace, AgentView, Review))
        os.write(out, b"%d %d %d %d\n" % counts)

    def ready(let_go=daemon._let_the_starter_go):
        let_go()
        asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, tell)
        os.write(out, b"ready\n")

    daemon._let_the_starter_go = ready
    sys.exit(daemon.main())


if __name__ == "__main__":
    _run()
