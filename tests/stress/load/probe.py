"""An agent that times small calls, in a process of its own.

It sends by the clock and not after each reply, or a long stall would count as one slow call.

    probe PORT TOKEN FILE    says "ready", and when its stdin ends prints [tool, sent at, seconds] for each call
"""

import asyncio
import gc
import itertools
import json
import sys
import time
from pathlib import Path

from tests.kit.agent import Agent

_APART = 0.005


async def main(port, token, file):
    agent, taken, calls = Agent(Path(file).parent), [], []
    await agent.connect(int(port), token, name="probe")

    async def timed(due, tool, **arguments):
        await agent.call(tool, **arguments)
        taken.append((tool, due, time.monotonic() - due))

    gc.disable()
    print("ready", flush=True)
    ended = asyncio.ensure_future(asyncio.to_thread(sys.stdin.read))
    for number in itertools.count():
        if ended.done():
            break
        now = time.monotonic()
        call = timed(now, "getWorkspaceFolders") if number % 10 else timed(now, "getDiagnostics", uri=f"file://{file}")
        calls.append(asyncio.create_task(call))
        await asyncio.sleep(_APART)
    await asyncio.gather(*calls)
    await agent.close()
    print(json.dumps(taken))


asyncio.run(main(*sys.argv[1:]))
