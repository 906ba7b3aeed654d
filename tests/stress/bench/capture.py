import json
import subprocess
import sys
import time

from tests.kit.hooked import Hooked
from tests.stress.bench.figures import medians, report, report_ratio


async def capture(project):
    options = {"env": project.world.env, "cwd": project.root, "capture_output": True}
    event = json.dumps({"hook_event_name": "Stop", "session_id": "idle"}).encode()
    await project.do("up")
    times = await medians(
        40,
        lambda: subprocess.run([project.world.bin / "pillion", "hook"], input=event, **options),
        lambda: subprocess.run([sys.executable, "-c", "pass"], input=b"", **options),
    )
    report_ratio("A hook call / python -c pass", *times, 3)

    for number in range(100_000):
        project.write(f"{number // 2000}/{number // 20 % 100}/{number}.txt", f"file {number % 1000}\n")
    project.git("init")
    project.git("config", "gc.auto", "0")
    project.commit()
    project.git("status")
    agent, began = Hooked(project), time.perf_counter()
    await agent.hook("SessionStart")
    first = time.perf_counter() - began
    ours, status = await medians(
        9, lambda: agent.runs("echo more >> 0/0/0.txt"), lambda: project.git("status", "--porcelain")
    )
    report_ratio("Capture around a command, 100,000 files / git status", ours, status, 2)
    report_ratio("  the first snapshot", first, status, None)

    began = time.perf_counter()
    await agent.runs("find $(seq 25 49) -type f -exec sed -i s/file/text/ {} +")
    await project.do("watch", "--", "true", patience=600)  # It waits its turn behind the capture.
    found = len(await project.reviews()) - 1
    report("  files missed when a command changes 50,000", 50_000 - found, 0, f"{time.perf_counter() - began:.0f} s")
