import asyncio
import contextlib
import json
import sqlite3
import time

from tests.kit.client import Client
from tests.kit.device import Device
from tests.kit.model import Model
from tests.stress.bench.figures import medians, report_ratio

MISSED = 10


def _lengthen(world, id, size):
    """With copies of its one turn."""
    with contextlib.closing(sqlite3.connect(world.state / "pillion.db")) as database, database:
        turn = [json.loads(body) for (body,) in database.execute("SELECT body FROM events WHERE session = ?", (id,))]
        copies = (turn[seq % len(turn)] | {"seq": seq + 1} for seq in range(len(turn), size))
        database.executemany(
            "INSERT INTO events VALUES (?, ?, ?)", ((id, one["seq"], json.dumps(one)) for one in copies)
        )


async def rejoin(project):
    sizes = {}
    with contextlib.closing(Model()) as model:
        for size in (100_000, 100):
            await (client := await Client.open(project, model)).turn("hello")
            sizes[client.id] = size
    await project.do("stop")
    for id, size in sizes.items():
        _lengthen(project.world, id, size)
    phone = await Device.pair(project)

    async def on_the_page(id):
        device = await phone.again()
        await device.join(resume=id, lazily=True)
        assert len((await device.call("sessions/events", after=sizes[id] - MISSED))["events"]) == MISSED
        await device.close()

    async def in_a_script(id):
        began = time.perf_counter()
        follower = await project.start("attach", id, "--json", "--after", sizes[id] - MISSED)
        for _ in range(MISSED):
            assert await follower.stdout.readline()
        taken = time.perf_counter() - began
        follower.kill()
        await asyncio.wait_for(follower.wait(), 10)
        return taken

    for what, rounds, catch_up in (
        ("Catching up on 10 events of 100,000 / of 100", 40, on_the_page),
        ("  with attach --json --after", 9, in_a_script),
    ):
        report_ratio(what, *await medians(rounds, *(lambda id=id, run=catch_up: run(id) for id in sizes)), 2)
