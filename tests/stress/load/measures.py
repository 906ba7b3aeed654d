import asyncio
import json
import statistics
import time

from pillion.limits import FILE_BYTES
from tests.kit.waiting import until
from tests.stress.bench.core import source_code, with_edits
from tests.stress.bench.figures import report, report_ratio
from tests.stress.load.crowd import helper

_ROUNDS = 5
_CLAUDE_CODES_PATIENCE = 0.5


async def beside_a_diff(crowd, text, proposed):
    """The seconds from a proposal to its hunks in the editor, and the calls that were made meanwhile."""
    project, editor = crowd.projects[0], crowd.editors[0]
    uri, agent = project.write("big.py", text).as_uri(), await project.agent()
    probe, _ = await helper(project, "probe", *project.lock(), project.root / "notes.py")
    arguments = {"old_file_path": str(project.root / "big.py"), "new_file_contents": proposed}
    frame = {"jsonrpc": "2.0", "method": "tools/call", "params": {"name": "openDiff", "arguments": arguments}}
    frame = json.dumps(frame)
    began = time.monotonic()
    await agent.socket.send(frame)
    await until(lambda: editor.diagnostics.get(uri), patience=170)
    ended = time.monotonic()
    calls = json.loads((await probe.communicate(b"\n"))[0])
    await agent.close()
    await until(lambda: not editor.diagnostics.get(uri))
    return ended - began, [(tool, taken) for tool, sent, taken in calls if began <= sent <= ended]


def _percentile_99(calls):
    taken = sorted(seconds for tool, seconds in calls if tool != "getDiagnostics")
    return taken[min(len(taken) * 99 // 100, len(taken) - 1)]


async def diff(crowd, daemon, minutes):
    text = source_code(FILE_BYTES - 1_000_000)
    await crowd.has_done(turns=len(crowd.projects))
    for edits in (20_000, 50):
        proposed = with_edits(text, edits)
        rounds = [await beside_a_diff(crowd, text, proposed) for _ in range(_ROUNDS)]
        seconds = statistics.median(seconds for seconds, _ in rounds)
        calls = [call for _, calls in rounds for call in calls]
        report_ratio(f"A small call's 99th percentile / 20 MB, {edits:,} edits", _percentile_99(calls), seconds, 0.05)
        checks = [taken for tool, taken in calls if tool == "getDiagnostics"]
        report("  the slowest getDiagnostics, in seconds", max(checks), _CLAUDE_CODES_PATIENCE, f"of {len(checks)}")


async def soak(crowd, daemon, minutes):
    samples = []
    print("minute      MB  descriptors  tasks  agents  reviews")
    for number in range(1, 41):
        await asyncio.sleep(minutes * 60 / 40)
        crowd.check()
        samples.append(now := await daemon.vitals())
        row = f"{now.megabytes:7.1f} {now.descriptors:12} {now.tasks:6} {now.agents:7} {now.reviews:8}"
        print(f"{number * minutes / 40:6.1f} {row}", flush=True)
    for what in ("megabytes", "descriptors", "tasks"):
        early, late = (statistics.median(getattr(one, what) for one in part) for part in (samples[10:20], samples[30:]))
        report(f"The last quarter's {what} / the second's", late / early, 1.1, f"{late:.0f} / {early:.0f}")
