"""The long run, for scripts/faults."""

import argparse
import asyncio
import random
import shutil
import sys
import tempfile
import time
from pathlib import Path

from tests.kit.model import Model
from tests.kit.world import Project, World
from tests.stress.faults.ledger import Violation
from tests.stress.faults.simulation import SABOTAGES, Simulation, sabotage


async def main(args):
    folder = Path(tempfile.mkdtemp(prefix="faults"))
    world, model, began = World(folder), Model(), time.monotonic()
    project = Project(world, folder / "app")
    if args.sabotage:
        sabotage(world, args.sabotage)
    simulation = Simulation(project, model, args.seed)
    print(f"Seed {args.seed}", flush=True)

    def progress(step):
        if step % 500 == 0:
            print(
                f"{step} steps, {simulation.ledger.counts['kills']} kills, {time.monotonic() - began:.0f} s", flush=True
            )

    try:
        await simulation.run(args.steps, args.kills, progress)
    except BaseException as error:
        (folder / "trace").write_text("\n".join(simulation.trace))
        print(f"Seed {args.seed} failed at step {simulation.ledger.counts['steps']}. {folder} has the last steps.")
        if not isinstance(error, Violation):
            raise
        print(error)
        return 1
    finally:
        await project.close()
        world.close()
        model.close()
    shutil.rmtree(folder)
    for name, number in simulation.ledger.counts.most_common():
        print(f"{number:8} {name}")
    print(f"Seed {args.seed}: nothing was lost, written unapproved or leaked.")
    return 0


parser = argparse.ArgumentParser("scripts/faults", description="Kill the daemon under simulated people and agents.")
parser.add_argument("--seed", type=int, default=random.randrange(1_000_000), help="a new one unless given")
parser.add_argument("--steps", type=int, default=10_000)
parser.add_argument("--kills", type=int, default=200)
parser.add_argument("--sabotage", choices=SABOTAGES, help="break this on purpose, so that the run should fail")
args = parser.parse_args()
if not 0 <= args.kills < args.steps:
    parser.error("--kills must be less than --steps, and not negative")
sys.exit(asyncio.run(main(args)))
