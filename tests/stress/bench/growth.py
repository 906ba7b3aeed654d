"""What ten times the job costs the daemon. It counts CPU time and peak memory, which a busy machine hardly moves."""

import json
import re
from pathlib import Path

import psutil

from pillion.limits import MB
from tests.kit.client import Client
from tests.kit.hooked import Hooked
from tests.kit.model import Model, calls, says
from tests.kit.waiting import until
from tests.kit.world import Project, World
from tests.stress.bench.figures import report

_LEAST_MEMORY = 2 * MB  # Below this, the allocator's own habits decide.
_LEAST_TIME = 0.01


def lines(count, every=0, mark="edited"):
    """Each is as long as the next, so ten times the lines are ten times the bytes."""
    return "".join(f"value_{n} = {mark if every and n % every == 0 else n}".ljust(24) + "\n" for n in range(count))


async def reviewed(project, editor, size, every):
    agent, doc = await project.agent(), await editor.open("big.py", lines(size))
    yield
    proposal = await agent.propose("big.py", wished := lines(size, every))
    await until(lambda: doc.hunks)
    await project.do("review", "accept", (await project.review())["id"])
    doc.apply = lambda edits: doc.splice(0, len(doc.text), wished)  # The kit's editor is slow at thousands of edits.
    await proposal.written()
    await doc.shows(wished)


def file_size(project, editor, size):
    return reviewed(project, editor, size * 100, every=size * 10)


def hunks(project, editor, size):
    return reviewed(project, editor, size * 4, every=4)


async def unasked_hunks(project, editor, size):
    agent = Hooked(project)
    project.write("big.py", lines(size * 4))
    await agent.hook("SessionStart")
    yield
    await agent.writes("big.py", lines(size * 4, 4))
    await agent.writes("big.py", "# more\n" + lines(size * 4, 4, "again"))
    await project.do("review", "reject", (await project.review("applied"))["id"])
    await agent.prompt("Go on")


async def hunks_undone_by_hand(project, editor, size):
    project.write("big.py", lines(size * 4))
    await Hooked(project).writes("big.py", lines(size * 4, 4))
    await until(lambda: editor.diagnostics)
    yield
    project.write("big.py", lines(size * 4))
    await until(lambda: not any(editor.diagnostics.values()), patience=170)


async def overlapping_hunks(project, editor, size):
    agents = [await project.agent(), await project.agent()]
    project.write("big.py", lines(size * 4))
    yield
    for mark, agent in enumerate(agents):
        await agent.propose("big.py", lines(size * 4, 4, f"by_{mark}"))
    await editor.is_told("change the same lines")


async def unasked_files(project, editor, size):
    agent = Hooked(project)
    await agent.hook("SessionStart")
    yield
    await agent.runs(f"for n in $(seq {size}); do echo $n > file$n.txt; done")
    await project.do("review", "accept", "--all")


async def open_files(project, editor, size):
    agent = await project.agent()
    yield
    for number in range(size):
        await editor.open(f"file{number}.py", lines(20))
    for tool in ("getOpenEditors", "getDiagnostics"):
        await agent.call(tool)


async def deny_rules(project, editor, size):
    agent = await project.agent()
    for number in range(20):
        await editor.open(f"src/file{number}.py", lines(20))
    yield
    project.deny(*(f"Read(./**/private{number}/*.key)" for number in range(size)))
    for _ in range(20):
        await agent.call("getOpenEditors")


async def diagnostics(project, editor, size):
    agent, doc = await project.agent(), await editor.open("big.py", lines(size))
    spans = [{side: {"line": line, "character": 0} for side in ("start", "end")} for line in range(size)]
    yield
    await doc.select("value_0", [{"range": span, "message": "unused"} for span in spans])
    assert len(json.loads((await agent.call("getDiagnostics", uri=doc.uri))[0])[0]["diagnostics"]) == size


async def agents(project, editor, size):
    doc = await editor.open("small.py", lines(20))
    yield
    crowd = [await project.agent() for _ in range(size)]
    for line in range(10):
        await doc.select(f"value_{line}")
        for agent in crowd:
            await agent.hears_selection(f"value_{line}")


async def searched_files(project, editor, size):
    for number in range(size):
        project.write(f"src/{number % 50}/file{number}.py", lines(20))
    model = Model()
    try:
        client = await Client.open(project, model)
        await client.turn("Load the SDK")
        yield
        model.will(calls("Grep", pattern="value_1 "), calls("Glob", pattern="**/*.py"), says("Done."))
        await client.turn("Search")
    finally:
        model.close()


JOBS = {
    "hundred lines under review": (file_size, 500),
    "hunks in a proposal": (hunks, 500),
    "hunks written unasked, twice": (unasked_hunks, 500),
    "hunks undone by hand": (hunks_undone_by_hand, 500),
    "hunks that overlap": (overlapping_hunks, 500),
    "files written by one command": (unasked_files, 200),
    "open files": (open_files, 50),
    "deny rules": (deny_rules, 100),
    "diagnostics": (diagnostics, 1000),
    "agents in a workspace": (agents, 10),
    "files searched": (searched_files, 500),
}


def _status(pid, name):
    return 1024 * int(re.search(rf"{name}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


def _seconds(pid):
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(one.read_text().split()[0]) for one in threads) / 1e9 + sum(psutil.Process(pid).cpu_times()[2:4])


async def _cost(folder, job, size):
    """A job gets ready, yields, and then does its work."""
    world = World(folder)
    project = Project(world, folder / "app")
    try:
        steps = job(project, await project.editor(), size)
        await anext(steps)
        pid = world.daemon_pid
        Path(f"/proc/{pid}/clear_refs").write_text("5")  # Forget the peak so far.
        seconds, memory = _seconds(pid), _status(pid, "VmRSS")
        await anext(steps, None)
        return max(_seconds(pid) - seconds, _LEAST_TIME), max(_status(pid, "VmHWM") - memory, _LEAST_MEMORY)
    finally:
        await project.close()
        world.close()


async def growth(project, jobs=JOBS):
    if not psutil.LINUX:
        print("Growth is measured on Linux only.")
        return
    for number, (what, (job, size)) in enumerate(jobs.items()):
        usual, large = [await _cost(project.root.parent / f"{number}-{n}", job, n) for n in (size, size * 10)]
        seconds = f"{large[0] * 1000:.0f} ms / {usual[0] * 1000:.0f} ms"
        report(f"{size * 10:,} / {size:,} {what}: time", large[0] / usual[0], 10, seconds)
        report("  memory", large[1] / usual[1], 10, f"{large[1] / MB:.0f} MB / {usual[1] / MB:.0f} MB")
