"""The measurements behind scripts/bench. They use the tests' editors and agents, and pytest never runs them."""

import argparse
import asyncio
import tempfile
from pathlib import Path

from tests.bench import core
from tests.kit.world import Project, World

MEASURES = {"hunks": core.hunks, "keystroke": core.keystroke, "shim": core.shim, "idle": core.idle}


async def main():
    parser = argparse.ArgumentParser("scripts/bench")
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(MEASURES))
    arguments = parser.parse_args()
    for name in arguments.names or MEASURES:
        with tempfile.TemporaryDirectory() as folder:
            world = World(Path(folder))
            project = Project(world, Path(folder, "app"))
            try:
                await MEASURES[name](project)
            finally:
                await project.close()
                world.close()


asyncio.run(main())
