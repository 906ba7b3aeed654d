"""What scripts/load runs. It exits with 1 if the daemon fails at anything, or misses a target."""

import argparse
import asyncio
import os
import re
import sys
import tempfile
from pathlib import Path

from tests.kit.world import World
from tests.stress.bench.figures import missed
from tests.stress.load import measures
from tests.stress.load.crowd import Crowd, Size
from tests.stress.load.daemon import Daemon

MEASURES = {"diff": measures.diff, "soak": measures.soak}


async def run(measure, arguments, folder):
    world = World(folder)
    daemon, crowd = await Daemon.start(world), Crowd(world, folder, Size(), arguments.seed)
    try:
        await crowd.gather()
        crowd.start()
        await measure(crowd, daemon, arguments.minutes)
        await crowd.rest()
        print(", ".join(f"{count:,} {what}" for what, count in crowd.done.items()), end="; ")
        print(f"load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")
    finally:
        await crowd.close()
        await daemon.stop()
        world.close()
        for failure in (failures := re.findall(r"ERROR .*(?:\n .*)*", (world.state / "daemon.log").read_text())):
            print(failure)
    return not failures


def main():
    parser = argparse.ArgumentParser("scripts/load")
    parser.add_argument("name", nargs="?", choices=MEASURES, help="both, if left out")
    parser.add_argument("--minutes", type=float, default=20, help="how long the soak is (default 20)")
    parser.add_argument("--seed", type=int, default=1)
    arguments, status = parser.parse_args(), 0
    for name in [arguments.name] if arguments.name else MEASURES:
        with tempfile.TemporaryDirectory() as folder:
            status |= not asyncio.run(run(MEASURES[name], arguments, Path(folder)))
    return status | bool(missed)


sys.exit(main())
